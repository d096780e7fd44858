//! Runs a chain of kernels over the same items tile by tile, so that each tile is fetched once.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, PoisonError};

use super::HostRun;
use crate::backend::{Access, Cache, Follower, Place, Region};
use crate::kernel::{LaneWidth, count_items};
use crate::support::cache::prefetch_bytes;
use crate::support::lock;
use crate::{Error, Result};

/// What all the kernels use of one tile. It is in the first-level cache, with the next on its way.
const TILE_BYTES: usize = 16 << 10;

/// Less than this is in the last-level cache, from which the processor fetches well by itself.
const WORTH_PREFETCHING: usize = 16 << 20;

/// Asking for a larger tile, as of rows or of a reduction, stalls the core more than it saves.
const LARGEST_PREFETCHED: usize = 2 * TILE_BYTES;

/// With fewer items, entering a kernel costs more than running it.
const FEWEST_ITEMS: usize = 512;

/// A whole input is preloaded only as far as a second-level cache holds it.
const MOST_PRELOADED: usize = 512 << 10;

pub(super) struct Tiles {
    /// The first is the run that these tiles belong to.
    stages: Vec<Stage>,
    items: usize,
    /// A unit and a tile are these powers of two of items.
    unit_shift: u32,
    tile_shift: u32,
    /// Where each range whose tiles are prefetched starts, and its bytes for each item.
    tiled: Vec<(usize, usize)>,
    /// The address and size of the other ranges to preload, and whether each worker has.
    whole: Vec<(usize, usize)>,
    has_preloaded: Vec<AtomicBool>,
}

struct Stage {
    /// `None` for the first, and for one that has been ended.
    run: Option<HostRun>,
    /// The stages whose results it reads, a bit each.
    reads: u32,
    /// The first item of the lowest tile that has failed, or was skipped for its input's failure.
    stopped_at: AtomicUsize,
    failure: Mutex<Option<(usize, Error)>>,
}

impl Tiles {
    pub fn new(
        head: &mut HostRun,
        followers: Vec<Follower>,
        width: LaneWidth,
        workers: usize,
    ) -> Self {
        let reused = followers.iter().fold(0, |all, follower| all | follower.reuses);
        let mut stages = vec![Stage::new(None, 0, usize::MAX)];
        for Follower { command, reads, reads_poison, .. } in followers {
            let run = command.start().and_then(|running| HostRun::new(running, width, workers));
            let stopped_at = if run.is_some() && !reads_poison { usize::MAX } else { 0 };
            stages.push(Stage::new(run, reads, stopped_at));
        }
        let items = count_items(head.running().grid());
        let (mut unit_shift, mut preloads) = (0, false);
        let (mut tiled, mut whole) = (Vec::new(), Vec::new());
        let followers = stages[1..].iter_mut().map(|stage| stage.run.as_mut());
        for (stage, run) in [Some(head)].into_iter().chain(followers).enumerate() {
            let Some(run) = run else { continue };
            if reused >> stage & 1 == 1 {
                run.kernel_mut().bypass_caches(false);
            }
            unit_shift = unit_shift.max(run.kernel().unit_shift());
            let is_preloaded = run.running().command().cache() == Cache::Preload;
            preloads |= is_preloaded;
            let per_item = run.kernel().program().regions_are_per_item();
            for (Region { place, bytes, access, .. }, per_item) in
                run.running().regions().zip(per_item)
            {
                let Place::Host(start) = place else { continue };
                let range = (start.addr(), bytes / items.max(1));
                let is_streamed = access == Access::Overwrite && run.kernel().streams(range.1);
                if per_item && !is_streamed && !tiled.contains(&range) {
                    tiled.push(range);
                } else if !per_item && is_preloaded {
                    whole.push((start.addr(), bytes.min(MOST_PRELOADED)));
                }
            }
        }
        let item_bytes = tiled.iter().map(|(_, bytes)| bytes).sum::<usize>().max(1);
        let tile_shift = (TILE_BYTES / item_bytes).max(FEWEST_ITEMS).ilog2().max(unit_shift);
        let prefetches = item_bytes.saturating_mul(items) >= WORTH_PREFETCHING
            && item_bytes <= LARGEST_PREFETCHED >> tile_shift;
        if !prefetches && !preloads {
            tiled.clear();
        }
        let has_preloaded = (0..workers).map(|_| AtomicBool::new(whole.is_empty())).collect();
        Self { stages, items, unit_shift, tile_shift, tiled, whole, has_preloaded }
    }

    pub fn units(&self) -> usize {
        self.items.div_ceil(1 << self.unit_shift)
    }

    pub fn followers(&self) -> impl Iterator<Item = &HostRun> {
        self.stages.iter().filter_map(|stage| stage.run.as_ref())
    }

    /// Fails only when no kernel is left to run. Each keeps its own failure for `end`.
    ///
    /// # Safety
    /// That of [`HostRun::execute`], of `head`, whose tiles these are.
    pub unsafe fn execute(&self, head: &HostRun, worker: usize, units: Range<usize>) -> Result<()> {
        if !self.has_preloaded[worker].swap(true, Relaxed) {
            self.whole.iter().for_each(|&(start, bytes)| prefetch_bytes(start..start + bytes));
        }
        let end = self.items.min(units.end << self.unit_shift);
        let mut first = units.start << self.unit_shift;
        while first < end {
            let tile = first..end.min((first + 1).next_multiple_of(1 << self.tile_shift));
            let next = tile.end..end.min(tile.end + (1 << self.tile_shift));
            let share = next.len().div_ceil(self.stages.len());
            let mut stopped = 0u32;
            for (number, stage) in self.stages.iter().enumerate() {
                // Memory works on the next tile while the core works on this one.
                let wanted = next.end.min(next.start + number * share);
                let wanted = wanted..next.end.min(wanted + share);
                for &(start, bytes) in &self.tiled {
                    prefetch_bytes(start + wanted.start * bytes..start + wanted.end * bytes);
                }
                let run = stage.run.as_ref().unwrap_or(head);
                // SAFETY: the tile is whole units of each kernel, and this thread's. What a kernel
                // shares with an earlier one is the same bytes for each item.
                let has_run = unsafe { stage.execute(run, worker, tile.clone(), stopped) };
                stopped |= u32::from(!has_run) << number;
            }
            if stopped.count_ones() as usize == self.stages.len() {
                return Err(Error::stopped());
            }
            first = tile.end;
        }
        Ok(())
    }

    /// Ends the followers, which the scheduler finishes after the head, and gives its outcome.
    ///
    /// # Safety
    /// If `outcome` is `Ok`, every unit was executed with success.
    pub unsafe fn end(self, outcome: Result<()>) -> Result<()> {
        let mut of_head = None;
        for Stage { run, stopped_at, failure, .. } in self.stages {
            let failure = failure.into_inner().unwrap_or_else(PoisonError::into_inner);
            let own = match failure {
                Some((_, error)) => Err(error),
                // The scheduler finds its input poisoned, and says that instead.
                None if stopped_at.into_inner() != usize::MAX => Err(Error::stopped()),
                None => outcome.clone(),
            };
            match run {
                // SAFETY: it has not stopped in any unit.
                Some(run) => unsafe { run.end(own, || ()) },
                None => _ = of_head.get_or_insert(own),
            }
        }
        of_head.unwrap_or(outcome)
    }
}

impl Stage {
    fn new(run: Option<HostRun>, reads: u32, stopped_at: usize) -> Self {
        Self { run, reads, stopped_at: AtomicUsize::new(stopped_at), failure: Mutex::new(None) }
    }

    /// Says whether it ran with success. Tiles below a failure still run, as they may hold a lower
    /// failing item (rule 6).
    ///
    /// # Safety
    /// The tile's items are this thread's, and whole units of `run`.
    #[inline]
    unsafe fn execute(
        &self,
        run: &HostRun,
        worker: usize,
        tile: Range<usize>,
        stopped: u32,
    ) -> bool {
        if self.stopped_at.load(Relaxed) <= tile.start {
            return false;
        }
        if self.reads & stopped == 0 {
            let shift = run.kernel().unit_shift();
            let units = tile.start >> shift..tile.end.div_ceil(1 << shift);
            // SAFETY: as the caller promises.
            let Err(error) = (unsafe { run.execute_alone(worker, units) }) else { return true };
            let mut lowest = lock(&self.failure);
            if lowest.as_ref().is_none_or(|(earlier, _)| tile.start < *earlier) {
                *lowest = Some((tile.start, error));
            }
        }
        self.stopped_at.fetch_min(tile.start, Relaxed);
        false
    }
}

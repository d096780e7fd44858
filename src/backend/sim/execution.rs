//! Runs a command's items in a drawn order, a chunk at a time.

use std::time::Duration;

use super::agenda::Timing;
use super::log::Stage;
use super::random::Random;
use crate::backend::{HostRun, Running};
use crate::kernel::LaneWidth;
use crate::{Error, ErrorKind};

/// Up to this many items run one at a time, and so in any order. More run in blocks.
const MOST_BLOCKS: usize = 8192;

/// A launch is cut as finely as it would be for so many threads, which covers `MOST_BLOCKS`.
const CUT_FOR_WORKERS: usize = 17;

/// A chunk has about so many items, so that a long launch can be seen under way, and cancelled.
const ITEMS_PER_CHUNK: usize = 1 << 16;
const MOST_CHUNKS: usize = 256;

pub(super) struct Execution {
    run: HostRun,
    pub needs_audit: bool,
    units_per_block: usize,
    /// The blocks that are yet to run, the next one last.
    blocks: Vec<u32>,
    chunks: u32,
    chunks_done: u32,
    start: Duration,
    end: Timing,
    /// The lowest block that has failed.
    failure: Option<(u32, Error)>,
}

impl Execution {
    /// On `None` the command has been ended as failed.
    pub fn new(
        running: Running,
        items: usize,
        seed: u64,
        start: Duration,
        end: Timing,
        skips_work: bool,
    ) -> Option<Self> {
        let mut random = Random::new(seed);
        let width = if items <= MOST_BLOCKS { LaneWidth::SCALAR } else { LaneWidth::best() };
        let run = HostRun::new(running, width, CUT_FOR_WORKERS)?;
        let units = if skips_work { 0 } else { run.units() };
        let units_per_block = units.div_ceil(MOST_BLOCKS).max(1);
        let mut blocks: Vec<u32> = (0..units.div_ceil(units_per_block) as u32).rev().collect();
        random.shuffle(&mut blocks);
        let chunks = (items / ITEMS_PER_CHUNK).min(MOST_CHUNKS) + 1 + random.below(3) as usize;
        // Where the time is asked for, progress can be watched.
        let chunks = chunks.max(if end.is_timed { 4 } else { 1 }).min(blocks.len()) as u32;
        Some(Self {
            run,
            needs_audit: false,
            units_per_block,
            blocks,
            chunks,
            chunks_done: 0,
            start,
            end,
            failure: None,
        })
    }

    pub fn is_cancelled(&self) -> bool {
        self.run.running().is_cancelled()
    }

    pub fn has_begun(&self) -> bool {
        self.chunks_done > 0
    }

    pub fn has_chunks(&self) -> bool {
        !self.blocks.is_empty() && !self.is_cancelled()
    }

    /// A chunk runs at the end of its share of the time.
    pub fn timing(&self) -> Timing {
        let left = self.chunks.saturating_sub(self.chunks_done + 1);
        let share = (self.end.due - self.start) / self.chunks.max(1);
        Timing { due: self.end.due - share * left, ..self.end }
    }

    pub fn run_chunk(&mut self) {
        if std::mem::take(&mut self.needs_audit)
            && let Err(finding) = self.run.audit()
        {
            self.failure = Some((0, finding));
            return self.blocks.clear();
        }
        let count = self.blocks.len().div_ceil((self.chunks - self.chunks_done) as usize);
        for block in self.blocks.drain(self.blocks.len() - count..).rev() {
            // The blocks below a failure still run, since the lowest item is reported (rule 6).
            if self.failure.as_ref().is_some_and(|(failed, _)| *failed < block) {
                continue;
            }
            let first = block as usize * self.units_per_block;
            let units = first..self.run.units().min(first + self.units_per_block);
            // SAFETY: each block comes up once, and `&mut self` keeps other threads out.
            if let Err(error) = unsafe { self.run.execute(0, units) } {
                self.failure = Some((block, error));
            }
        }
        self.chunks_done += 1;
        self.run.running().report_progress(self.chunks_done as f32 / self.chunks as f32);
    }

    /// `injected` is given if the work was skipped. `log` is called before anybody sees the end.
    pub fn end(self, injected: Option<Error>, log: impl FnOnce(Stage)) {
        let stopped = (self.is_cancelled() || !self.blocks.is_empty()).then(Error::stopped);
        let failure = injected.or(stopped).or(self.failure.map(|(_, error)| error));
        log(failure.as_ref().map_or(Stage::Finished, |error| Stage::Failed(error.kind())));
        if let Some(loss) = failure.as_ref().filter(|error| error.kind() == ErrorKind::DeviceLost) {
            self.run.running().command().operation().lose_device(loss.clone());
        }
        // SAFETY: without a failure, every block was listed, has run and has succeeded.
        unsafe { self.run.end(failure.map_or(Ok(()), Err), || ()) }
    }
}

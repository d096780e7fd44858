//! [The reduction tree](crate::kernel::ir#the-reduction-tree), two levels at a time.

use std::ops::Range;

use super::entry::{Entry, Results};
use super::run::Worker;
use super::scratch::InPlace;
use crate::kernel::Fault;
use crate::kernel::program::Reduction;

/// How many neighbours one pass folds.
pub const RADIX: usize = 4;

/// How many results are gathered for a pass: few enough to stay in the first-level cache.
const BATCH: usize = 1024;

/// The most steps in a unit, and in a subtree that one thread folds alone.
const LARGEST_UNIT: usize = 16 * BATCH;
pub const LARGEST_SUBTREE: usize = 64 * BATCH;

/// Room for the batches of the largest subtree, with results of eight bytes.
const STACK_BYTES: usize = 4 * BATCH * 8;

/// The least power of the radix, from `finest` up, that cuts `steps` into at most `most` units.
pub fn unit(steps: usize, finest: usize, most: usize) -> usize {
    let least = steps.div_ceil(most).clamp(finest, LARGEST_UNIT);
    1 << least.next_power_of_two().trailing_zeros().next_multiple_of(RADIX.ilog2())
}

pub struct Tree<'a> {
    pub worker: Worker<'a>,
    pub reduction: Reduction,
}

impl Tree<'_> {
    /// Runs whole units, and writes a partial result for each. A subtree of several units leaves its
    /// result in the first and identities in the others.
    ///
    /// # Safety
    /// The steps are this thread's, and `partials` has a place for each unit of the `total` steps.
    #[inline(never)]
    pub unsafe fn reduce(
        &self,
        steps: Range<usize>,
        total: usize,
        unit: usize,
        partials: *mut u8,
    ) -> Result<(), Fault> {
        let Entry { lanes, results, .. } = *self.worker.entry();
        let most = if results.is_one_warp() { lanes } else { steps.len().max(lanes) };
        let longest = most.next_multiple_of(RADIX);
        let mut batches = InPlace::<STACK_BYTES>::uninit();
        let room = if longest <= BATCH { longest } else { 4 * BATCH };
        let spilled = batches.reserve(self.reduction, room).map_err(|failure| {
            let message = format!("no memory for {} bytes of partial results", failure.bytes);
            Fault { message, file: file!(), line: line!(), item: steps.start }
        })?;
        let mut start = steps.start;
        while start < steps.end {
            let fits =
                |size: usize| start.is_multiple_of(size) && total.min(start + size) <= steps.end;
            let mut size = unit;
            while size < LARGEST_SUBTREE && start + size < total && fits(size * RADIX) {
                size *= RADIX;
            }
            let subtree = start..total.min(start + size);
            let (batch, first) = (batches.start(&spilled), self.nth(partials, start / unit));
            // SAFETY: there is a batch for each level, and the subtree's units are this thread's.
            unsafe {
                let depth = if subtree.len() <= BATCH { BATCH } else { size };
                let count = self.gather(subtree.clone(), depth, batch)?;
                self.collapse(batch, count, first, start)?;
                (self.reduction.fill)(self.nth(first, 1), subtree.len().div_ceil(unit) - 1);
            }
            start = subtree.end;
        }
        Ok(())
    }

    /// # Safety
    /// `partials` holds `count` results, with room up to the next multiple of the radix above that.
    pub unsafe fn finish(
        &self,
        partials: *mut u8,
        count: usize,
        result: *mut u8,
    ) -> Result<(), Fault> {
        // SAFETY: as the caller promises.
        unsafe {
            (self.reduction.fill)(self.nth(partials, count), 1);
            self.collapse(partials, count + 1, result, 0)
        }
    }

    /// Fills `batch` with one level of a subtree of `size` steps, and says how many nodes it has.
    /// Lower levels use the batches after it.
    unsafe fn gather(
        &self,
        steps: Range<usize>,
        size: usize,
        batch: *mut u8,
    ) -> Result<usize, Fault> {
        let Entry { lanes, results, .. } = *self.worker.entry();
        if size <= BATCH || results.is_one_warp() {
            // SAFETY: the batch has room for these results.
            unsafe { self.worker.run(steps.clone(), batch) }?;
            let folded = steps.len() / (RADIX * lanes) * lanes;
            let (rest, unfolded) = (self.nth(batch, RADIX * folded), steps.len() - RADIX * folded);
            return match results {
                Results::Each => Ok(steps.len()),
                Results::Accumulated => Ok(lanes),
                Results::Paired => Ok(lanes.min(steps.len())),
                Results::Folded if unfolded == 0 => Ok(folded),
                // SAFETY: as above.
                Results::Folded => unsafe {
                    Ok(folded + self.pass(rest, unfolded, self.nth(batch, folded), steps.start)?)
                },
            };
        }
        let (lower, part) = (self.nth(batch, BATCH), size / RADIX);
        let mut count = 0;
        for start in steps.clone().step_by(part) {
            // SAFETY: each part fills the lower batch, and folds into a quarter of this one.
            unsafe {
                let nodes = self.gather(start..steps.end.min(start + part), part, lower)?;
                count += self.pass(lower, nodes, self.nth(batch, count), start)?;
            }
        }
        Ok(count)
    }

    /// Folds the `count` nodes at `nodes` to one.
    unsafe fn collapse(
        &self,
        nodes: *mut u8,
        mut count: usize,
        root: *mut u8,
        item: usize,
    ) -> Result<(), Fault> {
        // SAFETY: the callers leave room for the padding, and the root lies elsewhere.
        unsafe {
            while count > 1 {
                count = self.pass(nodes, count, nodes, item)?;
            }
            root.copy_from_nonoverlapping(nodes, self.reduction.layout.size());
        }
        Ok(())
    }

    /// Pads `count` nodes with identities and folds them, and says how many that makes.
    unsafe fn pass(
        &self,
        nodes: *mut u8,
        count: usize,
        target: *mut u8,
        item: usize,
    ) -> Result<usize, Fault> {
        let parents = count.div_ceil(RADIX);
        // SAFETY: the callers leave room for the padding and the parents.
        unsafe {
            if count < parents * RADIX {
                (self.reduction.fill)(self.nth(nodes, count), parents * RADIX - count);
            }
            self.worker.fold(nodes, target, parents, item).map(|()| parents)
        }
    }

    fn nth(&self, first: *mut u8, index: usize) -> *mut u8 {
        first.wrapping_add(index * self.reduction.layout.size())
    }
}

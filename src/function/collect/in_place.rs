//! A fold whose items add to an accumulator that they are lent: `#[fold] &mut T`.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;
use std::sync::Mutex;

use super::{Collect, Fold, Items, block_of};
use crate::Result;
use crate::support::lock;

/// An accumulator may be a large collection, and each costs a merge. These still balance a dozen
/// cores, and keep 32 busy.
const MOST_RUNS: usize = 32;

/// Each block of the fold is a run of items with one accumulator.
pub struct InPlace<T, Identity, Combine> {
    fold: Fold<T, Identity, Combine>,
    runs: Mutex<Runs<T>>,
}

/// Accumulators are merged in order as soon as they can be, while other cores fill theirs.
struct Runs<T> {
    /// How many are in `total`, which is absent while a thread merges into it.
    merged: usize,
    total: Option<T>,
    waiting: BTreeMap<usize, T>,
}

impl<T, Identity, Combine: Fn(T, T) -> T> Fold<T, Identity, Combine> {
    pub fn in_place(self) -> InPlace<T, Identity, Combine> {
        let runs = Mutex::new(Runs { merged: 0, total: None, waiting: BTreeMap::new() });
        InPlace { fold: Self { most_blocks: MOST_RUNS, ..self }, runs }
    }
}

impl<T, Identity, Combine: Fn(T, T) -> T> InPlace<T, Identity, Combine> {
    fn deliver(&self, run: usize, accumulator: T) {
        let mut runs = lock(&self.runs);
        runs.waiting.insert(run, accumulator);
        // A part of a launch yields its runs one by one, so that the grouping is that of the whole.
        while self.fold.whole.is_none()
            && let Runs { merged, total, waiting } = &mut *runs
            && (*merged == 0 || total.is_some())
            && let Some(next) = waiting.remove(merged)
        {
            *merged += 1;
            let both = total.take().into_iter().chain([next]);
            drop(runs);
            let total = both.reduce(&self.fold.combine);
            runs = lock(&self.runs);
            runs.total = total;
        }
    }
}

impl<T, Identity, Combine> Collect<()> for InPlace<T, Identity, Combine>
where
    T: Send + 'static,
    Identity: Fn() -> T + Send + Sync,
    Combine: Fn(T, T) -> T + Send + Sync,
{
    type Output = T;
    type Lent = T;

    fn prepare(&mut self, items: usize) -> Result<usize> {
        self.fold.items = items;
        Ok(items.div_ceil(self.items_per_unit()))
    }

    fn items_per_unit(&self) -> usize {
        self.fold.items_per_unit()
    }

    #[inline(always)]
    unsafe fn run(&self, units: Range<usize>, items: &mut impl Items<(), T>) {
        for run in units {
            let mut accumulator = (self.fold.identity)();
            let range = block_of(run, self.items_per_unit(), self.fold.items);
            items.fold(&mut accumulator, range, (), |(), ()| ());
            self.deliver(run, accumulator);
        }
    }

    unsafe fn finish(&mut self) -> T {
        let total = lock(&self.runs).total.take();
        total.unwrap_or_else(&self.fold.identity)
    }

    fn grain(&self, items: usize) -> usize {
        self.fold.grain(items)
    }

    fn narrow(&mut self, whole: usize, count: usize) -> usize {
        self.fold.narrow(whole, count)
    }

    unsafe fn finish_pieces(&mut self) -> Vec<T> {
        mem::take(&mut lock(&self.runs).waiting).into_values().collect()
    }

    fn append(&self, earlier: T, piece: T) -> T {
        self.fold.append(earlier, piece)
    }
}

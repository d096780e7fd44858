//! Hands a command straight to a spinning worker.
//!
//! Through a queue a command touches four cache lines that the other core has; through the
//! hatch, one. Only the worker that opened the hatch closes it, and it does so before it stops
//! searching, so a command is never left in it.

use crate::support::sync::{Acquire, AtomicU32, Relaxed, Release, UnsafeCell};

const CLOSED: u32 = 0;
const OPEN: u32 = 1;
const FILLING: u32 = 2;
const FULL: u32 = 3;

pub(super) struct Hatch<T> {
    state: AtomicU32,
    /// The giver's while `FILLING`, and the opener's while `FULL`.
    item: UnsafeCell<Option<T>>,
}

// SAFETY: the state gives the item to one thread at a time.
unsafe impl<T: Send> Sync for Hatch<T> {}

impl<T> Hatch<T> {
    pub fn new() -> Self {
        Self { state: AtomicU32::new(CLOSED), item: UnsafeCell::new(None) }
    }

    /// Gives the item back if no worker is waiting at the hatch.
    #[inline]
    pub fn give(&self, item: T) -> Result<(), T> {
        if self.state.compare_exchange(OPEN, FILLING, Acquire, Relaxed).is_err() {
            return Err(item);
        }
        // SAFETY: this thread made it `FILLING`. The place is empty, so nothing is leaked.
        self.item.with_mut(|place| unsafe { place.write(Some(item)) });
        self.state.store(FULL, Release);
        Ok(())
    }

    /// Has `wait` wait, with a way to see an item arrive, and returns any that did.
    #[inline]
    pub fn receive(&self, wait: impl FnOnce(&dyn Fn() -> bool)) -> Option<T> {
        if self.state.load(Relaxed) != CLOSED
            || self.state.compare_exchange(CLOSED, OPEN, Release, Relaxed).is_err()
        {
            wait(&|| false);
            return None;
        }
        let is_full = || self.state.load(Acquire) == FULL;
        wait(&is_full);
        if !is_full() && self.state.compare_exchange(OPEN, CLOSED, Relaxed, Relaxed).is_ok() {
            return None;
        }
        // The giver is two stores from done, unless it has just lost its core.
        while !is_full() {
            crate::support::sync::yield_now();
        }
        // SAFETY: it is `FULL`, and this thread opened it.
        let item = self.item.with_mut(|place| unsafe { (*place).take() });
        self.state.store(CLOSED, Release);
        item
    }
}

#[cfg(test)]
mod models {
    use std::sync::Arc;

    use super::Hatch;

    #[test]
    fn an_item_offered_as_the_hatch_closes_ends_up_on_exactly_one_side() {
        loom::model(|| {
            let hatch = Arc::new(Hatch::new());
            let givers = [1, 2].map(|item| {
                let hatch = hatch.clone();
                loom::thread::spawn(move || hatch.give(item).err())
            });
            let received = hatch.receive(|_| ());
            let kept = givers.map(|giver| giver.join().unwrap());
            assert_eq!(kept.into_iter().chain([received]).flatten().sum::<u32>(), 3);
        });
    }
}

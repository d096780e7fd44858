//! A device's books: what is pending, and who has room in the queue (rule 8).
//!
//! Submitters keep the books. A thread that finishes an operation only adds to a counter, and
//! looks at the books only while somebody is waiting for room.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::recycle::recycle;
use super::{Op, State};
use crate::Error;
use crate::backend::Operation;

/// Submissions between looks at the oldest entries. Those are cold in this core's cache, and
/// cheaper to fetch together.
const TIDY_EVERY: usize = 32;

/// Bounds the time that one poll spends freeing finished operations (rule 3).
pub(super) const TIDY_AT_MOST: usize = 1024;

const LOOKAHEAD: usize = 3;

#[derive(Default)]
pub(super) struct Ledger {
    /// Every unfinished operation and some finished ones, numbered in order of submission.
    entries: VecDeque<(u64, Op)>,
    entries_after_sweep: usize,
    pub submitted: u64,
    /// How many operations have been given room, and how many were last seen to have freed it.
    pub admitted: usize,
    pub freed: usize,
    /// Those without room, first come first served, and some that have given up.
    pub waiting: VecDeque<Op>,
    /// Why nothing more is accepted: the device is closed or lost.
    pub refusal: Option<Error>,
    pub is_lost: bool,
    is_abandoned: bool,
}

impl Ledger {
    #[inline]
    pub fn add(&mut self, op: &Op) {
        if self.is_abandoned {
            return;
        }
        if self.submitted.is_multiple_of(TIDY_EVERY as u64) {
            self.tidy();
        }
        // A device finds each operation through the one before, and would wait for each in turn.
        if let Some(earlier) = self.entries.len().checked_sub(LOOKAHEAD) {
            self.entries[earlier].1.upcoming.store(Arc::as_ptr(op).addr(), Relaxed);
        }
        self.entries.push_back((self.submitted, op.clone()));
        self.submitted += 1;
    }

    pub fn wait_for_room(&mut self, op: &Op) {
        if self.waiting.len() == self.waiting.capacity() {
            self.waiting.retain(|op| op.state().has(State::QUEUED));
            self.waiting.reserve(self.waiting.len());
        }
        self.waiting.push_back(op.clone());
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &Op> {
        self.entries.iter().map(|(_, op)| op).filter(|op| !op.is_done())
    }

    /// Drops finished entries from the front, and says whether it stopped short of the last.
    pub fn drop_finished_front(&mut self, most: usize) -> bool {
        let is_done = |(_, op): &mut (u64, Op)| op.is_done();
        (0..most).all(|_| self.entries.pop_front_if(is_done).map(|(_, op)| recycle(op)).is_some())
    }

    /// The latest operation before number `end` that `is_wanted`, with its number. On a lost
    /// device none is worth waiting for.
    pub fn latest_before(&self, end: u64, is_wanted: impl Fn(State) -> bool) -> Option<(u64, Op)> {
        let before = self.entries.partition_point(|(number, _)| *number < end);
        self.entries
            .range(..before)
            .rfind(|(_, op)| is_wanted(op.state()))
            .filter(|_| !self.is_lost)
            .cloned()
    }

    /// Gives up the entries, and keeps no more.
    pub fn abandon(&mut self) -> VecDeque<(u64, Op)> {
        self.is_abandoned = true;
        std::mem::take(&mut self.entries)
    }

    /// One long operation at the front must not keep all that finished behind it.
    fn tidy(&mut self) {
        // What has not finished is left in the device's cache.
        for _ in 0..2 {
            if self.entries.get(TIDY_EVERY).is_some_and(|(_, op)| op.is_done()) {
                self.entries.iter().take(TIDY_EVERY).for_each(|(_, op)| op.prefetch());
                self.drop_finished_front(TIDY_EVERY);
            }
        }
        self.entries_after_sweep = self.entries_after_sweep.min(self.entries.len());
        if self.entries.len() >= 2 * self.entries_after_sweep.max(TIDY_AT_MOST) {
            self.entries.retain(|(_, op)| !op.is_done());
            self.entries_after_sweep = self.entries.len();
        }
    }
}

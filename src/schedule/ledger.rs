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

/// The latest entries are left alone, because a look would take them from the device's cache.
/// For the same reason an unfinished entry is not looked at again for as many submissions.
const LAG: usize = 48;

/// Bounds the time that one poll spends freeing finished operations (rule 3).
const TIDY_AT_MOST: usize = 1024;

/// How many operations ahead a prefetch must be, to arrive in time.
const LOOKAHEAD: usize = 4;

#[derive(Default)]
pub(super) struct Ledger {
    /// Every unfinished operation and some finished ones, numbered in order of submission.
    entries: VecDeque<(u64, Op)>,
    entries_after_sweep: usize,
    next_tidy: u64,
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
        self.tidy(LAG);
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
    pub fn drop_finished_front(&mut self) -> bool {
        let is_done = |(_, op): &mut (u64, Op)| op.is_done();
        (0..TIDY_AT_MOST)
            .all(|_| self.entries.pop_front_if(is_done).map(|(_, op)| recycle(op)).is_some())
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

    /// Does the next submission's tidying, for a submitter that has nothing better to do.
    #[inline]
    pub fn tidy_ahead(&mut self) {
        self.tidy(LAG - 1);
    }

    /// Retires a little more than is submitted, so that the memory is reused as it comes free.
    #[inline]
    fn tidy(&mut self, lag: usize) {
        if self.submitted < self.next_tidy {
            return;
        }
        for _ in 0..2.min(self.entries.len().saturating_sub(lag)) {
            let Some((_, op)) = self.entries.pop_front_if(|(_, op)| op.is_done()) else {
                return self.wait_or_sweep();
            };
            self.entries[LOOKAHEAD].1.prefetch();
            recycle(op);
        }
    }

    /// One long operation at the front must not keep all that finished behind it.
    fn wait_or_sweep(&mut self) {
        self.next_tidy = self.submitted + LAG as u64;
        self.entries_after_sweep = self.entries_after_sweep.min(self.entries.len());
        if self.entries.len() >= 2 * self.entries_after_sweep.max(TIDY_AT_MOST) {
            self.entries.retain(|(_, op)| !op.is_done());
            self.entries_after_sweep = self.entries.len();
        }
    }
}

//! Lets one worker get through a run of very short tasks without waking others for each.
//!
//! Waking a thread costs more than such a task, so the worker stays counted as searching while
//! it runs one. But "short" is only a guess from the function's past. It is allowed only while
//! a sleeping worker is on standby: that one looks every `TICK`, and if it finds the same task
//! still running, it stops counting the worker as searching, which gets the queues served again.
//!
//! The standby also lets a launch wait for one of the threads that fill the host with tasks, where
//! one more thread would only take turns with them. It keeps its post while those finish tasks.

use std::time::Duration;

use crate::support::sync::{AtomicBool, AtomicUsize, Relaxed, SeqCst};

pub(super) const TICK: Duration = Duration::from_micros(500);

/// Nobody is on standby.
const VACANT: usize = 0;

#[derive(Default)]
pub(super) struct Standby {
    /// `VACANT`, or a count that is odd while a worker is in a short task.
    count: AtomicUsize,
    /// Whether a task without a pass has ended since the last look.
    has_turnover: AtomicBool,
}

/// A worker's leave to stay counted as searching.
#[must_use]
pub(super) struct Pass(usize);

/// The post of the worker on standby, with what it saw at its last look.
pub(super) struct Post(usize);

impl Standby {
    #[inline]
    pub fn ask(&self) -> Option<Pass> {
        let begin =
            |count: usize| (count != VACANT && count.is_multiple_of(2)).then_some(count + 1);
        self.count.fetch_update(SeqCst, Relaxed, begin).ok().map(|count| Pass(count + 1))
    }

    /// Whether the worker is still counted as searching.
    #[inline]
    pub fn hand_in(&self, Pass(count): Pass) -> bool {
        self.count.compare_exchange(count, count.wrapping_add(1).max(2), SeqCst, Relaxed).is_ok()
    }

    /// `last` is where the count stood when the post was last left. Going on from there keeps a
    /// revoked pass from matching a later one.
    pub fn take_post(&self, last: usize) -> Option<Post> {
        let count = (last | 1).wrapping_add(1).max(2);
        self.count.compare_exchange(VACANT, count, SeqCst, Relaxed).ok().map(|_| Post(count))
    }

    /// If so, somebody will look for work within two ticks.
    #[inline]
    pub fn is_posted(&self) -> bool {
        self.count.load(Relaxed) != VACANT
    }

    #[inline]
    pub fn note_turnover(&self) {
        if !self.has_turnover.load(Relaxed) {
            self.has_turnover.store(true, Relaxed);
        }
    }

    /// Whether tasks have ended since the last look, and no short one has lasted all that time.
    pub fn has_moved(&self, post: &mut Post) -> bool {
        let (count, has_turnover) =
            (self.count.load(Relaxed), self.has_turnover.swap(false, Relaxed));
        std::mem::replace(&mut post.0, count) != count || (has_turnover && count.is_multiple_of(2))
    }

    /// Returns the count. If it is odd a pass is revoked, and the caller must stop counting
    /// that worker as searching.
    pub fn leave_post(&self, _: Post) -> usize {
        self.count.swap(VACANT, SeqCst)
    }
}

//! The jobs of one class, and the limit on the threads that run them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crossbeam_queue::SegQueue;
use crossbeam_utils::CachePadded;

use super::crew::Job;
use super::gang::is_short;
use crate::backend::Priority;

/// Of so many turns, the lowest priority has one and the normal one has two, if they want them.
/// The rest go to the highest that is waiting.
const ROUND: usize = 16;

#[derive(Default)]
pub(super) struct Queue {
    jobs: SegQueue<Job>,
    /// Tasks that should be over at once, and so delay nobody by going first.
    short_jobs: SegQueue<Job>,
    pub limit: AtomicUsize,
    /// How many jobs `ranked` has, or is about to have.
    ranked_jobs: AtomicUsize,
    pub busy: CachePadded<AtomicUsize>,
    ranked: Box<Ranked>,
}

/// The jobs whose priority is not the normal one.
#[derive(Default)]
struct Ranked {
    high: SegQueue<Job>,
    low: SegQueue<Job>,
    turns: AtomicUsize,
}

impl Queue {
    #[inline]
    pub fn has_room(&self) -> bool {
        self.busy.load(SeqCst) < self.limit.load(Relaxed)
    }

    #[inline]
    pub fn enter(&self) -> bool {
        let limit = self.limit.load(Relaxed);
        self.busy.fetch_update(SeqCst, SeqCst, |busy| (busy < limit).then_some(busy + 1)).is_ok()
    }

    #[inline]
    pub fn leave(&self) {
        self.busy.fetch_sub(1, SeqCst);
    }

    #[inline]
    pub fn is_waited_for(&self) -> bool {
        !self.jobs.is_empty() || !self.short_jobs.is_empty() || self.ranked_jobs.load(SeqCst) > 0
    }

    pub fn len(&self) -> usize {
        self.jobs.len() + self.short_jobs.len() + self.ranked_jobs.load(Relaxed)
    }

    #[inline]
    pub fn push(&self, job: Job, priority: Priority) {
        if priority != Priority::Normal {
            self.ranked_jobs.fetch_add(1, SeqCst);
        }
        let jobs = match priority {
            Priority::Normal if is_short(&job) => &self.short_jobs,
            Priority::Normal => &self.jobs,
            Priority::High => &self.ranked.high,
            Priority::Low => &self.ranked.low,
        };
        jobs.push(job);
    }

    #[inline]
    pub fn take(&self, favours_short: bool) -> Option<Job> {
        if !self.is_waited_for() || !self.enter() {
            return None;
        }
        let is_plain = self.ranked_jobs.load(SeqCst) == 0;
        let job = if is_plain { self.take_normal(favours_short) } else { self.take_by_priority() };
        job.or_else(|| {
            self.leave();
            None
        })
    }

    #[inline]
    fn take_normal(&self, favours_short: bool) -> Option<Job> {
        let order = [&self.jobs, &self.short_jobs];
        let [first, second] =
            [favours_short, !favours_short].map(|is_short| order[usize::from(is_short)]);
        first.pop().or_else(|| second.pop())
    }

    /// Each queue is first at some turn of the round, so none is starved (rule 8).
    #[cold]
    fn take_by_priority(&self) -> Option<Job> {
        let Ranked { high, low, turns } = &*self.ranked;
        let take = |jobs: &SegQueue<Job>| {
            jobs.pop().inspect(|_| _ = self.ranked_jobs.fetch_sub(1, SeqCst))
        };
        let owed = match ROUND - turns.fetch_add(1, Relaxed) % ROUND {
            1 => take(low),
            4 => self.take_normal(false),
            9 => self.take_normal(true),
            _ => None,
        };
        owed.or_else(|| take(high)).or_else(|| self.take_normal(true)).or_else(|| take(low))
    }
}

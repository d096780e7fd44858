//! How workers sleep without missing work.
//!
//! A worker is *busy*, *searching* or *asleep*. Whoever makes work available wakes a sleeper
//! only if nobody is searching, so a busy device makes no system calls. No work is stranded,
//! because each side writes, fences, and then reads what the other writes:
//!
//! - the submitter publishes the work, fences, and reads `searching`;
//! - a worker that stops searching, to sleep or to take a job, lowers `searching`, fences, and
//!   looks for work once more.
//!
//! Of two sequentially consistent fences one comes first. So either the submitter sees that
//! nobody is searching and wakes a worker, or the searcher sees the work and passes the duty on.

use std::sync::PoisonError;

use crossbeam_utils::CachePadded;

use super::standby::{Pass, Post, Standby, TICK};
use crate::support::sync::sleeping::{Condvar, Mutex, MutexGuard};
use crate::support::sync::{AtomicUsize, Relaxed, SeqCst, fence};

#[derive(Default)]
pub(super) struct Idle {
    /// Counts a woken or newly started worker from the moment that it is called for.
    searching: CachePadded<AtomicUsize>,
    standby: CachePadded<Standby>,
    beds: Mutex<Beds>,
    bell: Condvar,
    /// Rung only if no other sleeper is left, so that the post stays filled.
    standbys_bell: Condvar,
}

#[derive(Default)]
struct Beds {
    /// Sleepers that nobody has called.
    sleeping: usize,
    /// Calls that no sleeper has answered yet.
    calls: usize,
    /// Sleepers that are waiting on `bell`, called or not.
    at_bell: usize,
    /// The count with which the standby post was last left.
    standby_count: usize,
    dismissed: bool,
}

impl Idle {
    fn beds(&self) -> MutexGuard<'_, Beds> {
        self.beds.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sees to it that somebody will look for work, if `has_work` says that there is some.
    /// With nobody asleep, `hire` is asked to start a worker, which begins as searching.
    #[inline]
    pub fn notify(&self, has_work: impl FnOnce() -> bool, hire: impl FnOnce() -> bool) {
        fence(SeqCst);
        if self.searching.load(Relaxed) == 0 && has_work() {
            self.call(hire);
        }
    }

    #[cold]
    fn call(&self, hire: impl FnOnce() -> bool) {
        let mut beds = self.beds();
        if self.searching.compare_exchange(0, 1, SeqCst, Relaxed).is_err() {
            return;
        }
        if beds.sleeping > 0 {
            beds.sleeping -= 1;
            beds.calls += 1;
            let bell = if beds.calls <= beds.at_bell { &self.bell } else { &self.standbys_bell };
            drop(beds);
            bell.notify_one();
        } else if !hire() {
            // Every worker is busy or on its way to bed, and looks for work before it sleeps.
            self.searching.fetch_sub(1, SeqCst);
        }
    }

    pub fn searchers(&self) -> usize {
        self.searching.load(Relaxed)
    }

    #[inline]
    pub fn begin_search(&self) {
        self.searching.fetch_add(1, SeqCst);
    }

    /// The worker has found a job. It owes a [`notify`](Self::notify) for any other.
    #[inline]
    pub fn end_search(&self) {
        self.searching.fetch_sub(1, SeqCst);
    }

    /// In place of `end_search`, for a task that should be over at once.
    #[inline]
    pub fn ask_to_stay_searching(&self) -> Option<Pass> {
        self.standby.ask()
    }

    #[inline]
    pub fn resume_search(&self, pass: Option<Pass>) {
        if !pass.is_some_and(|pass| self.standby.hand_in(pass)) {
            self.begin_search();
        }
    }

    /// Asked after the fence of a `notify`, since a standby that leaves looks for work.
    #[inline]
    pub fn has_standby(&self) -> bool {
        self.standby.is_posted()
    }

    /// A worker has ended one of the tasks that fill the host.
    #[inline]
    pub fn note_turnover(&self) {
        self.standby.note_turnover();
    }

    /// Sleeps until there may be work, and returns as searching; or returns `false`, for good.
    /// If others are awake, one sleeper stands by for them.
    pub fn sleep(
        &self,
        others_are_busy: bool,
        has_work: impl Fn() -> bool,
        is_backed_up: impl Fn() -> bool,
    ) -> bool {
        let mut beds = self.beds();
        self.end_search();
        fence(SeqCst);
        if has_work() {
            self.begin_search();
            return true;
        }
        // loom has no timeouts; `a_short_task_that_blocks` plays the standby's part itself.
        let is_wanted = (others_are_busy || self.searchers() > 0) && !cfg!(test);
        let mut post = is_wanted.then(|| self.standby.take_post(beds.standby_count)).flatten();
        beds.sleeping += 1;
        while beds.calls == 0 && !beds.dismissed {
            let Some(mut held) = post.take() else {
                beds.at_bell += 1;
                beds = self.bell.wait(beds).unwrap_or_else(PoisonError::into_inner);
                beds.at_bell -= 1;
                continue;
            };
            let woken = self.standbys_bell.wait_timeout(beds, TICK);
            beds = woken.unwrap_or_else(PoisonError::into_inner).0;
            if self.standby.has_moved(&mut held) && !is_backed_up() {
                post = Some(held);
                continue;
            }
            self.leave_post(held, &mut beds);
            if beds.calls == 0 && has_work() {
                beds.sleeping -= 1;
                self.begin_search();
                return true;
            }
        }
        post.into_iter().for_each(|post| self.leave_post(post, &mut beds));
        let Some(calls) = beds.calls.checked_sub(1) else {
            beds.sleeping -= 1;
            // A revoked pass may have left work with nobody searching.
            let has_work = has_work();
            has_work.then(|| self.begin_search());
            return has_work;
        };
        beds.calls = calls;
        true
    }

    /// The caller must look for work afterwards, as after any `end_search`.
    fn leave_post(&self, post: Post, beds: &mut Beds) {
        beds.standby_count = self.standby.leave_post(post);
        if beds.standby_count % 2 == 1 {
            self.end_search();
        }
        fence(SeqCst);
    }

    /// Lets the workers leave once they run out of work.
    pub fn dismiss(&self) {
        self.beds().dismissed = true;
        self.bell.notify_all();
        self.standbys_bell.notify_all();
    }
}

#[cfg(test)]
mod models {
    use std::sync::Arc;

    use loom::sync::Notify;
    use loom::thread;

    use super::*;

    /// Jobs, of which the first to be taken blocks until the last has been.
    #[derive(Default)]
    struct Shop {
        idle: Idle,
        offered: AtomicUsize,
        taken: AtomicUsize,
        unblock_first: Notify,
    }

    impl Shop {
        fn has_work(&self) -> bool {
            self.taken.load(Relaxed) < self.offered.load(Relaxed)
        }

        fn work(&self, jobs: usize) {
            loop {
                let next = |taken| (taken < self.offered.load(Relaxed)).then_some(taken + 1);
                match self.taken.fetch_update(Relaxed, Relaxed, next) {
                    Ok(job) => {
                        self.idle.end_search();
                        self.idle.notify(|| self.has_work(), || false);
                        if job + 1 == jobs {
                            self.unblock_first.notify();
                            self.idle.dismiss();
                        } else {
                            self.unblock_first.wait();
                        }
                        self.idle.begin_search();
                    }
                    Err(_) if self.idle.sleep(false, || self.has_work(), || false) => {}
                    Err(_) => return,
                }
            }
        }
    }

    /// loom fails the model if a lost wake-up leaves every thread blocked.
    fn every_job_is_taken(jobs: usize) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound.get_or_insert(3 - jobs);
        model.check(move || {
            let shop = Arc::new(Shop::default());
            let hire = |_| {
                let shop = shop.clone();
                shop.idle.begin_search();
                thread::spawn(move || shop.work(jobs))
            };
            let workers: Vec<_> = (0..jobs).map(hire).collect();
            for _ in 0..jobs {
                shop.offered.fetch_add(1, Relaxed);
                shop.idle.notify(|| true, || false);
            }
            workers.into_iter().for_each(|worker| worker.join().unwrap());
            assert_eq!(shop.taken.load(Relaxed), jobs);
        });
    }

    #[test]
    fn work_offered_while_the_worker_falls_asleep() {
        every_job_is_taken(1);
    }

    /// The worker is counted as searching exactly once afterwards, whoever wins.
    #[test]
    fn a_short_task_that_blocks() {
        loom::model(|| {
            let idle = Arc::new(Idle::default());
            idle.begin_search();
            let post = idle.standby.take_post(0).unwrap();
            let worker = thread::spawn({
                let idle = idle.clone();
                move || {
                    let pass = idle.ask_to_stay_searching();
                    pass.is_none().then(|| idle.end_search());
                    idle.resume_search(pass);
                }
            });
            idle.leave_post(post, &mut idle.beds());
            worker.join().unwrap();
            assert_eq!(idle.searchers(), 1);
        });
    }

    #[test]
    fn second_job_offered_while_the_only_searcher_takes_a_blocking_one() {
        every_job_is_taken(2);
    }
}

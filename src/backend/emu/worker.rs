//! What each of the device's threads does.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::crew::{CLASSES, Class, Crew, Job};
use super::standby::Pass;
use super::{affinity, gang, seats};
use crate::backend::Command;
use crate::profile;
use crate::support::aside;
use crate::support::spin::{Record, spin};

/// Longer than waking the submitter takes, or the two could put each other to sleep for ever.
/// In nanoseconds, until its register is set.
pub(super) const SPIN_TIME: u64 = 100_000;

/// A worker that keeps up with a busy submitter fights it for every cache line, and both crawl.
/// So one that runs dry looks away for this long, as long as that keeps bringing it a batch
/// and nobody is waiting.
const PAUSE: Duration = Duration::from_micros(14);
const BATCH: usize = 4;
const YIELD_AFTER: u32 = 2;

/// How many successors in a row may go ahead of what is in the queues.
const LONGEST_STREAK: u32 = 16;

/// Short tasks go ahead of long ones, except for one job in so many.
const LONG_TASKS_TURN: usize = 8;

thread_local! {
    static CREW: OnceCell<Arc<Crew>> = const { OnceCell::new() };
    /// The crew whose command this thread is ending, while it is counted as searching.
    static ENDING_FOR: Cell<*const Crew> = const { Cell::new(std::ptr::null()) };
    static SUCCESSOR: RefCell<Option<(Class, Command)>> = const { RefCell::new(None) };
}

/// Keeps a command for the current thread, if it is a worker that is about to be free.
#[inline]
pub(super) fn keep_successor(crew: &Crew, job: (Class, Command)) -> Result<(), (Class, Command)> {
    if !std::ptr::eq(ENDING_FOR.get(), crew) {
        return Err(job);
    }
    SUCCESSOR.with_borrow_mut(|kept| match kept {
        Some(_) => Err(job),
        None => {
            *kept = Some(job);
            Ok(())
        }
    })
}

/// Ending a command has come to a user's `Drop`, so others must serve the queues meanwhile.
fn step_aside() -> Option<fn()> {
    if ENDING_FOR.replace(std::ptr::null()).is_null() {
        return None;
    }
    with_crew(|crew| {
        crew.idle.end_search();
        if let Some((class, command)) = SUCCESSOR.take() {
            crew.push(class, Job::Start(command));
        }
        crew.pass_on();
    });
    Some(|| {
        with_crew(|crew| {
            crew.idle.begin_search();
            ENDING_FOR.set(Arc::as_ptr(crew));
        });
    })
}

fn with_crew(act: impl FnOnce(&Arc<Crew>)) {
    CREW.with(|crew| crew.get().map(act));
}

/// Lends the calling thread to the crew, to lead one launch. Others may end it after this returns.
#[cfg(all(feature = "process", target_os = "linux"))]
pub(super) fn lead_as_guest(crew: &Arc<Crew>, command: Command) {
    let (class, job) = (Class::Launch, Job::Start(command));
    if !crew.queue(class).enter() {
        return crew.push(class, job);
    }
    gang::serve(Turn::new(crew, class, None, 0), job, 0);
    ENDING_FOR.set(std::ptr::null());
    crew.idle.end_search();
    crew.pass_on();
}

/// A worker's place in one class, for one job.
pub(super) struct Turn<'a> {
    pub crew: &'a Arc<Crew>,
    pub class: Class,
    pass: Option<Pass>,
    is_tied: bool,
    is_seated: bool,
}

impl<'a> Turn<'a> {
    #[inline]
    fn new(crew: &'a Arc<Crew>, class: Class, pass: Option<Pass>, thread: usize) -> Self {
        let is_seated = crew.meter.is_on() || profile::is_on();
        if is_seated {
            seats::take(crew, class, thread);
        }
        Self { crew, class, pass, is_tied: false, is_seated }
    }

    /// Moves to the processors of the command's stream, if it has any, until the turn is left.
    #[inline]
    pub fn follow(mut self, command: &Command) -> Self {
        if self.crew.has_arrangements.load(Relaxed) && !self.is_tied {
            self.is_tied = !matches!(self.class, Class::Transfer) && self.crew.ties.enter(command);
        }
        self
    }

    /// For a job that has turned out not to be short.
    pub fn give_up_pass(&mut self) {
        if let Some(pass) = self.pass.take() {
            self.crew.idle.resume_search(Some(pass));
            self.crew.idle.end_search();
            self.crew.pass_on();
        }
    }

    /// A worker calls this just before it ends a command: whoever sees the end and submits the
    /// next one then finds it searching.
    #[inline]
    pub fn leave(self) {
        if self.is_seated {
            seats::leave(self.crew);
        }
        if self.is_tied {
            affinity::leave();
        }
        if self.pass.is_none() && self.crew.tasks_fill_the_host() {
            self.crew.idle.note_turnover();
        }
        self.crew.idle.resume_search(self.pass);
        self.crew.queue(self.class).leave();
        ENDING_FOR.set(Arc::as_ptr(self.crew));
    }
}

pub(super) struct Worker {
    crew: Arc<Crew>,
    /// Counted from 0 on each device.
    number: usize,
    spins: Record,
    pauses: Record,
    jobs_at_pause: Option<usize>,
    jobs: usize,
    last_class: usize,
    /// How many pauses in a row have brought a batch.
    batches: u32,
}

impl Worker {
    pub fn work(crew: Arc<Crew>, number: usize) {
        CREW.with(|own| _ = own.set(crew.clone()));
        aside::set_hook_of_this_thread(step_aside);
        let (spins, pauses) = (Record::new(), Record::new());
        let mut worker = Self {
            crew,
            number,
            spins,
            pauses,
            jobs_at_pause: None,
            jobs: 0,
            last_class: 0,
            batches: 0,
        };
        loop {
            match worker.take_queued() {
                Some((class, job)) => worker.run(class, job),
                None if worker.spin() || worker.crew.sleep() => {}
                None => return,
            }
        }
    }

    /// The queues take turns, so that a launch need not wait for a thread to wake beside busy ones.
    #[inline]
    fn take_queued(&mut self) -> Option<(Class, Job)> {
        let mut classes =
            (1..=CLASSES.len()).map(|at| CLASSES[(self.last_class + at) % CLASSES.len()]);
        let favours_short = !self.jobs.is_multiple_of(LONG_TASKS_TURN);
        let (class, job) =
            classes.find_map(|class| Some((class, self.crew.queue(class).take(favours_short)?)))?;
        self.last_class = class as usize;
        if let Job::Start(command) = &job {
            command.prefetch();
        }
        Some((class, job))
    }

    /// Runs a job of a class that the worker has entered, and then the successors that it frees.
    #[inline]
    fn run(&mut self, mut class: Class, mut job: Job) {
        for streak in (1..=LONGEST_STREAK).cycle() {
            self.jobs = self.jobs.wrapping_add(1);
            let crew = &self.crew;
            let is_short = gang::starts_briefly(&job);
            if !is_short && matches!(class, Class::Task) {
                // Beside such a task, the lines that a pause would save do not count.
                self.jobs_at_pause = None;
                self.pauses.note(false);
            }
            let pass = is_short.then(|| crew.idle.ask_to_stay_searching()).flatten();
            if pass.is_none() {
                crew.idle.end_search();
                crew.pass_on();
            }
            gang::serve(Turn::new(crew, class, pass, self.number), job, self.jobs);
            ENDING_FOR.set(std::ptr::null());
            let Some((next_class, command)) = SUCCESSOR.take() else { return };
            // It has caught up with the submitter, and would now chase it.
            let has_batch = |start| self.jobs.wrapping_sub(start) >= BATCH;
            if self.jobs_at_pause.is_some_and(has_batch) && !command.operation().has_followers() {
                self.pause();
            }
            let crew = &self.crew;
            (class, job) = (next_class, Job::Start(command));
            let queue = crew.queue(class);
            let must_queue = streak == LONGEST_STREAK && crew.has_work();
            if must_queue || queue.is_waited_for() || !queue.enter() {
                return crew.push(class, job);
            }
        }
    }

    /// Says whether work came.
    fn pause(&mut self) -> bool {
        // In a run of batches, a submitter that lacks a core has better use for this one.
        if self.batches >= YIELD_AFTER {
            std::thread::yield_now();
        }
        spin(PAUSE, || self.crew.is_hurried.load(Relaxed));
        self.jobs_at_pause = Some(self.jobs);
        self.crew.has_work()
    }

    /// Says whether work came. A command from the hatch is run here.
    #[inline]
    fn spin(&mut self) -> bool {
        if let Some(jobs) = self.jobs_at_pause.take() {
            let is_batch = self.pauses.note(self.jobs.wrapping_sub(jobs) >= BATCH);
            self.batches = if is_batch { self.batches.saturating_add(1) } else { 0 };
        }
        let crew = &self.crew;
        let longest = Duration::from_nanos(crew.spin_time.load(Relaxed));
        if longest.is_zero() || !crew.has_core_to_spin_on() || !self.spins.allows_spin() {
            return false;
        }
        if self.pauses.allows_spin() {
            if crew.is_hurried.swap(false, Relaxed) {
                self.pauses.note(false);
            } else if self.pause() {
                return self.spins.note(true);
            }
        }
        let crew = &self.crew;
        let mut is_hit = false;
        let wait =
            |is_full: &dyn Fn() -> bool| is_hit = spin(longest, || is_full() || crew.has_work());
        let Some((class, command)) = crew.hatch.receive(wait) else {
            return self.spins.note(is_hit);
        };
        command.prefetch();
        if crew.queue(class).enter() {
            self.run(class, Job::Start(command));
        } else {
            crew.push(class, Job::Start(command));
        }
        self.spins.note(true)
    }
}

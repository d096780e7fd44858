//! The device's threads, and the queues that they serve.
//!
//! Tasks, launches and transfers each have a queue and a limit on the threads in it, so none
//! can starve another (rule 8). Any thread serves any queue, so a chain of mixed commands stays
//! on one warm core. Threads start on demand.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{io, thread};

use crossbeam_queue::SegQueue;
use crossbeam_utils::CachePadded;

use super::gang::{self, Gang};
use super::hatch::Hatch;
use super::idle::Idle;
use super::options::Options;
use crate::backend::{Command, WorkKind};
use crate::kernel::LaneWidth;
use crate::support::background::thread_refused;
use crate::support::spin::{Record, spin};
use crate::{Error, Result};

/// Longer than waking the submitter takes, or the two could put each other to sleep for ever.
const SPIN: Duration = Duration::from_micros(100);

/// What a main thread has, since bodies are written as for one. Untouched pages cost nothing.
const STACK: usize = 8 << 20;

/// A worker that keeps up with a busy submitter fights it for every cache line, and both crawl.
/// So one that runs dry looks away for this long, as long as that keeps bringing it a batch.
const PAUSE: Duration = Duration::from_micros(6);
const BATCH: usize = 4;

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Copy)]
pub(super) enum Class {
    Task,
    Launch,
    Transfer,
    /// Work of streams that have cores of their own. Their reservations are its limit.
    Reserved,
}

const CLASSES: [Class; 4] = [Class::Task, Class::Launch, Class::Transfer, Class::Reserved];

pub(super) enum Job {
    Start(Command),
    /// A command that gave way to others, and that no thread is running.
    Resume(Box<Gang>),
    /// An invitation to help with a running command, under this worker number.
    Join(Weak<Gang>, usize),
}

#[derive(Default)]
struct Queue {
    jobs: SegQueue<Job>,
    limit: AtomicUsize,
    busy: CachePadded<AtomicUsize>,
}

impl Queue {
    #[inline]
    fn has_room(&self) -> bool {
        self.busy.load(SeqCst) < self.limit.load(Relaxed)
    }

    #[inline]
    fn enter(&self) -> bool {
        let limit = self.limit.load(Relaxed);
        self.busy.fetch_update(SeqCst, SeqCst, |busy| (busy < limit).then_some(busy + 1)).is_ok()
    }

    #[inline]
    fn take(&self) -> Option<Job> {
        if self.jobs.is_empty() || !self.enter() {
            return None;
        }
        self.jobs.pop().or_else(|| {
            self.busy.fetch_sub(1, SeqCst);
            None
        })
    }
}

pub(super) struct Crew {
    queues: [Queue; CLASSES.len()],
    idle: Idle,
    hatch: CachePadded<Hatch<(Class, Command)>>,
    pub width: LaneWidth,
    cores: usize,
    /// The threads that may run launches at once: no more than the host can.
    launch_threads: usize,
    reserved_cores: AtomicUsize,
}

impl Crew {
    pub fn start(options: &Options) -> Result<Arc<Self>> {
        let cores = options.info.cores;
        let crew = Arc::new(Self {
            queues: Default::default(),
            idle: Idle::default(),
            hatch: CachePadded::new(Hatch::new()),
            width: options.width,
            cores,
            launch_threads: cores.min(options.host_threads),
            reserved_cores: AtomicUsize::new(0),
        });
        let limits = [cores, crew.launch_threads, options.channels, usize::MAX];
        for (queue, limit) in crew.queues.iter().zip(limits) {
            queue.limit.store(limit, Relaxed);
        }
        // With one thread every command can run, so only this one's refusal is an error.
        crew.idle.begin_search();
        crew.hire().map_err(thread_refused)?;
        Ok(crew)
    }

    #[inline]
    pub fn submit(self: &Arc<Self>, command: Command) {
        let class = match (command.kind(), command.cores()) {
            (WorkKind::Copy | WorkKind::Fill, _) => Class::Transfer,
            (WorkKind::Task | WorkKind::Native, None) => Class::Task,
            (WorkKind::Task, Some(_)) => Class::Reserved,
            (_, Some(cores)) if self.threads_of(cores) > 0 => Class::Reserved,
            _ => Class::Launch,
        };
        // A worker that submits a successor is about to look in the queue, which it has in cache.
        let refused =
            if IS_WORKER.get() { Err((class, command)) } else { self.hatch.give((class, command)) };
        if let Err((class, command)) = refused {
            self.push(class, Job::Start(command));
        }
    }

    #[inline]
    pub fn push(self: &Arc<Self>, class: Class, job: Job) {
        let queue = self.queue(class);
        queue.jobs.push(job);
        self.idle.notify(|| queue.has_room(), || self.hire().is_ok());
    }

    /// How many threads one command may use.
    pub fn threads_for(&self, class: Class, command: &Command) -> usize {
        match (class, command.cores()) {
            (Class::Task, _) => 1,
            (Class::Transfer, _) | (_, None) => self.queue(class).limit.load(Relaxed),
            (_, Some(cores)) => self.threads_of(cores).max(1),
        }
    }

    /// Whether a job of this class is waiting for a thread to give way.
    pub fn is_crowded(&self, class: Class) -> bool {
        !self.queue(class).jobs.is_empty() && !self.queue(class).has_room()
    }

    /// Gives up the thread's place in `class`. A worker calls this just before it ends a
    /// command: whoever sees the end and submits the next one then finds it searching.
    #[inline]
    pub fn leave(&self, class: Class) {
        self.idle.begin_search();
        self.queue(class).busy.fetch_sub(1, SeqCst);
    }

    pub fn dismiss(&self) {
        self.idle.dismiss();
    }

    pub fn reserve(self: &Arc<Self>, cores: usize) -> Result<Reservation> {
        let add = |reserved: usize| reserved.checked_add(cores).filter(|all| *all < self.cores);
        if let Err(reserved) = self.reserved_cores.fetch_update(Relaxed, Relaxed, add) {
            return Err(Error::invalid(format!(
                "cannot give {cores} cores to a stream: the device has {}, other streams hold \
                 {reserved}, and one stays for all other work",
                self.cores
            )));
        }
        self.queue(Class::Task).limit.fetch_sub(cores, Relaxed);
        self.queue(Class::Launch).limit.fetch_sub(self.threads_of(cores), Relaxed);
        Ok(Reservation { crew: self.clone(), cores })
    }

    /// The whole threads that stand behind so many emulated cores.
    fn threads_of(&self, cores: usize) -> usize {
        cores * self.launch_threads / self.cores
    }

    #[inline]
    fn queue(&self, class: Class) -> &Queue {
        &self.queues[class as usize]
    }

    #[inline]
    fn has_work(&self) -> bool {
        self.queues.iter().any(|queue| !queue.jobs.is_empty() && queue.has_room())
    }

    #[inline]
    fn pass_on(self: &Arc<Self>) {
        self.idle.notify(|| self.has_work(), || self.hire().is_ok());
    }

    fn hire(self: &Arc<Self>) -> io::Result<()> {
        let crew = self.clone();
        let thread = thread::Builder::new().name("outboard-emu".into()).stack_size(STACK);
        thread.spawn(move || crew.work()).map(drop)
    }

    fn work(self: Arc<Self>) {
        IS_WORKER.set(true);
        let (spins, pauses) = (Record::new(), Record::new());
        // One core is left to the submitter.
        let most_spinners = (self.launch_threads - 1).max(1);
        let mut jobs_since_pause = None;
        for turn in (0..CLASSES.len()).cycle() {
            // The queues take turns, which matters when the system refuses more threads.
            let mut classes = (turn..turn + CLASSES.len()).map(|at| CLASSES[at % CLASSES.len()]);
            if let Some((class, job)) = classes.find_map(|c| Some((c, self.queue(c).take()?))) {
                if let Job::Start(command) = &job {
                    command.prefetch();
                }
                jobs_since_pause = jobs_since_pause.map(|jobs: usize| jobs + 1);
                self.run(class, job);
                continue;
            }
            if let Some(jobs) = jobs_since_pause.take() {
                pauses.note(jobs >= BATCH);
            }
            if self.idle.searchers() <= most_spinners && spins.allows_spin() {
                if pauses.allows_spin() {
                    spin(PAUSE, || false);
                    jobs_since_pause = Some(0);
                }
                if spins.note(self.spin_for_work()) {
                    continue;
                }
            }
            if !self.idle.sleep(|| self.has_work()) {
                return;
            }
        }
    }

    /// Whether any came. A command from the hatch is run here.
    #[inline]
    fn spin_for_work(self: &Arc<Self>) -> bool {
        let mut is_hit = false;
        let given =
            self.hatch.receive(|is_full| is_hit = spin(SPIN, || is_full() || self.has_work()));
        let Some((class, command)) = given else { return is_hit };
        command.prefetch();
        if self.queue(class).enter() {
            self.run(class, Job::Start(command));
        } else {
            self.push(class, Job::Start(command));
        }
        true
    }

    /// The worker has entered `class`, and leaves it again.
    #[inline]
    fn run(self: &Arc<Self>, class: Class, job: Job) {
        self.idle.end_search();
        self.pass_on();
        gang::serve(self, class, job);
    }
}

/// Cores that one stream holds.
pub(super) struct Reservation {
    crew: Arc<Crew>,
    cores: usize,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let Self { crew, cores } = self;
        crew.queue(Class::Task).limit.fetch_add(*cores, SeqCst);
        crew.queue(Class::Launch).limit.fetch_add(crew.threads_of(*cores), SeqCst);
        crew.reserved_cores.fetch_sub(*cores, Relaxed);
        crew.pass_on();
    }
}

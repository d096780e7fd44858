//! The device's threads, and the queues that they serve.
//!
//! Tasks, launches and transfers each have a queue and a limit on the threads in it, so none
//! can starve another (rule 8). Any thread serves any queue, so a chain of mixed commands stays
//! on one warm core. Threads start on demand.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};
use std::{io, thread};

use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;

use super::affinity::Ties;
use super::gang::{CHUNK_TIME, Gang};
use super::hatch::Hatch;
use super::idle::Idle;
use super::options::Options;
use super::queue::Queue;
use super::seats::Seats;
use super::worker::{SPIN_TIME, Worker, keep_successor};
use crate::backend::host::Meter;
use crate::backend::{Command, Cores, Priority, StreamOptions, WorkKind};
use crate::kernel::LaneWidth;
use crate::support::background::thread_refused;
use crate::support::lock;
use crate::{Error, Result};

/// What a main thread has, since bodies are written as for one. Untouched pages cost nothing.
pub(crate) const STACK: usize = 8 << 20;

/// So many short tasks are worth a second thread after all.
const BACKLOG: usize = 256;

#[derive(Clone, Copy)]
pub(super) enum Class {
    Task,
    Launch,
    Transfer,
    /// Work of streams that have cores of their own. Their reservations are its limit.
    Reserved,
}

pub(super) const CLASSES: [Class; 4] =
    [Class::Task, Class::Launch, Class::Transfer, Class::Reserved];

pub(super) enum Job {
    Start(Command),
    /// A command that gave way to others, and that no thread is running.
    Resume(Box<Gang>),
    /// An invitation to help with a running command, under this worker number.
    Join(Weak<Gang>, usize, Priority),
}

impl Job {
    #[inline]
    fn priority(&self) -> Priority {
        match self {
            Self::Start(command) => priority_of(command),
            Self::Resume(gang) => priority_of(gang.command()),
            Self::Join(.., priority) => *priority,
        }
    }
}

#[inline]
pub(super) fn priority_of(command: &Command) -> Priority {
    command.stream().map_or(Priority::Normal, |(_, options)| options.priority)
}

pub(super) struct Crew {
    queues: [Queue; CLASSES.len()],
    pub idle: Idle,
    pub hatch: CachePadded<Hatch<(Class, Command)>>,
    /// Whether somebody has begun to wait since a worker last ran dry.
    pub is_hurried: CachePadded<AtomicBool>,
    pub width: AtomicCell<LaneWidth>,
    /// These two are in nanoseconds.
    pub chunk_time: AtomicU64,
    pub spin_time: AtomicU64,
    pub meter: Arc<Meter>,
    pub core_seats: Seats,
    pub channel_seats: Seats,
    cores: usize,
    /// Changed under the lock of `allotment`.
    working_cores: AtomicUsize,
    /// The threads that may run launches at once: no more than the host can.
    launch_threads: usize,
    host_threads: usize,
    stack: usize,
    allotment: Mutex<Allotment>,
    /// How many threads have started.
    hired: AtomicUsize,
    /// Whether any stream has had a priority or an affinity. Until then no command is asked.
    pub has_arrangements: AtomicBool,
    pub ties: Ties,
}

/// The cores that streams hold, which are fewer than the working ones, and the threads behind them.
#[derive(Default)]
struct Allotment {
    reserved_cores: usize,
    reserved_threads: usize,
}

impl Crew {
    pub fn start(options: &Options) -> Result<Arc<Self>> {
        let cores = options.info.cores;
        let crew = Arc::new(Self {
            queues: Default::default(),
            idle: Idle::default(),
            hatch: CachePadded::new(Hatch::new()),
            is_hurried: CachePadded::default(),
            width: AtomicCell::new(options.width),
            chunk_time: AtomicU64::new(CHUNK_TIME),
            spin_time: AtomicU64::new(SPIN_TIME),
            meter: Meter::new(Some(cores)),
            core_seats: Seats::new(cores),
            channel_seats: Seats::new(options.channels.max(cores)),
            cores,
            working_cores: AtomicUsize::new(cores),
            launch_threads: cores.min(options.host_threads),
            host_threads: options.host_threads,
            stack: options.stack,
            allotment: Mutex::default(),
            hired: AtomicUsize::new(0),
            has_arrangements: AtomicBool::new(false),
            ties: Ties::within(options.cpus.as_deref()),
        });
        let limits = [cores, crew.launch_threads, options.channels, usize::MAX];
        for (queue, limit) in crew.queues.iter().zip(limits) {
            queue.limit.store(limit, Relaxed);
        }
        crew.meter.set(options.counting);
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
        let job = keep_successor(self, (class, command)).or_else(|job| self.hatch.give(job));
        if let Err((class, command)) = job {
            self.push(class, Job::Start(command));
        }
    }

    #[inline]
    pub fn push(self: &Arc<Self>, class: Class, job: Job) {
        let queue = self.queue(class);
        let is_ranked = self.has_arrangements.load(Relaxed);
        let priority = if is_ranked { job.priority() } else { Priority::Normal };
        queue.push(job, priority);
        self.idle.notify(|| self.wants_thread(class), || self.hire().is_ok());
    }

    /// Whether a job of this class should have a thread woken for it.
    #[inline]
    fn wants_thread(&self, class: Class) -> bool {
        let is_next_in_turn =
            matches!(class, Class::Launch) && self.tasks_fill_the_host() && self.idle.has_standby();
        self.queue(class).has_room() && !is_next_in_turn
    }

    #[inline]
    pub fn tasks_fill_the_host(&self) -> bool {
        self.queue(Class::Task).busy.load(Relaxed) >= self.host_threads
    }

    /// How many threads one command may use.
    pub fn threads_for(&self, class: Class, command: &Command) -> usize {
        let limit = self.queue(class).limit.load(Relaxed);
        match (class, command.stream().and_then(|(_, options)| options.cores.count())) {
            (Class::Transfer, _) | (_, None) => limit,
            (_, Some(cores)) => self.threads_of(cores).min(limit).max(1),
        }
    }

    /// Whether a job of this class is waiting for a thread to give way.
    pub fn is_crowded(&self, class: Class) -> bool {
        self.queue(class).is_waited_for() && !self.queue(class).has_room()
    }

    /// Spinners leave one core to the submitter, and take none from a busy worker.
    #[inline]
    pub fn has_core_to_spin_on(&self) -> bool {
        let searchers = self.idle.searchers();
        searchers < self.launch_threads.max(2)
            && searchers + self.busy_threads() <= self.host_threads
    }

    #[inline]
    pub fn fills_the_host(&self) -> bool {
        self.busy_threads() >= self.host_threads
    }

    #[inline]
    fn busy_threads(&self) -> usize {
        self.queues.iter().map(|queue| queue.busy.load(Relaxed)).sum()
    }

    /// Returns `false` if the worker is to leave.
    pub fn sleep(&self) -> bool {
        crate::profile::note_thread_is_idle();
        let is_backed_up = || self.queues.iter().any(|it| it.len() > BACKLOG && it.has_room());
        self.idle.sleep(self.busy_threads() > 0, || self.has_work(), is_backed_up)
    }

    #[inline]
    pub fn hurry(&self) {
        if !self.is_hurried.load(Relaxed) {
            self.is_hurried.store(true, Relaxed);
        }
    }

    pub fn dismiss(&self) {
        self.idle.dismiss();
    }

    pub fn reserve(self: &Arc<Self>, cores: usize) -> Result<Reservation> {
        let mut allotment = lock(&self.allotment);
        let (working_cores, reserved_cores) = (self.working_cores(), allotment.reserved_cores);
        if cores >= working_cores - reserved_cores {
            return Err(Error::invalid(format!(
                "cannot give {cores} cores to a stream: the device has {working_cores}, other \
                 streams hold {reserved_cores}, and one stays for all other work"
            )));
        }
        allotment.reserved_cores += cores;
        allotment.reserved_threads += self.threads_of(cores);
        self.allot(&allotment);
        Ok(Reservation { crew: self.clone(), cores })
    }

    pub fn working_cores(&self) -> usize {
        self.working_cores.load(Relaxed)
    }

    pub fn set_working_cores(self: &Arc<Self>, cores: usize) -> Result<()> {
        let allotment = lock(&self.allotment);
        let reserved = allotment.reserved_cores;
        if cores <= reserved {
            return Err(Error::invalid(format!(
                "cannot work with {cores} cores: streams hold {reserved}, and one stays for all \
                 other work"
            )));
        }
        self.working_cores.store(cores, Relaxed);
        self.allot(&allotment);
        Ok(())
    }

    fn allot(self: &Arc<Self>, allotment: &Allotment) {
        let Allotment { reserved_cores, reserved_threads } = *allotment;
        let working_cores = self.working_cores();
        self.set_limit(Class::Task, working_cores - reserved_cores);
        self.set_limit(Class::Launch, working_cores.min(self.launch_threads) - reserved_threads);
    }

    /// Threads beyond a lowered limit finish their turns.
    pub fn set_limit(self: &Arc<Self>, class: Class, limit: usize) {
        self.queue(class).limit.store(limit, SeqCst);
        self.pass_on();
    }

    pub fn arrange(self: &Arc<Self>, stream: u32, options: StreamOptions) -> Result<Arrangement> {
        if let Some((how, cores)) = options.affinity.zip(options.cores.count()) {
            let is_exclusive = options.cores == Cores::Exclusive(cores);
            self.ties.add(stream, self.threads_of(cores).max(1), how, is_exclusive)?;
        }
        self.has_arrangements.store(true, Relaxed);
        Ok(Arrangement { crew: self.clone(), stream })
    }

    /// The whole threads that stand behind so many emulated cores.
    fn threads_of(&self, cores: usize) -> usize {
        cores * self.launch_threads / self.cores
    }

    #[inline]
    pub fn queue(&self, class: Class) -> &Queue {
        &self.queues[class as usize]
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        self.queues.iter().any(|queue| queue.is_waited_for() && queue.has_room())
    }

    #[inline]
    pub fn pass_on(self: &Arc<Self>) {
        let is_wanted =
            |class: &Class| self.queue(*class).is_waited_for() && self.wants_thread(*class);
        self.idle.notify(|| CLASSES.iter().any(is_wanted), || self.hire().is_ok());
    }

    fn hire(self: &Arc<Self>) -> io::Result<()> {
        let crew = self.clone();
        let thread = thread::Builder::new().name("outboard-emu".into()).stack_size(self.stack);
        let settle = self.ties.for_new_thread();
        let work = move || {
            settle();
            let number = crew.hired.fetch_add(1, Relaxed);
            Worker::work(crew, number);
        };
        thread.spawn(work).map(drop)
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
        let mut allotment = lock(&crew.allotment);
        allotment.reserved_cores -= *cores;
        allotment.reserved_threads -= crew.threads_of(*cores);
        crew.allot(&allotment);
    }
}

/// The processors that one stream is tied to, if any.
pub(super) struct Arrangement {
    crew: Arc<Crew>,
    stream: u32,
}

impl Drop for Arrangement {
    fn drop(&mut self) {
        self.crew.ties.remove(self.stream);
    }
}

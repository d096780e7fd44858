//! The threads that run users' Rust, which never runs on the caller's (rule 3).
//!
//! The simulation waits for each such step, so one thing happens at a time. A body that blocks,
//! on a channel for instance, counts as held: the simulation goes on without it, and before each
//! later step waits until the body has ended or is blocked once more.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::job::Job;
use super::threads::{self, Activity, Look, Thread};
use super::world::World;
use crate::support::spin::{Record, spin};

const SPIN: Duration = Duration::from_micros(60);
const BETWEEN_LOOKS: Duration = Duration::from_micros(250);

/// The executor is given back after this long, since its tasks may be what a body waits for.
const LONGEST_POLL: Duration = Duration::from_millis(10);

/// A longer gap between looks comes of a busy machine, which must not change the order.
const MOST_FOR_ONE_LOOK: Duration = Duration::from_millis(4);

/// How long a worker that was left behind lets the host come by, before it calls.
const UNTIL_CALL: Duration = Duration::from_millis(2);

/// A body is blocked once it has slept for this long. A lock is mostly free again soon.
const UNTIL_BLOCKED: Duration = Duration::from_millis(1);
const UNTIL_BLOCKED_ON_A_LOCK: Duration = Duration::from_millis(100);

/// A body that keeps running may be spinning on other work, which goes on after this long,
const UNTIL_OVERTAKEN: Duration = Duration::from_millis(500);
/// or on a timer, which may fire after this long.
pub(crate) const LONGEST_CLOCK_STOP: Duration = Duration::from_secs(10);

/// What the steps that are out allow, from the least to the most restrictive.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Bodies {
    /// Each has ended or is blocked.
    Settled,
    /// Other steps may be taken, but the clock stands.
    Running,
    Awaited,
}

#[derive(Default)]
pub(super) struct Crew {
    idle: Vec<Worker>,
    errands: Vec<Errand>,
    spins: Record,
}

struct Worker {
    thread: Thread,
    orders: Sender<(Job, Duration)>,
    results: Receiver<Option<Job>>,
    /// Whether the simulation has gone on without its step, and may have to be called back.
    is_left: Arc<AtomicBool>,
}

struct Errand {
    worker: Worker,
    /// For how long it has been seen at work since it set out, or was last blocked.
    worked: Duration,
    /// How its thread has looked since a time.
    seen: Option<(Look, Instant)>,
    is_blocked: bool,
}

impl Crew {
    pub fn errands(&self) -> usize {
        self.errands.len()
    }

    /// Takes the step here, or sends it out. Returns the job if it is ready for another.
    pub fn take_step(&mut self, job: Job, now: Duration, world: &Arc<World>) -> Option<Job> {
        if !job.needs_a_thread() {
            return job.step(now);
        }
        let worker = match self.idle.pop().map_or_else(|| Worker::start(world), Ok) {
            Ok(worker) => worker,
            Err(refusal) => {
                job.fail(refusal, now);
                return None;
            }
        };
        worker.orders.send((job, now)).expect("a worker lives until it is dropped");
        self.errands.push(Errand { worker, worked: Duration::ZERO, seen: None, is_blocked: false });
        None
    }

    /// Waits a while for the steps that are out. Returns the jobs that are back, in the order in
    /// which they went.
    pub fn settle(&mut self) -> (Vec<Job>, Bodies) {
        let (mut returned, mut bodies, mut next) = (Vec::new(), Bodies::Settled, 0);
        while bodies != Bodies::Awaited
            && let Some(errand) = self.errands.get_mut(next)
        {
            match errand.await_end(&self.spins) {
                Ok(job) => {
                    errand.worker.is_left.store(false, SeqCst);
                    returned.extend(job);
                    self.idle.push(self.errands.remove(next).worker);
                    // It may have unblocked an earlier one.
                    (bodies, next) = (Bodies::Settled, 0);
                }
                Err(state) => (bodies, next) = (bodies.max(state), next + 1),
            }
        }
        (returned, bodies)
    }

    /// Whether a body that was blocked has moved since.
    pub fn has_stirred(&self) -> bool {
        let has_stirred =
            |errand: &Errand| errand.seen.map(|it| it.0) != Some(errand.worker.thread.look());
        self.errands.iter().filter(|errand| errand.is_blocked).any(has_stirred)
    }
}

/// For a mover that has nothing to do but wait for bodies.
pub(super) fn let_bodies_run() {
    std::thread::sleep(BETWEEN_LOOKS);
}

impl Errand {
    fn await_end(&mut self, spins: &Record) -> Result<Option<Job>, Bodies> {
        if self.seen.is_none()
            && let Some(job) = receive(&self.worker.results, spins, Some(BETWEEN_LOOKS))
        {
            return Ok(job);
        }
        loop {
            // The look comes first: a worker that has sent its result sleeps too.
            self.look();
            self.worker.is_left.fetch_or(self.is_blocked || self.worked >= UNTIL_OVERTAKEN, SeqCst);
            let wait = if self.is_blocked { Duration::ZERO } else { BETWEEN_LOOKS };
            if let Ok(job) = self.worker.results.recv_timeout(wait) {
                return Ok(job);
            }
            match self.worked {
                worked if self.is_blocked || worked >= LONGEST_CLOCK_STOP => {
                    return Err(Bodies::Settled);
                }
                worked if worked >= UNTIL_OVERTAKEN => return Err(Bodies::Running),
                worked if worked > LONGEST_POLL => return Err(Bodies::Awaited),
                _ => {}
            }
        }
    }

    fn look(&mut self) {
        let (look, now) = (self.worker.thread.look(), Instant::now());
        let (before, since) = *self.seen.get_or_insert((look, now));
        let still = now - since;
        let is_at_work = match look.activity {
            _ if look != before => true,
            _ if self.is_blocked => return,
            // It is waiting for a processor, which is not its doing.
            Activity::Running => return,
            Activity::Locking if still < UNTIL_BLOCKED_ON_A_LOCK => return,
            Activity::Waiting { .. } if still < UNTIL_BLOCKED => return,
            Activity::Locking | Activity::Waiting { .. } => {
                threads::is_helper_busy() || self.worker.thread.look() != look
            }
            Activity::Outside | Activity::Unknown => true,
        };
        self.seen = Some((look, now));
        self.is_blocked = !is_at_work;
        self.worked =
            if is_at_work { self.worked + still.min(MOST_FOR_ONE_LOOK) } else { Duration::ZERO };
    }
}

impl Worker {
    fn start(world: &Arc<World>) -> crate::Result<Self> {
        let (orders, ordered) = mpsc::channel();
        let (done, results) = mpsc::channel();
        let (introduce, introduction) = mpsc::channel();
        let (number, world) = (world.number, Arc::downgrade(world));
        let is_left = Arc::new(AtomicBool::new(false));
        let flag = is_left.clone();
        threads::spawn_mover(Some(number), move || {
            let _ = introduce.send(Thread::current());
            work(&ordered, &done, &flag, &world);
        })?;
        Ok(Self { thread: introduction.recv().unwrap_or_default(), orders, results, is_left })
    }
}

fn work(
    orders: &Receiver<(Job, Duration)>,
    done: &Sender<Option<Job>>,
    is_left: &AtomicBool,
    world: &Weak<World>,
) {
    let (spins, mut order) = (Record::new(), None);
    while let Some((job, now)) = order.take().or_else(|| receive(orders, &spins, None)) {
        let _ = done.send(job.step(now));
        // The host mostly comes by first, at a point that is the same in every run.
        if is_left.load(SeqCst) {
            order = orders.recv_timeout(UNTIL_CALL).ok();
            if is_left.load(SeqCst) {
                world.upgrade().iter().for_each(|world| world.visit(None));
            }
        }
    }
}

/// Steps follow each other within microseconds, which a sleep would multiply.
fn receive<T>(channel: &Receiver<T>, spins: &Record, limit: Option<Duration>) -> Option<T> {
    let mut received = None;
    let look = || {
        received = channel.try_recv().ok();
        received.is_some()
    };
    if spins.allows_spin() && spins.note(spin(SPIN, look)) {
        return received;
    }
    limit.map_or_else(|| channel.recv().ok(), |limit| channel.recv_timeout(limit).ok())
}

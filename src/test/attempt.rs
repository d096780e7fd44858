//! One run of a test, and the checks after it.

use std::future::poll_fn;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Poll;
use std::time::{Duration, Instant};

use futures::task::AtomicWaker;
use tokio::runtime::{Builder, Runtime};

use super::census::Moment;
use super::close::MetFault;
use super::harness::Test;
use super::panics::note_task_panics;
use super::report::Failure;
use super::sim::is_simulated;
use super::skip::open_for_test;
use crate::backend::sim::threads::{Thread, name_of_test};
use crate::backend::sim::{Fault, LONGEST_CLOCK_STOP, Request, World};
use crate::device::set_default_of_this_thread;
use crate::schedule::{RealWork, Witness};
use crate::support::lock;
use crate::{Device, ErrorKind, mirror};

/// A rerun hangs once it has taken so many times as long as the plain run, and at least so long.
const SLOWDOWN: u32 = 100;
const LEAST_LIMIT: Duration = Duration::from_secs(10);

/// Real work is seen to be over a moment before it wakes its task, or starts its successor.
const AFTER_REAL_WORK: Duration = Duration::from_millis(2);

/// How a run differs from the plain one of its seed.
pub(super) enum Twist {
    None,
    Fault {
        number: usize,
        request: Request,
        fault: Fault,
    },
    /// The test's future is dropped when it has returned `Pending` so many times.
    Drop {
        number: usize,
        of: usize,
    },
}

/// What a run that passed has shown of the test.
pub(super) struct Ending {
    pub requests: Vec<Request>,
    pub awaits: usize,
    pub has_task_panicked: bool,
}

pub(super) struct Attempt {
    /// When it began, among the runs of all tests.
    pub moment: Moment,
    pub spec: String,
    pub seed: u64,
    pub twist: Twist,
    pub is_paused: bool,
    pub time_limit: Option<Duration>,
    pub thread: Thread,
    pub world: Arc<World>,
    pub witness: Arc<Witness>,
    /// How often the runtime has run out of tasks, and its clock when it last did.
    pub parks: AtomicU64,
    pub parked_at: Mutex<Option<tokio::time::Instant>>,
    pub is_parked: AtomicBool,
    pub has_returned: AtomicBool,
    task_panic: Arc<OnceLock<String>>,
    /// As in the plain run, or where one panicked in that too.
    may_tasks_panic: bool,
    device: Mutex<Option<Device>>,
    /// Runs the transfers of its mirrors.
    host: Mutex<Option<Device>>,
    clock_stop: Mutex<ClockStop>,
    is_stopped: AtomicBool,
    waker: AtomicWaker,
}

impl Attempt {
    pub fn new(spec: &str, seed: u64, twist: Twist, is_paused: bool) -> Self {
        Self {
            moment: Moment::now(),
            spec: spec.to_owned(),
            seed,
            twist,
            is_paused,
            time_limit: None,
            thread: Thread::current(),
            world: World::of_this_thread(),
            witness: Arc::new(Witness::new(is_paused)),
            parks: 0.into(),
            is_parked: false.into(),
            parked_at: Mutex::default(),
            has_returned: false.into(),
            task_panic: Arc::default(),
            may_tasks_panic: true,
            device: Mutex::default(),
            host: Mutex::default(),
            clock_stop: Mutex::default(),
            is_stopped: false.into(),
            waker: AtomicWaker::new(),
        }
    }

    pub fn in_the_wake_of(self, plain: &Ending, plain_time: Duration) -> Self {
        Self {
            time_limit: Some((plain_time * SLOWDOWN).max(LEAST_LIMIT)),
            may_tasks_panic: plain.has_task_panicked,
            ..self
        }
    }

    /// Drops the test's future at its next await point.
    pub fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
        self.waker.wake();
    }

    /// `None` means that the device is absent.
    pub fn run(self: &Arc<Self>, test: &Test, checks: bool) -> Result<Option<Ending>, Failure> {
        let fault = match self.twist {
            Twist::Fault { number, fault, .. } => Some((number, fault)),
            _ => None,
        };
        self.world.begin_trial(self.seed, checks, fault);
        let runtime = self.runtime().map_err(|error| Failure::Setup(error.to_string()))?;
        self.enter();
        let ran = panic::catch_unwind(AssertUnwindSafe(|| runtime.block_on(self.poll_test(test))));
        self.has_returned.store(true, Relaxed);
        // Later ones come of the end of the runtime.
        let task_panic = self.task_panic.get().cloned();
        let mut unseen = self.witness.take_unseen_failures();
        self.world.trial().machines.iter().for_each(|machine| machine.open_all());
        // Tasks that the test left running go with it, and give their buffers back.
        drop(runtime);
        let ran = ran.unwrap_or_else(|payload| {
            if payload.is::<MetFault>() { Ok(Some(0)) } else { Err(Failure::panic(&*payload)) }
        });
        let Some(awaits) = ran? else {
            return Ok(None);
        };
        let has_task_panicked = task_panic.is_some();
        if let Some(message) = task_panic.filter(|_| fault.is_some() && !self.may_tasks_panic) {
            return Err(Failure::Panic(message));
        }
        let requests = self.world.trial().requests;
        let leaks = self.find_leaks();
        // What the end of the runtime cancelled is no failure of the test's.
        let later = self.witness.take_unseen_failures().into_iter();
        unseen.extend(later.filter(|error| error.first_cause().kind() != ErrorKind::Cancelled));
        // A run that was cut short never got to observe them.
        if !unseen.is_empty() && matches!(self.twist, Twist::None) {
            return Err(Failure::Unobserved(unseen));
        }
        if leaks.is_empty() {
            Ok(Some(Ending { requests, awaits, has_task_panicked }))
        } else {
            Err(Failure::Leak(leaks))
        }
    }

    fn runtime(self: &Arc<Self>) -> std::io::Result<Runtime> {
        let [for_threads, for_parks, for_unparks] = [self; 3].map(Arc::clone);
        let mut builder = Builder::new_current_thread();
        builder.enable_all().start_paused(self.is_paused);
        builder.thread_name(name_of_test(self.world.number));
        // An idle thread with a timeout would look as if it might yet wake the test.
        builder.thread_keep_alive(Duration::from_millis(10));
        builder.on_thread_start(move || for_threads.enter());
        builder.on_thread_park(move || for_parks.before_park());
        builder.on_thread_unpark(move || for_unparks.is_parked.store(false, Relaxed));
        #[cfg(tokio_unstable)]
        builder.rng_seed(tokio::runtime::RngSeed::from_bytes(&self.seed.to_le_bytes()));
        builder.build()
    }

    /// Lets go of the run's devices, which would otherwise last until the next.
    pub fn leave(&self) {
        set_default_of_this_thread(None);
        Witness::set_of_this_thread(None);
        mirror::set_host_of_this_thread(None);
        // It holds the runtime, whose hooks hold this attempt.
        drop(self.waker.take());
        drop((lock(&self.device).take(), lock(&self.host).take(), self.world.end_trial()));
    }

    /// Makes this thread one of the test's.
    fn enter(&self) {
        Witness::set_of_this_thread(Some(self.witness.clone()));
        note_task_panics(self.task_panic.clone());
        set_default_of_this_thread(lock(&self.device).clone());
        let host = lock(&self.host).get_or_insert_with(mirror::host_for_test).clone();
        mirror::set_host_of_this_thread(Some(host));
    }

    /// Yields how often the test had to wait.
    async fn poll_test(&self, test: &Test) -> Result<Option<usize>, Failure> {
        let opened = open_for_test(&self.spec).await;
        let Some(device) = opened.map_err(|error| Failure::Setup(error.to_string()))? else {
            return Ok(None);
        };
        *lock(&self.device) = Some(device.clone());
        self.enter();
        let (mut future, mut awaits) = (test(device), 0);
        let outcome = poll_fn(|cx| {
            self.waker.register(cx.waker());
            if self.is_stopped.load(Relaxed) {
                return Poll::Ready(Err("the harness stopped it".to_owned()));
            }
            let polled = future.as_mut().poll(cx);
            awaits += usize::from(polled.is_pending());
            match self.twist {
                Twist::Drop { number, .. } if number == awaits => Poll::Ready(Ok(())),
                _ => polled,
            }
        });
        let outcome = outcome.await;
        let may_fail = matches!(self.twist, Twist::Fault { .. }) && !self.is_stopped.load(Relaxed);
        outcome.or_else(|error| if may_fail { Ok(()) } else { Err(Failure::Returned(error)) })?;
        Ok(Some(awaits))
    }

    pub fn real_work(&self) -> RealWork {
        self.witness.real_work(|info| !is_simulated(info))
    }

    /// tokio is about to move its paused clock to the next timer, unless this gives it a task.
    fn before_park(&self) {
        self.parks.fetch_add(1, Relaxed);
        *lock(&self.parked_at) = Some(tokio::time::Instant::now());
        self.is_parked.store(true, Relaxed);
        self.world.look_at_bodies();
        if self.is_paused && lock(&self.clock_stop).holds_for(self.real_work()) {
            std::thread::sleep(Duration::from_micros(10));
            tokio::spawn(async {});
        }
    }
}

/// Keeps the paused clock from overtaking real work.
#[derive(Default)]
struct ClockStop {
    last_work: RealWork,
    /// When the work was last seen to change.
    changed: Option<Instant>,
}

impl ClockStop {
    fn holds_for(&mut self, work: RealWork) -> bool {
        if std::mem::replace(&mut self.last_work, work) != work {
            self.changed = Some(Instant::now());
        }
        let limit = if work.is_under_way { LONGEST_CLOCK_STOP } else { AFTER_REAL_WORK };
        self.changed.is_some_and(|changed| changed.elapsed() < limit)
    }
}

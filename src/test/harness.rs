//! Runs a test once for each seed, fault and await point.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Instant;

use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::attempt::{Attempt, Ending, Twist};
use super::labels::Labels;
use super::{Outcome, skip, watchdog};
use crate::Device;
use crate::backend::Spec;
use crate::backend::sim::threads::{Enrolment, name_of_test};
use crate::backend::sim::{World, number_in, seed_to_replay};
use crate::support::lock;

/// More than a test's thread has by default, since the harness's frames lie under the test's.
const STACK: usize = 8 << 20;

pub(super) type Test = dyn Fn(Device) -> LocalBoxFuture<'static, Result<(), String>> + Send;

/// What [`#[outboard::test]`](macro@crate::test) expands to, for tests that are made by a program.
///
/// ```
/// outboard::test::Harness::new().seeds(20).faults().run(|device| async move {
///     let numbers = device.upload(vec![1, 2, 3]).await?;
///     assert_eq!(numbers.read().await?, [1, 2, 3]);
///     outboard::Result::<()>::Ok(())
/// });
/// ```
#[derive(Clone, Debug)]
#[must_use = "a harness does nothing until it is run"]
pub struct Harness {
    spec: String,
    seeds: Option<u64>,
    first_seed: u64,
    sweeps_faults: bool,
    sweeps_awaits: bool,
    most_reruns: usize,
    starts_paused: bool,
    checks: bool,
}

impl Default for Harness {
    fn default() -> Self {
        Self::new()
    }
}

impl Harness {
    /// One run on `sim`, with the plain schedule.
    pub fn new() -> Self {
        let spec = "sim".to_owned();
        Self {
            spec,
            seeds: None,
            first_seed: 0,
            sweeps_faults: false,
            sweeps_awaits: false,
            most_reruns: usize::MAX,
            starts_paused: true,
            checks: false,
        }
    }

    /// Runs on this device, or skips the test if it is absent. Any but `sim` gets a real clock.
    pub fn device(self, spec: impl Into<String>) -> Self {
        Self { spec: spec.into(), ..self }
    }

    /// Runs under so many seeds, one after the other. A real device has no seed, and runs once.
    pub fn seeds(self, count: u64) -> Self {
        Self { seeds: Some(count.max(1)), ..self }
    }

    /// Starts from this seed and not from 0, to keep one that once found a bug.
    pub fn seed(self, first_seed: u64) -> Self {
        Self { first_seed, ..self }
    }

    /// Reruns with each operation of `sim` failing in turn, in each way that it can.
    pub fn faults(self) -> Self {
        Self { sweeps_faults: true, ..self }
    }

    /// Reruns, dropping the test's future at each await point in turn.
    pub fn cancel(self) -> Self {
        Self { sweeps_awaits: true, ..self }
    }

    /// Makes the kernels of every `sim` in the test fail on integer overflow and clashing scatters.
    pub fn checks(self) -> Self {
        Self { checks: true, ..self }
    }

    /// Thins each sweep of a long test out to at most `count` evenly spaced reruns. Each seed
    /// takes other ones.
    pub fn most_reruns(self, count: usize) -> Self {
        Self { most_reruns: count.max(1), ..self }
    }

    /// With `false`, tokio's clock runs in real time on `sim` too, as timeouts on real I/O need.
    pub fn start_paused(self, starts_paused: bool) -> Self {
        Self { starts_paused, ..self }
    }

    /// Calls `test` for each run, with a new runtime and a new default device.
    ///
    /// # Panics
    /// With the report of the first run that fails.
    #[track_caller]
    pub fn run<Run>(self, test: impl Fn(Device) -> Run + Send + 'static)
    where
        Run: Future<Output: Outcome> + 'static,
    {
        let test = move |device| test(device).map(Outcome::into_result).boxed_local();
        if let Err(report) = self.supervise(Box::new(test)) {
            panic!("{report}");
        }
    }

    /// The test gets a thread of its own, so that this one can report it even if it is stuck.
    fn supervise(self, test: Box<Test>) -> Result<(), String> {
        let _enrolment = Enrolment::new(None);
        let current = Arc::new(Mutex::new(None));
        let (finish, finished) = mpsc::channel();
        let series =
            Series { harness: self, test, current: current.clone(), labels: RefCell::default() };
        let name = thread::current().name().unwrap_or("outboard-test").to_owned();
        let asked = number_in("RUST_MIN_STACK").ok().flatten().unwrap_or(0) as usize;
        let builder = thread::Builder::new().name(name).stack_size(STACK.max(asked));
        builder
            .spawn(move || {
                let _enrolment = Enrolment::new(Some(name_of_test(World::of_this_thread().number)));
                finish.send(series.run())
            })
            .map_err(|error| format!("the system refused the test a thread: {error}"))?;
        watchdog::watch(&finished, || lock(&current).clone())
    }
}

struct Series {
    harness: Harness,
    test: Box<Test>,
    current: Arc<Mutex<Option<Arc<Attempt>>>>,
    labels: RefCell<Labels>,
}

impl Series {
    fn run(self) -> Result<(), String> {
        let Harness { spec, seeds, first_seed, starts_paused, .. } = &self.harness;
        let is_simulated = Spec::parse(spec).map_err(|error| error.to_string())?.kind() == "sim";
        let count = number_in("OUTBOARD_SEEDS")?.or(*seeds).filter(|_| is_simulated).unwrap_or(1);
        let replayed = seed_to_replay()?;
        let (first, count) = replayed.map_or((*first_seed, count.max(1)), |seed| (seed, 1));
        if replayed.is_some() || count < seeds.unwrap_or(1) {
            self.labels.borrow_mut().miss_a_run();
        }
        for seed in (0..count).map(|offset| first.wrapping_add(offset)) {
            let attempt = |twist| Attempt::new(spec, seed, twist, *starts_paused && is_simulated);
            if !self.sweep(seed, attempt)? {
                return Ok(());
            }
        }
        self.labels.borrow().check()?;
        if self.harness.sweeps_faults && !is_simulated {
            skip(format_args!("`faults` on `{spec}`, since they are injected only on `sim`"));
        }
        Ok(())
    }

    /// Runs one seed, and says whether the device was there.
    fn sweep(&self, seed: u64, attempt: impl Fn(Twist) -> Attempt) -> Result<bool, String> {
        let began = Instant::now();
        let Some(plain) = self.attempt(attempt(Twist::None))? else {
            return Ok(false);
        };
        let (plain_time, Ending { requests, awaits, .. }) = (began.elapsed(), &plain);
        let rerun = |twist| self.attempt(attempt(twist).in_the_wake_of(&plain, plain_time));
        if self.harness.sweeps_faults {
            let faults_of =
                |number: usize| requests[number].faults().iter().map(move |it| (number, *it));
            let faults = Vec::from_iter((0..requests.len()).flat_map(faults_of));
            for (number, fault) in self.thinned(seed, faults.into_iter()) {
                rerun(Twist::Fault { number, request: requests[number].clone(), fault })?;
            }
        }
        if self.harness.sweeps_awaits {
            for number in self.thinned(seed, 1..awaits + 1) {
                rerun(Twist::Drop { number, of: *awaits })?;
            }
        }
        Ok(true)
    }

    fn thinned<T>(
        &self,
        seed: u64,
        all: impl ExactSizeIterator<Item = T>,
    ) -> impl Iterator<Item = T> {
        let stride = all.len().div_ceil(self.harness.most_reruns).max(1);
        if stride > 1 {
            self.labels.borrow_mut().miss_a_run();
        }
        all.skip((seed % stride as u64) as usize).step_by(stride)
    }

    fn attempt(&self, attempt: Attempt) -> Result<Option<Ending>, String> {
        let attempt = Arc::new(attempt);
        *lock(&self.current) = Some(attempt.clone());
        let ending = attempt
            .run(&self.test, self.harness.checks)
            .map_err(|failure| attempt.report(&failure));
        *lock(&self.current) = None;
        let is_plain = matches!(attempt.twist, Twist::None);
        self.labels.borrow_mut().add(&attempt.world.trial().machines, is_plain);
        attempt.leave();
        ending
    }
}

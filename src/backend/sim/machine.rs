//! One simulated device: its choices, channels, script and log.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::job::Job;
use super::log::{Stage, Step};
use super::memory::Blocks;
use super::model::{Channels, LONGEST, Usage};
use super::options::Options;
use super::random::Random;
use super::script::{Hold, Script};
use super::world::World;
use crate::ErrorKind;
use crate::backend::host::Meter;
use crate::error::Origin;
use crate::support::lock;

/// The log forgets what is older.
const MOST_STEPS: usize = 1 << 18;

pub(crate) struct Machine {
    pub(super) world: Arc<World>,
    pub seed: u64,
    pub(super) has_own_memory: bool,
    pub(super) checks: bool,
    pub(super) meter: Arc<Meter>,
    opened_at: Duration,
    books: Mutex<Books>,
}

pub(super) struct Books {
    pub random: Random,
    pub channels: Channels,
    pub script: Script,
    pub blocks: Blocks,
    pub operations: u64,
    /// Each with its place among the steps of all devices.
    log: VecDeque<(u64, Step)>,
}

impl Machine {
    pub(super) fn new(world: Arc<World>, seed: u64, checks: bool, options: &Options) -> Self {
        let books = Books {
            random: Random::new(seed),
            channels: Channels::new(options.speeds, options.info.cores),
            script: Script::default(),
            blocks: Blocks::default(),
            operations: 0,
            log: VecDeque::new(),
        };
        Self {
            meter: Meter::new(None),
            opened_at: world.now(),
            world,
            seed,
            checks,
            has_own_memory: options.has_own_memory,
            books: Mutex::new(books),
        }
    }

    pub(super) fn books(&self) -> MutexGuard<'_, Books> {
        lock(&self.books)
    }

    pub(super) fn log(&self, now: Duration, operation: u64, origin: &Origin, stage: Stage) {
        let Origin { name, call_site, label } = origin.clone();
        let time = now.saturating_sub(self.opened_at);
        let log = &mut self.books().log;
        if log.len() == MOST_STEPS {
            log.pop_front();
        }
        log.push_back((
            self.world.next_place(),
            Step { time, operation, stage, name, label, call_site },
        ));
    }

    pub fn steps(&self) -> Vec<(u64, Step)> {
        self.books().log.iter().cloned().collect()
    }

    pub fn usage(&self) -> Usage {
        self.books().channels.usage
    }

    pub fn elapsed(&self) -> Duration {
        self.world.now().saturating_sub(self.opened_at)
    }

    /// The size and the maker of each block of its own memory.
    pub fn blocks(&self) -> Vec<(usize, Origin)> {
        self.books().blocks.alive().collect()
    }

    /// The labels that failures and latencies still wait for, each with the call that gave it.
    pub fn scripted_labels(&self) -> Vec<(String, &'static str)> {
        let script = &self.books().script;
        let failures = script.failures.iter().map(|(label, _)| (label.clone(), "fail_next"));
        let latencies = script.latencies.iter().map(|(label, _)| (label.clone(), "latency"));
        failures.chain(latencies).collect()
    }

    /// The labels and names of all that has reached it, unless its log has forgotten some.
    pub fn labels_met(&self) -> Option<BTreeSet<String>> {
        let log = &self.books().log;
        let steps = log.iter().flat_map(|(_, step)| [Some(step.name), step.label.as_deref()]);
        let labels = BTreeSet::from_iter(steps.flatten());
        (log.len() < MOST_STEPS).then(|| labels.into_iter().map(str::to_owned).collect())
    }

    pub fn fail_next(&self, label: &str, kind: ErrorKind) {
        self.books().script.failures.push((label.to_owned(), kind));
    }

    pub fn set_latency(&self, label: &str, time: Duration) {
        let latencies = &mut self.books().script.latencies;
        latencies.retain(|(earlier, _)| earlier != label);
        latencies.push((label.to_owned(), time.min(LONGEST)));
    }

    /// Closes a new gate, and returns its key.
    pub fn hold(&self, label: &str) -> usize {
        self.books().script.holds.insert(Hold { label: label.to_owned(), ..Hold::default() })
    }

    pub fn arrivals(&self, gate: usize) -> usize {
        self.books().script.holds[gate].arrivals
    }

    /// Ready once so many operations have reached the gate, or no more can.
    pub fn poll_reached(&self, gate: usize, count: usize, cx: &Context<'_>) -> Poll<()> {
        let mut books = self.books();
        let hold = &mut books.script.holds[gate];
        if hold.arrivals >= count || hold.is_open {
            return Poll::Ready(());
        }
        if !hold.watchers.iter().any(|watcher| watcher.will_wake(cx.waker())) {
            hold.watchers.push(cx.waker().clone());
        }
        drop(books);
        self.world.visit(None);
        Poll::Pending
    }

    pub fn open(&self, gate: usize) {
        let mut books = self.books();
        let hold = &mut books.script.holds[gate];
        hold.is_open = true;
        let (jobs, watchers) = (mem::take(&mut hold.jobs), mem::take(&mut hold.watchers));
        drop(books);
        jobs.into_iter().for_each(|job| self.world.visit(Some(job)));
        watchers.into_iter().for_each(Waker::wake);
    }

    pub fn remove(&self, gate: usize) {
        self.open(gate);
        self.books().script.holds.remove(gate);
    }

    /// Sends what waits at gates on its way. The gates stay as they are.
    pub(super) fn release_held(&self) {
        let mut books = self.books();
        let holds = books.script.holds.iter_mut();
        let jobs: Vec<Job> = holds.flat_map(|(_, hold)| mem::take(&mut hold.jobs)).collect();
        drop(books);
        jobs.into_iter().for_each(|job| self.world.visit(Some(job)));
    }

    pub fn open_all(&self) {
        self.books().script.holds.iter_mut().for_each(|(_, hold)| hold.is_open = true);
        self.release_held();
    }

    pub fn is_a_gate_awaited(&self) -> bool {
        self.books().script.holds.iter().any(|(_, hold)| !hold.watchers.is_empty())
    }

    /// A line for each gate that is closed.
    pub fn describe_gates(&self) -> Vec<String> {
        let books = self.books();
        let closed = books.script.holds.iter().filter(|(_, hold)| !hold.is_open);
        let describe = |(_, Hold { label, jobs, .. }): (_, &Hold)| match &jobs[..] {
            [] => format!("the gate {label:?} is closed, and nothing has reached it"),
            [job] => format!("the gate {label:?} is closed, and holds {}", job.origin()),
            [job, rest @ ..] => {
                format!(
                    "the gate {label:?} is closed, and holds {} and {} more",
                    job.origin(),
                    rest.len()
                )
            }
        };
        closed.map(describe).collect()
    }
}

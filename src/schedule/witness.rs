//! What a test's harness sees of the scheduler: the devices that the test opened, the failures
//! that it did not observe, and who waits for what.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet, VecDeque};
use std::panic::Location;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tokio::task::AbortHandle;

use super::{Node, Op, Scheduler, State, Step};
use crate::support::lock;
use crate::support::sync::Relaxed;
use crate::{DeviceInfo, Error};

/// How many of an operation's predecessors are named.
const MOST_NAMED: usize = 4;

/// A chore that takes longer may be reading a pipe that the test has yet to write to.
const LONGEST_CHORE: Duration = Duration::from_millis(200);
const BETWEEN_LOOKS: Duration = Duration::from_micros(50);

thread_local! {
    static CURRENT: RefCell<Option<Arc<Witness>>> = const { RefCell::new(None) };
}

/// What a test has set going that takes real time.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct RealWork {
    /// Grows with each piece.
    pub begun: u64,
    pub is_under_way: bool,
}

#[derive(Default)]
pub(crate) struct Witness {
    /// Whether the test stands still for each chore, so that their speed decides no order.
    awaits_chores: bool,
    /// How many jobs it has given the library's blocking threads, and those that may be running.
    chores: Mutex<(u64, Vec<AbortHandle>)>,
    devices: Mutex<Vec<Weak<Scheduler>>>,
    /// Events that somebody has waited for. No device has them on its books.
    events: Mutex<Vec<Weak<Node>>>,
    /// Where events are being awaited, by the address of the event's operation.
    awaits: Mutex<HashMap<usize, Vec<&'static Location<'static>>>>,
    /// The failures of devices that have been dropped.
    orphans: Mutex<Vec<Op>>,
    /// The name of each resident's type, which its handle keeps alive.
    residents: Mutex<Vec<Weak<str>>>,
}

impl Witness {
    pub fn new(awaits_chores: bool) -> Self {
        Self { awaits_chores, ..Self::default() }
    }

    /// Shows it what this thread does from now on.
    pub fn set_of_this_thread(witness: Option<Arc<Self>>) {
        CURRENT.set(witness);
    }

    fn of_this_thread() -> Option<Arc<Self>> {
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    pub(super) fn note_device(scheduler: &Arc<Scheduler>) {
        if let Some(witness) = Self::of_this_thread() {
            lock(&witness.devices).push(Arc::downgrade(scheduler));
            scheduler.failures.lock().witness = Arc::downgrade(&witness);
        }
    }

    /// Somebody waits for an event: an operation, or a task at `site`.
    pub fn note_wait(event: &Op, site: Option<&'static Location<'static>>) {
        let Some(witness) = Self::of_this_thread() else { return };
        let mut awaits = lock(&witness.awaits);
        let sites = awaits.entry(address(event)).or_insert_with(|| {
            // The weak count also keeps the address from being used again.
            lock(&witness.events).push(Arc::downgrade(event));
            Vec::new()
        });
        sites.extend(site.filter(|site| !sites.contains(site)));
    }

    /// The resident counts as in use until the returned value is dropped.
    pub fn note_resident(type_name: &str) -> Option<Arc<str>> {
        let (witness, sign_of_life) = (Self::of_this_thread()?, Arc::from(type_name));
        lock(&witness.residents).push(Arc::downgrade(&sign_of_life));
        Some(sign_of_life)
    }

    /// The types of those that are in use.
    pub fn residents(&self) -> Vec<Arc<str>> {
        lock(&self.residents).iter().filter_map(Weak::upgrade).collect()
    }

    pub fn note_chore(chore: AbortHandle) {
        let Some(witness) = Self::of_this_thread() else { return };
        let began = Instant::now();
        while witness.awaits_chores && !chore.is_finished() && began.elapsed() < LONGEST_CHORE {
            std::thread::sleep(BETWEEN_LOOKS);
        }
        let (count, running) = &mut *lock(&witness.chores);
        *count += 1;
        running.push(chore);
    }

    /// That of its chores, and of its devices that `is_real` picks.
    pub fn real_work(&self, is_real: impl Fn(&DeviceInfo) -> bool) -> RealWork {
        let mut all = {
            let (count, running) = &mut *lock(&self.chores);
            running.retain(|chore| !chore.is_finished());
            RealWork { begun: *count, is_under_way: !running.is_empty() }
        };
        for device in self.devices().iter().filter(|device| is_real(&device.info)) {
            let work = device.real_work();
            all.begun += work.begun;
            all.is_under_way |= work.is_under_way;
        }
        all
    }

    pub(super) fn note_orphans(&self, failures: &[Op]) {
        lock(&self.orphans).extend_from_slice(failures);
    }

    pub fn devices(&self) -> Vec<Arc<Scheduler>> {
        lock(&self.devices).iter().filter_map(Weak::upgrade).collect()
    }

    /// Takes the failures that nobody has been given.
    pub fn take_unseen_failures(&self) -> Vec<Error> {
        let orphans = std::mem::take(&mut *lock(&self.orphans));
        let unseen = orphans.iter().filter(|op| !op.state().has(State::OBSERVED));
        let mut failures: Vec<_> = unseen.filter_map(|op| op.take_failure()).collect();
        self.devices().iter().for_each(|device| failures.extend(device.unseen_failures(None)));
        failures
    }

    /// The unfinished operations and events that hold anything up, events first.
    fn pending(&self) -> Vec<Op> {
        let mut found: VecDeque<Op> = lock(&self.events).iter().filter_map(Weak::upgrade).collect();
        for device in self.devices() {
            found.extend(device.ledger.lock().unfinished().cloned());
        }
        let (mut pending, mut visited) = (Vec::new(), HashSet::new());
        while let Some(op) = found.pop_front() {
            if op.is_done() || !visited.insert(address(&op)) {
                continue;
            }
            let successors = successors(&op);
            let is_work = op.scheduler().is_some() && op.plan.descriptor.name != "release";
            if is_work || is_awaited(&op) || !successors.is_empty() {
                pending.push(op);
            }
            found.extend(successors);
        }
        pending
    }

    pub fn is_anything_awaited(&self) -> bool {
        self.pending().iter().any(is_awaited)
    }

    /// A numbered line for each of those, with what it waits for and who awaits it.
    pub fn describe_waits(&self) -> Vec<String> {
        let pending = self.pending();
        let mut awaited = HashMap::<usize, Vec<String>>::new();
        for (index, op) in pending.iter().enumerate() {
            for successor in successors(op) {
                let name = format!("[{}] `{}`", index + 1, op.plan.descriptor.name);
                awaited.entry(address(&successor)).or_default().push(name);
            }
        }
        let describe = |(index, op): (usize, &Op)| {
            let what = describe_wait(op, awaited.remove(&address(op)).unwrap_or_default());
            format!("[{}] {} {what}{}", index + 1, op.plan.origin(), self.describe_awaits(op))
        };
        pending.iter().enumerate().map(describe).collect()
    }

    fn describe_awaits(&self, op: &Op) -> String {
        if !is_awaited(op) {
            return String::new();
        }
        let sites = lock(&self.awaits).get(&address(op)).cloned().unwrap_or_default();
        let sites = sites.iter().map(|at| format!(" at {}:{}", at.file(), at.line()));
        format!("; a task awaits it{}", Vec::from_iter(sites).join(" and"))
    }
}

fn describe_wait(op: &Op, mut awaited: Vec<String>) -> String {
    if let Some(more @ 1..) = awaited.len().checked_sub(MOST_NAMED) {
        awaited.splice(MOST_NAMED.., [format!("{more} more")]);
    }
    awaited.extend(op.state().has(State::QUEUED).then(|| "room in the queue".to_owned()));
    match op.plan.descriptor.name {
        "Event::manual" => "waits for its trigger to be fired".to_owned(),
        "Event::when" => "waits for its future".to_owned(),
        _ if awaited.is_empty() => "is on its device".to_owned(),
        _ => format!("waits for {}", awaited.join(" and ")),
    }
}

fn successors(op: &Op) -> Vec<Op> {
    let links = op.links.lock();
    links.successors.iter().map(|edge| edge.successor.clone()).filter(|it| !it.is_done()).collect()
}

fn is_awaited(op: &Op) -> bool {
    let links = op.links.lock();
    links.rare.as_ref().is_some_and(|rare| !rare.watchers.is_empty())
        || links.owner.is_some() && !op.state().has(State::ABANDONED)
}

fn address(op: &Op) -> usize {
    Arc::as_ptr(op).addr()
}

impl Scheduler {
    fn real_work(&self) -> RealWork {
        let is_in_hand =
            |op: &Op| op.blockers.load(Relaxed) == 0 && !matches!(op.plan.step, Step::Wait);
        let ledger = self.ledger.lock();
        let is_under_way = !ledger.is_lost && ledger.unfinished().any(is_in_hand);
        RealWork { begun: ledger.submitted, is_under_way }
    }

    /// Waits for all that is pending. Says whether that is known to be all there is, which it is
    /// not once the device has been dropped.
    pub async fn run_dry(&self) -> bool {
        self.wait_for_all(State::is_done).await;
        !self.failures.lock().is_abandoned
    }
}

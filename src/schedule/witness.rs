//! What a test's harness sees of the scheduler: the devices that the test opened, the failures
//! that it did not observe, and who waits for what.

use std::cell::RefCell;
use std::collections::HashMap;
use std::panic::Location;
use std::sync::{Arc, Mutex, Weak};

use super::{Node, Op, Scheduler, State, Step};
use crate::Error;
use crate::support::lock;
use crate::support::sync::Relaxed;

/// How many of an operation's predecessors are named.
const MOST_NAMED: usize = 4;

thread_local! {
    static CURRENT: RefCell<Option<Arc<Witness>>> = const { RefCell::new(None) };
}

#[derive(Default)]
pub(crate) struct Witness {
    devices: Mutex<Vec<Weak<Scheduler>>>,
    /// Events that somebody has waited for. No device has them on its books.
    events: Mutex<Vec<Weak<Node>>>,
    /// Where events are being awaited, by the address of the event's operation.
    awaits: Mutex<HashMap<usize, Vec<&'static Location<'static>>>>,
    /// The failures of devices that have been dropped.
    orphans: Mutex<Vec<Op>>,
}

impl Witness {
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

    /// A line for each unfinished operation or event, with what it waits for and who awaits it.
    pub fn describe_waits(&self) -> Vec<String> {
        let mut found: Vec<Op> = lock(&self.events).iter().filter_map(Weak::upgrade).collect();
        for device in self.devices() {
            found.extend(device.ledger.lock().unfinished().cloned());
        }
        let mut predecessors = HashMap::<usize, Vec<Op>>::new();
        let (mut pending, mut visited) = (Vec::new(), std::collections::HashSet::new());
        let mut next = 0;
        while let Some(op) = found.get(next).cloned() {
            next += 1;
            if op.is_done() || !visited.insert(address(&op)) {
                continue;
            }
            for edge in &op.links.lock().successors {
                predecessors.entry(address(&edge.successor)).or_default().push(op.clone());
                found.push(edge.successor.clone());
            }
            pending.push(op);
        }
        let describe =
            |op: &Op| self.describe(op, predecessors.get(&address(op)).map_or(&[], |it| it));
        pending.iter().filter_map(describe).collect()
    }

    fn describe(&self, op: &Op, predecessors: &[Op]) -> Option<String> {
        let links = op.links.lock();
        let is_watched = links.rare.as_ref().is_some_and(|rare| !rare.watchers.is_empty());
        let is_awaited = is_watched || links.owner.is_some() && !op.state().has(State::ABANDONED);
        let is_followed = !links.successors.is_empty();
        drop(links);
        let name = op.plan.descriptor.name;
        if !is_awaited && !is_followed && (op.scheduler().is_none() || name == "release") {
            return None;
        }
        let mut named: Vec<_> =
            predecessors.iter().map(|op| op.plan.origin().to_string()).collect();
        if named.len() > MOST_NAMED {
            named.splice(MOST_NAMED.., [format!("{} more", predecessors.len() - MOST_NAMED)]);
        }
        named.extend(op.state().has(State::QUEUED).then(|| "room in the queue".to_owned()));
        let mut line = op.plan.origin().to_string();
        line += &match name {
            "Event::manual" => " waits for its trigger to be fired".to_owned(),
            "Event::when" => " waits for its future".to_owned(),
            _ if named.is_empty() => " is on its device".to_owned(),
            _ => format!(" waits for {}", named.join(" and ")),
        };
        if is_awaited {
            let sites = lock(&self.awaits).get(&address(op)).cloned().unwrap_or_default();
            let sites: Vec<_> =
                sites.iter().map(|at| format!(" at {}:{}", at.file(), at.line())).collect();
            line += &format!("; a task awaits it{}", sites.join(" and"));
        }
        Some(line)
    }
}

fn address(op: &Op) -> usize {
    Arc::as_ptr(op).addr()
}

impl Scheduler {
    /// If the backend has work in hand, a number that grows with each submission.
    pub fn work_in_hand(&self) -> Option<u64> {
        let is_in_hand =
            |op: &Op| op.blockers.load(Relaxed) == 0 && !matches!(op.plan.step, Step::Wait);
        let ledger = self.ledger.lock();
        (!ledger.is_lost && ledger.unfinished().any(is_in_hand)).then_some(ledger.submitted)
    }

    /// Waits for all that is pending. Says whether that is known to be all there is, which it is
    /// not once the device has been dropped.
    pub async fn run_dry(&self) -> bool {
        self.wait_for_all(State::is_done).await;
        !self.failures.lock().is_abandoned
    }
}

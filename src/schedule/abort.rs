//! Making an operation fail from outside: cancellation, refusal, a lost dependency or device.

use std::mem;

use super::failures::report_failure;
use super::finish::free_room;
use super::op::{Links, Node, Wait};
use super::ready::{Next, Ready};
use super::wait::wake;
use super::{Op, State};
use crate::support::sync::{AcqRel, MutexGuard};
use crate::{Error, ErrorKind};

impl Node {
    /// Makes the operation fail, unless it is done or already failing.
    pub fn abort(self: &Op, error: Error) {
        let mut ready = Ready::default();
        abort(self, error, &mut ready);
        ready.run();
    }
}

pub(super) fn abort(op: &Op, error: Error, ready: &mut Ready) {
    abort_locked(op, op.links.lock(), error, ready);
}

/// An operation that has not started is decided at once. One that has stays undecided until its
/// device lets go of it, unless the device is lost and may never do so.
pub(super) fn abort_locked(
    op: &Op,
    mut links: MutexGuard<'_, Links>,
    error: Error,
    ready: &mut Ready,
) {
    let is_lost = error.kind() == ErrorKind::DeviceLost;
    if op.state().is_decided() {
        return;
    }
    let before = op.set(State::ABORTED);
    links.error.get_or_insert_with(|| error.during(&op.plan.origin()));
    let events = links.rare.as_mut().map_or(0, |rare| mem::take(&mut rare.events));
    let was_queued = State(op.state.fetch_and(!State::QUEUED, AcqRel)).has(State::QUEUED);
    if before.has(State::STARTED) && op.plan.is_replay() {
        ready.push(op.clone(), Next::StopParts);
    }
    if before.has(State::STARTED) && !is_lost {
        let backend = links.rare.as_mut().and_then(|rare| rare.on_cancel.take());
        drop(links);
        return backend.into_iter().for_each(std::task::Waker::wake);
    }
    op.set(report_failure(op, &links));
    wake(links);
    // It may stay in the order for long, and must not keep other work out meanwhile (rule 8).
    free_room(op, ready);
    ready.push(op.clone(), Next::SpreadFailure);
    for _ in 0..usize::from(events > 0) + usize::from(was_queued) {
        ready.unblock(op.clone());
    }
}

pub(super) fn lost_dependency(cause: &Error) -> Error {
    Error::new(ErrorKind::Dependency, "was to follow something that failed").caused_by(cause)
}

pub(super) fn share_failure(op: &Op, wait: Wait, cause: &Error, ready: &mut Ready) {
    let mut links = op.links.lock();
    // The first of `Event::any` to end has already decided it.
    if wait != Wait::Event || links.rare().events > 0 {
        abort_locked(op, links, lost_dependency(cause), ready);
    }
}

/// Tells those who share a failure as soon as it is known, which may be long before it is done.
pub(super) fn spread_failure(op: &Op, ready: &mut Ready) {
    let links = op.links.lock();
    let sharing = links.successors.iter().filter(|edge| edge.shares_failure);
    let sharing: Vec<_> = sharing.map(|edge| (edge.successor.clone(), edge.wait)).collect();
    let Some(cause) = links.error.clone() else { return };
    drop(links);
    sharing.iter().for_each(|(successor, wait)| share_failure(successor, *wait, &cause, ready));
}

//! An unblocked operation's way out: handed over, ended by its device, and finished.

use std::mem;
use std::panic::{self, AssertUnwindSafe};

use smallvec::SmallVec;

use super::abort::share_failure;
use super::failures::{report_failure, report_if_unseen};
use super::op::{Edge, Node, Wait};
use super::ready::Ready;
use super::wait::wake;
use super::{Op, Scheduler, State, Step, dump, replay};
use crate::backend::{Command, Position};
use crate::support::aside::aside;
use crate::{Error, ErrorKind, Result};

/// Moves on an operation that nothing blocks any more.
#[inline]
pub(super) fn hand_over(op: Op, ready: &mut Ready) {
    if op.probe().is_some() {
        op.announce();
    }
    let scheduler = op.scheduler().filter(|_| !op.plan.step.does_nothing());
    let Some(scheduler) = scheduler.filter(|_| !op.state().has(State::ABORTED)) else {
        // Nothing runs, but starting is what stops it being withdrawn under the finisher.
        op.try_start();
        return ready.one_more_ended(op);
    };
    if op.state().has(State::DUMPED) {
        return ready.one_more_ended(op);
    }
    give_to_device(scheduler, &op).into_iter().for_each(|at| release_enqueued(&op, at, ready));
}

/// Returns where a device with queues has put it.
#[inline]
pub(super) fn give_to_device(scheduler: &Scheduler, op: &Op) -> Option<Position> {
    let command = Command::new(op.clone());
    if !scheduler.has_queues {
        scheduler.backend.submit(command);
        return None;
    }
    let after = op.links.lock().rare.as_mut().map(|rare| mem::take(&mut rare.after));
    let queues = scheduler.backend.queues().expect("a backend's abilities do not change");
    Some(queues.enqueue(command, &after.unwrap_or_default()))
}

fn release_enqueued(op: &Op, position: Position, ready: &mut Ready) {
    let mut links = op.links.lock();
    links.rare().position = Some(position);
    let waiting = links.successors.iter_mut().filter(|edge| edge.wait == Wait::Enqueued);
    let released: SmallVec<[Op; 4]> = waiting
        .map(|edge| {
            edge.wait = Wait::Ended;
            edge.successor.clone()
        })
        .collect();
    drop(links);
    for successor in released {
        successor.links.lock().rare().after.push(position);
        ready.unblock(successor);
    }
}

/// The backend has let go of the operation.
#[inline]
pub(super) fn end(op: Op, outcome: Result<()>, ready: &mut Ready) {
    if !op.state().has(State::ENDS_EARLY) {
        return finish(op, outcome, ready);
    }
    if let Err(error) = outcome {
        op.links.lock().rare().ended = Some(error);
    }
    ready.one_more_ended(op);
}

/// Finishes an operation whose inputs have not been checked with all its predecessors done.
pub(super) fn finish_deferred(op: Op, ready: &mut Ready) {
    if op.plan.is_replay() && replay::begin(&op, ready)
        || op.state().has(State::DUMPED) && dump::take_turn(&op)
    {
        return;
    }
    let ended = op.links.lock().rare.as_mut().and_then(|rare| rare.ended.take());
    // SAFETY: it has started, and this thread is the one to finish it.
    let inputs = if op.state().has(State::STARTED) { unsafe { op.check_inputs() } } else { Ok(()) };
    // Poison comes first: a fault on poisoned input says nothing about the body.
    finish(op, inputs.and(ended.map_or(Ok(()), Err)), ready);
}

#[inline]
fn finish(op: Op, outcome: Result<()>, ready: &mut Ready) {
    // Before `DONE`, so that whoever awaits it finds the arguments dropped and the room free.
    // SAFETY: this thread is the finisher (payload rule 2).
    let outcome = outcome.and(unsafe { release_arguments(&op) });
    free_room(&op, ready);
    // Likewise, so that whoever sees it done finds its record.
    let ended = op.probe().map(|probe| op.end_probe(probe, &outcome));

    let mut links = op.links.lock();
    if let Err(error) = outcome {
        links.error.get_or_insert_with(|| error.during(&op.plan.origin()));
    }
    let error = links.error.clone();
    if let Step::Move(_) = op.plan.step {
        // SAFETY: it is in its buffers' order, and not done.
        unsafe { op.carry_poison(error.as_ref()) };
    } else if op.state().owns_its_outputs() {
        // SAFETY: it is in its outputs' order, and not done.
        unsafe { op.plan.settle_outputs(error.as_ref()) };
    }
    let is_news = error.is_some() && !op.state().is_decided();
    let failure = if is_news { report_failure(&op, &links) } else { 0 };
    if let Some(rare) = &mut links.rare {
        rare.claims.clear();
    }
    let successors = mem::take(&mut links.successors);
    let before = op.set(State::DECIDED | State::DONE | failure);
    wake(links);

    if before.has(State::ABANDONED) {
        // SAFETY: the owner left before `DONE` (payload rule 3).
        unsafe { discard_output(&op) };
    }
    for Edge { successor, wait, shares_failure, is_probed } in successors {
        if is_probed {
            successor.probe().inspect(|probe| probe.unblock(ended));
        }
        if let Some(cause) = error.as_ref().filter(|_| shares_failure) {
            share_failure(&successor, wait, cause, ready);
        }
        match wait {
            Wait::Done => ready.unblock(successor),
            Wait::Event => ready.event_happened(successor),
            Wait::Ended => ready.one_more_ended(successor),
            Wait::Part => replay::part_ended(successor, &op, error.as_ref(), ready),
            Wait::Foreign => {
                successor.links.lock().rare().foreign_done += 1;
                ready.unblock(successor);
            }
            Wait::Enqueued => {
                ready.one_more_ended(successor.clone());
                ready.unblock(successor);
            }
        }
    }
}

#[inline]
pub(super) fn free_room(op: &Op, ready: &mut Ready) {
    if let Some(scheduler) = op.scheduler()
        && op.state().has(State::ADMITTED)
        && !op.set(State::LEFT_QUEUE).has(State::LEFT_QUEUE)
    {
        scheduler.free_room(ready);
    }
}

/// # Safety
/// The caller may touch the payload.
#[inline]
unsafe fn release_arguments(op: &Node) -> Result<()> {
    let released = panic::catch_unwind(AssertUnwindSafe(|| {
        if !op.state().has(State::STARTED) {
            return drop_unstarted_payload(op);
        }
        // SAFETY: the caller's promise is the same.
        let payload = op.plan.payload.with_mut(|payload| unsafe { &mut *payload });
        payload.body.iter_mut().for_each(|body| body.release());
        if payload.kept.capacity() > 0 {
            payload.kept = Vec::new();
        }
    }));
    released.map_err(|_| Error::new(ErrorKind::Panicked, "an argument panicked when dropped"))
}

/// For an operation that has not started and never will.
#[cold]
pub(super) fn drop_unstarted_payload(op: &Node) {
    let links = op.links.lock();
    // SAFETY: payload rule 0.
    let payload = op.plan.payload.with_mut(|payload| mem::take(unsafe { &mut *payload }));
    drop(links);
    aside(|| drop(payload));
}

/// Drops the result that nobody will take, or logs the failure.
///
/// # Safety
/// The caller may touch the payload.
#[inline]
pub(super) unsafe fn discard_output(op: &Op) {
    // SAFETY: the caller's promise is the same.
    let payload = op.plan.payload.with_mut(|payload| unsafe { &mut *payload });
    // The hook has printed a panic here, and nobody is left to be told.
    let discard = || payload.body.iter_mut().for_each(|body| body.discard_output());
    let _ = panic::catch_unwind(AssertUnwindSafe(discard));
    report_if_unseen(op);
}

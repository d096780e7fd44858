//! How operations move on: linked, unblocked, handed over, aborted, ended and finished.

use std::collections::VecDeque;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::task::Waker;

use smallvec::SmallVec;

use super::op::{Edge, Links, Node, Wait};
use super::{NewOp, Op, State, Step, Use, Watch, stall};
use crate::backend::{Command, Position};
use crate::support::sync::{AcqRel, MutexGuard, Relaxed};
use crate::{Error, ErrorKind, Result};

/// Operations that the current thread must move on. A list rather than recursion, because one
/// failure can finish a chain of any length.
#[derive(Default)]
#[must_use]
pub(super) struct Ready {
    /// Mostly there is just one.
    first: Option<(Op, Next)>,
    rest: Option<VecDeque<(Op, Next)>>,
}

enum Next {
    /// It has just been given room.
    Admit,
    HandOver,
    SpreadFailure,
    Finish,
}

impl Ready {
    /// No lock may be held.
    #[inline]
    pub fn run(&mut self) {
        if self.first.is_some() {
            self.run_all();
        }
    }

    fn run_all(&mut self) {
        while let Some((op, next)) = self.first.take().or_else(|| self.rest.as_mut()?.pop_front()) {
            match next {
                Next::Admit => {
                    wake(op.links.lock());
                    self.unblock(op);
                }
                Next::HandOver => hand_over(op, self),
                Next::SpreadFailure => spread_failure(&op, self),
                Next::Finish => finish_deferred(op, self),
            }
        }
    }

    #[inline]
    fn push(&mut self, op: Op, next: Next) {
        if self.first.is_none() && self.rest.as_ref().is_none_or(|rest| rest.is_empty()) {
            self.first = Some((op, next));
        } else {
            self.rest.get_or_insert_default().push_back((op, next));
        }
    }

    #[inline]
    pub fn unblock(&mut self, op: Op) {
        if op.blockers.fetch_sub(1, AcqRel) == 1 {
            self.push(op, Next::HandOver);
        }
    }

    /// The submitter lets go.
    #[inline]
    pub fn release(&mut self, op: &Op) {
        if op.blockers.fetch_sub(1, AcqRel) == 1 {
            self.push(op.clone(), Next::HandOver);
        }
    }

    pub fn admitted(&mut self, op: Op) {
        self.push(op, Next::Admit);
    }

    /// Finishes an operation that is still blocked, without waiting for its predecessors.
    pub fn finish_early(&mut self, op: &Op) {
        // The extra blocker is never removed, so nothing else will hand it over.
        if op.blockers.fetch_update(AcqRel, Relaxed, |n| (n > 0).then_some(n + 1)).is_ok() {
            self.push(op.clone(), Next::Finish);
        }
    }

    fn one_more_ended(&mut self, op: Op) {
        if op.unended.fetch_sub(1, AcqRel) == 1 {
            self.push(op, Next::Finish);
        }
    }

    /// One of the events that `op` waits for has happened.
    pub fn event_happened(&mut self, op: Op) {
        let mut links = op.links.lock();
        let events = &mut links.rare().events;
        let was_last = *events == 1;
        *events = events.saturating_sub(1);
        drop(links);
        if was_last {
            self.unblock(op);
        }
    }
}

/// Makes `op`, whose submitter still blocks it, wait for `earlier`. Returns the failure that it
/// is to share, if `earlier` has already had one.
#[inline]
pub(super) fn link(
    earlier: &Op,
    op: &Op,
    wait: Wait,
    shares_failure: bool,
    ready: &mut Ready,
) -> Option<Error> {
    let state = earlier.state();
    let has_failure_to_share = shares_failure && state.has(State::FAILED);
    if (state.is_done() && !has_failure_to_share && wait != Wait::Event) || Arc::ptr_eq(earlier, op)
    {
        return None;
    }
    let mut links = earlier.links.lock();
    if shares_failure && earlier.state().has(State::FAILED) {
        return links.error.clone();
    }
    if earlier.is_done() {
        drop(links);
        if wait == Wait::Event {
            ready.event_happened(op.clone());
        }
        return None;
    }
    if let Some(edge) = links.successors.last_mut()
        && Arc::ptr_eq(&edge.successor, op)
        && wait != Wait::Event
        && edge.wait != Wait::Event
    {
        edge.shares_failure |= shares_failure;
        return None;
    }
    let position = links.rare.as_ref().and_then(|rare| rare.position);
    let wait = if wait == Wait::Enqueued && position.is_some() { Wait::Ended } else { wait };
    if matches!(wait, Wait::Done | Wait::Foreign | Wait::Enqueued) {
        op.blockers.fetch_add(1, Relaxed);
    }
    if matches!(wait, Wait::Enqueued | Wait::Ended) {
        op.unended.fetch_add(1, Relaxed);
    }
    add_successor(&mut links, Edge { successor: op.clone(), wait, shares_failure });
    stall::note_waiter(earlier, links);
    match (wait, position) {
        (Wait::Foreign, _) => op.links.lock().rare().foreign_linked += 1,
        (Wait::Ended, Some(position)) => op.links.lock().rare().after.push(position),
        _ => {}
    }
    None
}

/// A long-lived event outlasts many who gave up on it, so they are swept out as the list grows.
#[inline]
fn add_successor(links: &mut Links, edge: Edge) {
    let successors = &mut links.successors;
    if successors.len() >= 8 && successors.len() == successors.capacity() {
        successors.retain(|edge| !edge.successor.is_done());
        successors.reserve(successors.len());
    }
    successors.push(edge);
}

/// Makes `op`, whose submitter still blocks it, wait until `needed` of `events` have happened.
pub(super) fn follow_events(op: &Op, events: &[&Op], needed: usize, ready: &mut Ready) {
    let mut links = op.links.lock();
    if needed == 0 || op.state().has(State::ABORTED) {
        return;
    }
    op.blockers.fetch_add(1, Relaxed);
    let rare = links.rare();
    (rare.events, rare.events_needed) = (needed, needed);
    rare.awaited = events.iter().map(|event| Arc::downgrade(event)).collect();
    drop(links);
    for event in events {
        if let Some(cause) = link(event, op, Wait::Event, true, ready) {
            return share_failure(op, Wait::Event, &cause, ready);
        }
    }
}

pub(super) fn lost_dependency(cause: &Error) -> Error {
    Error::new(ErrorKind::Dependency, "was to follow something that failed").caused_by(cause)
}

/// What an event waits for.
pub(crate) enum Needs {
    All(Vec<Watch>),
    Any(Vec<Watch>),
    Trigger,
}

/// An event that no device runs.
pub(crate) fn join(plan: NewOp, needs: Needs) -> Op {
    let op = plan.share();
    let mut ready = Ready::default();
    let (count, events) = match needs {
        Needs::All(events) => (events.len(), events),
        Needs::Any(events) => (1, events),
        Needs::Trigger => {
            op.links.lock().rare().is_unwatched_trigger = true;
            (1, Vec::new())
        }
    };
    follow_events(&op, &Vec::from_iter(events.iter().map(Watch::op)), count, &mut ready);
    ready.unblock(op.clone());
    ready.run();
    op
}

impl Node {
    /// Completes a manual event.
    pub fn fire(self: Op) {
        let mut ready = Ready::default();
        ready.event_happened(self);
        ready.run();
    }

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
    if before.has(State::STARTED) && !is_lost {
        return;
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

#[inline]
fn free_room(op: &Op, ready: &mut Ready) {
    if let Some(scheduler) = op.scheduler()
        && op.state().has(State::ADMITTED)
        && !op.set(State::LEFT_QUEUE).has(State::LEFT_QUEUE)
    {
        scheduler.free_room(ready);
    }
}

fn share_failure(op: &Op, wait: Wait, cause: &Error, ready: &mut Ready) {
    let mut links = op.links.lock();
    // The first of `Event::any` to end has already decided it.
    if wait != Wait::Event || links.rare().events > 0 {
        abort_locked(op, links, lost_dependency(cause), ready);
    }
}

/// Tells those who share a failure as soon as it is known, which may be long before it is done.
fn spread_failure(op: &Op, ready: &mut Ready) {
    let links = op.links.lock();
    let sharing = links.successors.iter().filter(|edge| edge.shares_failure);
    let sharing: Vec<_> = sharing.map(|edge| (edge.successor.clone(), edge.wait)).collect();
    let Some(cause) = links.error.clone() else { return };
    drop(links);
    sharing.iter().for_each(|(successor, wait)| share_failure(successor, *wait, &cause, ready));
}

/// Reports the failure, and returns the flags that decide it. In that order, `synchronize`
/// cannot overtake the report.
fn report_failure(op: &Op, links: &Links) -> u32 {
    super::failures::report(op, op.state(), links);
    let is_lost = links.error.as_ref().is_some_and(|error| error.kind() == ErrorKind::DeviceLost);
    State::DECIDED | State::FAILED | if is_lost { State::STRANDED } else { 0 }
}

/// Unlocks, and then wakes everybody who waits for a change of state.
#[inline]
pub(super) fn wake(mut links: MutexGuard<'_, Links>) {
    let owner = links.owner.take();
    if let Some(rare) = &links.rare {
        let watchers: Vec<Waker> = rare.watchers.iter().map(|(_, waker)| waker.clone()).collect();
        drop(links);
        watchers.into_iter().for_each(Waker::wake);
    } else {
        drop(links);
    }
    if let Some(owner) = owner {
        owner.wake();
    }
}

/// Moves on an operation that nothing blocks any more.
#[inline]
pub(super) fn hand_over(op: Op, ready: &mut Ready) {
    let scheduler = op.scheduler().filter(|_| !matches!(op.plan.step, Step::Wait));
    let Some(scheduler) = scheduler.filter(|_| !op.state().has(State::ABORTED)) else {
        // Nothing runs, but starting is what stops it being withdrawn under the finisher.
        op.try_start();
        return ready.one_more_ended(op);
    };
    let command = Command::new(op.clone());
    if !scheduler.has_queues {
        return scheduler.backend.submit(command);
    }
    let after = op.links.lock().rare.as_mut().map(|rare| mem::take(&mut rare.after));
    let queues = scheduler.backend.queues().expect("a backend's abilities do not change");
    release_enqueued(&op, queues.enqueue(command, &after.unwrap_or_default()), ready);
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
    if !op.scheduler().is_some_and(|scheduler| scheduler.has_queues) {
        return finish(op, outcome, ready);
    }
    if let Err(error) = outcome {
        op.links.lock().rare().ended = Some(error);
    }
    ready.one_more_ended(op);
}

/// Finishes an operation whose inputs have not been checked with all its predecessors done.
fn finish_deferred(op: Op, ready: &mut Ready) {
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

    let mut links = op.links.lock();
    if let Err(error) = outcome {
        links.error.get_or_insert_with(|| error.during(&op.plan.origin()));
    }
    let error = links.error.clone();
    if !op.state().has(State::WITHDRAWN) {
        // SAFETY: it is in its outputs' order, and not done.
        for (storage, range, usage) in unsafe { op.plan.outputs() } {
            match &error {
                Some(error) => storage.poison(range, error),
                None if usage == Use::Overwrite => storage.heal(range),
                None => {}
            }
        }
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
    for Edge { successor, wait, shares_failure } in successors {
        if let Some(cause) = error.as_ref().filter(|_| shares_failure) {
            share_failure(&successor, wait, cause, ready);
        }
        match wait {
            Wait::Done => ready.unblock(successor),
            Wait::Event => ready.event_happened(successor),
            Wait::Ended => ready.one_more_ended(successor),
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

/// # Safety
/// The caller may touch the payload.
#[inline]
unsafe fn release_arguments(op: &Node) -> Result<()> {
    // SAFETY: the caller's promise is the same.
    let payload = op.plan.payload.with_mut(|payload| unsafe { &mut *payload });
    let released = panic::catch_unwind(AssertUnwindSafe(|| {
        payload.body.iter_mut().for_each(|body| body.release());
        if payload.kept.capacity() > 0 {
            payload.kept = Vec::new();
        }
    }));
    released.map_err(|_| Error::new(ErrorKind::Panicked, "an argument panicked when dropped"))
}

/// Drops the result that nobody will take, or logs the failure.
///
/// # Safety
/// The caller may touch the payload.
#[inline]
pub(super) unsafe fn discard_output(op: &Node) {
    // SAFETY: the caller's promise is the same.
    let payload = op.plan.payload.with_mut(|payload| unsafe { &mut *payload });
    // The hook has printed a panic here, and nobody is left to be told.
    let discard = || payload.body.iter_mut().for_each(|body| body.discard_output());
    let _ = panic::catch_unwind(AssertUnwindSafe(discard));
    super::failures::log_if_unseen(op);
}

//! Drawing the edges that make one operation wait for others.

use std::sync::Arc;

use super::abort::share_failure;
use super::op::{Edge, Links, Node, Wait};
use super::ready::Ready;
use super::{NewOp, Op, State, Watch, stall};
use crate::Error;
use crate::support::sync::Relaxed;

/// Makes `op`, whose submitter still blocks it, wait for `earlier`. Returns the failure that it
/// is to share, if `earlier` has already had one.
#[inline(never)]
pub(super) fn link(
    earlier: &Op,
    op: &Op,
    wait: Wait,
    shares_failure: bool,
    ready: &mut Ready,
) -> Option<Error> {
    draw_edge(earlier, op, wait, shares_failure, ready)
}

/// The same with no failure shared. Nearly every edge is a `Wait::Done` of this sort, so the
/// compiler is given the chance to leave out all else.
#[inline(never)]
pub(super) fn link_behind(earlier: &Op, op: &Op, wait: Wait, ready: &mut Ready) {
    let _no_failure = match wait {
        Wait::Done => draw_edge(earlier, op, Wait::Done, false, ready),
        _ => link(earlier, op, wait, false, ready),
    };
}

#[inline(always)]
fn draw_edge(
    earlier: &Op,
    op: &Op,
    wait: Wait,
    shares_failure: bool,
    ready: &mut Ready,
) -> Option<Error> {
    let (state, is_probed) = (earlier.state(), op.probe().is_some());
    if is_probed {
        op.note_predecessor(earlier);
    }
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
    add_successor(&mut links, Edge { successor: op.clone(), wait, shares_failure, is_probed });
    stall::note_waiter(earlier, links);
    if op.is_the_hosts() {
        op.note_wait_for(earlier, wait);
    }
    match (wait, position) {
        (Wait::Foreign, _) => op.links.lock().rare().foreign_linked += 1,
        (Wait::Ended, Some(position)) => op.links.lock().rare().after.push(position),
        _ => {}
    }
    None
}

/// A long-lived event outlasts many who gave up on it, so they are swept out as the list grows.
#[inline(always)]
fn add_successor(links: &mut Links, edge: Edge) {
    #[cold]
    fn sweep(links: &mut Links) {
        links.successors.retain(|edge| !edge.successor.is_done());
        links.successors.reserve(links.successors.len());
    }
    if links.successors.len() == links.successors.capacity() && links.successors.spilled() {
        sweep(links);
    }
    links.successors.push(edge);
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
}

//! The list of operations that the current thread must move on.

use std::collections::VecDeque;

use super::Op;
use super::abort::spread_failure;
use super::finish::{finish_deferred, hand_over};
use super::wait::wake;
use crate::support::sync::{AcqRel, Relaxed};

/// A list rather than recursion, because one failure can finish a chain of any length.
#[derive(Default)]
#[must_use]
pub(super) struct Ready {
    /// Mostly there is just one.
    first: Option<(Op, Next)>,
    rest: Option<VecDeque<(Op, Next)>>,
}

pub(super) enum Next {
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
    pub fn push(&mut self, op: Op, next: Next) {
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

    /// Finishes an operation that is still blocked, without waiting for its predecessors.
    pub fn finish_early(&mut self, op: &Op) {
        // The extra blocker is never removed, so nothing else will hand it over.
        if op.blockers.fetch_update(AcqRel, Relaxed, |n| (n > 0).then_some(n + 1)).is_ok() {
            self.push(op.clone(), Next::Finish);
        }
    }

    pub fn one_more_ended(&mut self, op: Op) {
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

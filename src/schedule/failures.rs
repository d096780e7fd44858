//! Failures that nobody has awaited, kept for `synchronize` and logged (rule 5).

use super::op::Links;
use super::{Op, State};
use crate::support::aside::aside;
use crate::{Error, ErrorKind};

/// Later ones are only logged: the earliest are the ones that explain the rest.
const MOST_KEPT: usize = 1024;

#[derive(Default)]
pub(super) struct Failures {
    kept: Vec<Op>,
    pub is_abandoned: bool,
    /// The test that opened the device, which keeps the failures once the device is dropped.
    #[cfg(feature = "test-util")]
    pub witness: std::sync::Weak<super::Witness>,
}

impl Failures {
    /// Takes all those of one stream, or of the whole device.
    pub fn take(&mut self, stream: Option<u32>) -> Vec<Op> {
        let belongs = |op: &mut Op| stream.is_none() || op.home.get().map(|h| h.stream) == stream;
        self.kept.extract_if(.., belongs).collect()
    }

    /// Gives them all up, and keeps no more.
    pub fn abandon(&mut self) -> Vec<Op> {
        self.is_abandoned = true;
        self.leave_with_witness(&self.kept);
        self.take(None)
    }

    fn leave_with_witness(&self, _failures: &[Op]) {
        #[cfg(feature = "test-util")]
        self.witness.upgrade().iter().for_each(|witness| witness.note_orphans(_failures));
    }

    fn add(&mut self, op: &Op) {
        if self.kept.len() == self.kept.capacity() {
            self.kept.retain(|op| !op.state().has(State::OBSERVED));
        }
        if self.is_abandoned {
            self.leave_with_witness(std::slice::from_ref(op));
        } else if self.kept.len() < MOST_KEPT {
            self.kept.push(op.clone());
        }
    }
}

/// A cancellation is what somebody asked for, so it is no news.
fn news(links: &Links) -> Option<&Error> {
    links.error.as_ref().filter(|error| error.kind() != ErrorKind::Cancelled)
}

/// Keeps the failure of a detached operation with its device, unless its owner is waiting for it
/// this moment. Called under the links' lock.
pub(super) fn report(op: &Op, links: &Links) {
    let state = op.state();
    let is_awaited = links.owner.is_some() && !state.has(State::ABANDONED);
    if let (Some(_), Some(scheduler)) = (news(links), op.scheduler())
        && state.has(State::DETACHED)
        && !is_awaited
        && !op.set(State::REPORTED).has(State::REPORTED)
    {
        scheduler.failures.lock().add(op);
    }
}

/// Reports and logs the failure of an operation that is done and has lost its owner, unless it
/// was seen.
#[inline]
pub(super) fn report_if_unseen(op: &Op) {
    let state = op.state();
    if state.has(State::FAILED) && state.has(State::DETACHED) && !state.has(State::OBSERVED) {
        let links = op.links.lock();
        report(op, &links);
        let error = news(&links).cloned();
        drop(links);
        if let Some(error) = error {
            aside(|| tracing::error!(%error, "an offload failed and nobody awaited it"));
        }
    }
}

/// Reports the failure, and returns the flags that decide it. In that order, `synchronize`
/// cannot overtake the report.
pub(super) fn report_failure(op: &Op, links: &Links) -> u32 {
    report(op, links);
    let is_lost = links.error.as_ref().is_some_and(|error| error.kind() == ErrorKind::DeviceLost);
    State::DECIDED | State::FAILED | if is_lost { State::STRANDED } else { 0 }
}

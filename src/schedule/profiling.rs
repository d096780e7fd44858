//! What the scheduler tells an operation's probe.

use super::op::Home;
use super::{NewOp, Node, Operand, Scheduler, State, Step};
use crate::Result;
use crate::backend::{Access, WorkKind};
use crate::profile::{self, Kind, Launch, Moment, Probe, Probed};
use crate::support::sync::Relaxed;

impl NewOp {
    /// For an operation of Outboard's own, such as a mirror's move or a graph's node.
    #[cold]
    pub(super) fn probe_if_recording(&mut self) {
        if self.probe().is_none() && !matches!(self.step, Step::Wait) && profile::is_recording() {
            self.set_probe(Probe::new(None));
        }
    }
}

impl Step {
    fn kind(&self) -> Kind {
        match self {
            Self::Call(WorkKind::Task) => Kind::Task,
            Self::Call(WorkKind::Parallel) => Kind::Parallel,
            Self::Call(_) => Kind::Kernel,
            Self::Replay(_) => Kind::Replay,
            _ => Kind::Transfer,
        }
    }
}

impl Home {
    fn stream(&self) -> Option<u32> {
        Some(self.stream).filter(|stream| *stream != 0)
    }
}

impl Probed for Node {
    fn launch(&self, id: u64) -> Launch {
        let (home, plan) = (self.home.get().expect("it has been submitted"), &self.plan);
        Launch {
            id,
            name: plan.descriptor.name,
            label: plan.label.clone(),
            call_site: plan.call_site,
            device: home.scheduler.observers.name.clone(),
            stream: home.stream(),
            kind: plan.step.kind(),
            grid: plan.grid,
            bytes_in: 0,
            bytes_out: 0,
            is_admitted: self.state().has(State::ADMITTED),
        }
    }
}

impl Node {
    #[inline]
    pub fn probe(&self) -> Option<&Probe> {
        // A loom model has no probes, and would explore each load.
        let is_probed = !cfg!(test) && self.state.load(Relaxed) & State::PROBED != 0;
        if is_probed { self.probe.as_ref() } else { None }
    }

    /// # Safety
    /// The operation is being submitted.
    #[cold]
    pub(super) unsafe fn attach_probe(&self) {
        if let (Some(probe), Some(home)) = (self.probe(), self.home.get()) {
            // SAFETY: the caller's promise is the same.
            let bytes = unsafe { self.bytes_each_way(&home.scheduler) };
            let (observers, step) = (&home.scheduler.observers, &self.plan.step);
            let is_tentative = matches!(step, Step::Move(Some(_)));
            probe.attach(observers, home.stream(), step.kind(), bytes, is_tentative);
        }
    }

    /// # Safety
    /// That of `attach_probe`.
    unsafe fn bytes_each_way(&self, device: &Scheduler) -> [u64; 2] {
        let is_copied = match self.plan.step {
            Step::Call(_) => !device.shares_host_memory,
            Step::Copy | Step::Strided(_) | Step::Move(_) => true,
            Step::Wait | Step::Fill(_) | Step::Replay(_) => false,
        };
        let is_outside = |operand: &&Operand| {
            // SAFETY: the caller's promise is the same.
            let buffer = unsafe { operand.buffer() };
            is_copied && buffer.is_none_or(|(it, _)| !std::ptr::eq(&*it.scheduler, device))
        };
        [Access::Overwrite, Access::Read].map(|stays| {
            let crossing = self.plan.operands.iter().filter(is_outside);
            let crossing = crossing.filter(|operand| operand.access() != stays);
            crossing.map(|operand| operand.packed_bytes() as u64).sum()
        })
    }

    /// Nothing holds it back any more. No lock may be held.
    #[cold]
    pub(super) fn announce(&self) {
        let is_void = matches!(self.plan.step, Step::Move(_)) && self.plan.step.does_nothing();
        match self.probe() {
            Some(probe) if is_void => probe.discard(self),
            Some(probe) if !self.state().has(State::ABORTED) => probe.announce(self),
            _ => {}
        }
    }

    #[cold]
    pub(super) fn end_probe(&self, probe: &Probe, outcome: &Result<()>) -> Moment {
        let is_aborted = self.state().has(State::ABORTED);
        let abort = if is_aborted { self.links.lock().error.clone() } else { None };
        probe.end(self, abort.as_ref().or(outcome.as_ref().err()))
    }

    #[cold]
    pub(super) fn note_predecessor(&self, earlier: &Self) {
        if let (Some(probe), Some(earlier)) = (self.probe(), earlier.probe()) {
            probe.follow(earlier);
        }
    }
}

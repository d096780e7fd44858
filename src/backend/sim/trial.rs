//! One run of a test: the devices that it opens, and the fault that it is to meet.

use std::sync::Arc;

use super::machine::Machine;
use crate::ErrorKind;
use crate::error::Origin;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    Memory,
    /// A panic in a launch, or a failed transfer.
    Work,
    Loss,
}

impl Fault {
    pub(super) fn kind(self, is_launch: bool) -> ErrorKind {
        match self {
            Self::Memory => ErrorKind::OutOfMemory,
            Self::Work if is_launch => ErrorKind::Panicked,
            Self::Work => ErrorKind::Failed,
            Self::Loss => ErrorKind::DeviceLost,
        }
    }
}

/// Something that a device was asked to do, and that could fail.
#[derive(Clone)]
pub(crate) enum Request {
    Allocation(usize),
    Transfer(Origin),
    Launch(Origin),
}

impl Request {
    pub fn faults(&self) -> &'static [Fault] {
        match self {
            Self::Allocation(_) => &[Fault::Memory],
            Self::Transfer(_) => &[Fault::Work, Fault::Loss],
            Self::Launch(_) => &[Fault::Work, Fault::Memory, Fault::Loss],
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Trial {
    pub seed: u64,
    /// Whether its devices audit kernels, unless their specs say.
    pub checks: bool,
    /// With the number of the request that it hits.
    pub fault: Option<(usize, Fault)>,
    pub requests: Vec<Request>,
    pub machines: Vec<Arc<Machine>>,
}

impl Trial {
    /// Notes a request, and returns the fault that it meets.
    pub(super) fn meet(&mut self, request: Request) -> Option<Fault> {
        let hit = self.fault.filter(|(number, _)| *number == self.requests.len());
        self.requests.push(request);
        hit.map(|(_, fault)| fault)
    }
}

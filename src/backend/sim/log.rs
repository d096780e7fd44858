//! What a simulated device did, in order.

use std::fmt;
use std::panic::Location;
use std::time::Duration;

use crate::ErrorKind;
use crate::error::Origin;

/// What happened to an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// The device began it.
    Started,
    /// It stopped at a [`Gate`](crate::test::Gate).
    Held,
    /// Its function began to run.
    Running,
    /// It ran to its end.
    Finished,
    /// It failed, or was stopped, after its start.
    Failed(ErrorKind),
    /// It never started, because it was cancelled or its input was poisoned.
    Skipped,
}

/// One entry of [`Sim::steps`](crate::test::Sim::steps).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Step {
    /// Virtual time since the device was opened.
    pub time: Duration,
    /// Operations are numbered from 1, as they reach the device.
    pub operation: u64,
    /// What happened.
    pub stage: Stage,
    /// The function's name, or the transfer's.
    pub name: &'static str,
    /// What [`Offload::label`](crate::Offload::label) was given.
    pub label: Option<std::sync::Arc<str>>,
    /// Where the offload was created.
    pub call_site: &'static Location<'static>,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stage = match self.stage {
            Stage::Started => "started",
            Stage::Running => "running",
            Stage::Held => "held",
            Stage::Finished => "finished",
            Stage::Failed(ErrorKind::Cancelled) => "stopped",
            Stage::Failed(_) => "failed",
            Stage::Skipped => "skipped",
        };
        let origin =
            Origin { name: self.name, call_site: self.call_site, label: self.label.clone() };
        write!(f, "{:>12.3?}  {stage:<8}  #{} {origin}", self.time, self.operation)?;
        match self.stage {
            Stage::Failed(kind) if kind != ErrorKind::Cancelled => write!(f, ": {kind:?}"),
            _ => Ok(()),
        }
    }
}

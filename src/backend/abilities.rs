//! The abilities that bear on when and where commands run.

use std::alloc::Layout;
use std::time::Duration;

#[cfg(doc)]
use super::Backend;
use super::{Allocation, Command, Position, StreamOptions, WorkKind};
use crate::Result;
use crate::kernel::LaneWidth;
use crate::profile::VirtualClock;

/// The ability of a device that resolves waits between its own commands.
///
/// # Safety
/// A command does not touch its regions until every command in its `after` is done with theirs,
/// and every command in *their* `after`: one that is cancelled or fails still holds its position.
pub unsafe trait Queues {
    /// Takes, in place of [`Backend::submit`], a command whose dependencies have each finished
    /// or been enqueued here. It must run after the commands at the positions in `after`.
    ///
    /// Commands may be ended in any order. One whose dependency failed may run regardless: its
    /// results are poisoned before anybody can see them.
    fn enqueue(&self, command: Command, after: &[Position]) -> Position;
}

/// The ability to spare a task its sleep, for a device whose answers come from some way off.
pub trait Replies {
    /// The longest that a trivial command takes. A task that awaits one keeps polling for so long,
    /// between its executor's other tasks, before it sleeps; and only while that has been paying off.
    fn round_trip(&self) -> Duration;

    /// Ends the commands that are over, if that is quick. A task calls this while it polls. The
    /// backend must also end them by itself, because nobody need ever wait.
    fn collect(&self) {}
}

/// The ability to give a stream cores, an affinity or a priority.
pub trait Streams {
    /// Takes on a stream whose options are not the default, until the returned value is dropped.
    /// Its commands have its number and options in [`Command::stream`]. A setting that the device
    /// cannot honour is `Unsupported`.
    fn arrange(&self, number: u32, options: StreamOptions) -> Result<Box<dyn Send + Sync>>;
}

/// What only Outboard's own backends do. It may change in any release.
#[doc(hidden)]
pub trait BuiltIn {
    /// The lanes of a device that does no more with a command than give it to a `HostRun`, and
    /// fuses it. A graph's brief nodes then reach it together, as one call.
    fn host_lanes(&self) -> Option<LaneWidth> {
        None
    }

    /// Has each other process that runs this device's calls do `errand(argument)` before its next.
    fn tell_workers(&self, _errand: fn(u64), _argument: u64) {}

    /// Lets a device that runs no plain Rust refuse a call before it is submitted, so that it
    /// changes nothing (rule 5). It must not block.
    fn screen(&self, _kind: WorkKind, _grid: [usize; 3]) -> Result<()> {
        Ok(())
    }

    /// A block that lies in memory which `owner` keeps, if the device can use such.
    ///
    /// # Safety
    /// That of `native::adopt`.
    unsafe fn adopt(
        &self,
        _address: u64,
        _: Layout,
        _owner: Box<dyn Send + Sync>,
    ) -> Option<Result<Allocation>> {
        None
    }

    /// The device's time, if that is not the host's.
    fn virtual_clock(&self) -> Option<VirtualClock> {
        None
    }
}

impl BuiltIn for () {}

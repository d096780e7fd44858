//! What a device implements.
//!
//! A backend is handed [`Command`]s that are valid and ready to run. Ordering, poison,
//! cancellation and back-pressure are settled above it, once, for every backend.

mod abilities;
mod command;
mod completions;
mod counted;
#[cfg(feature = "cuda")]
mod cuda;
mod emu;
#[cfg(any(feature = "cuda", feature = "opencl", feature = "vortex"))]
pub(crate) mod gpu;
pub(crate) mod host;
mod info;
#[cfg(all(feature = "mpi", target_os = "linux"))]
pub(crate) mod mpi;
mod open;
#[cfg(feature = "opencl")]
mod opencl;
mod operation;
mod own_memory;
#[cfg(all(feature = "process", target_os = "linux"))]
mod process;
#[cfg(all(feature = "process", target_os = "linux"))]
pub(crate) mod remote;
#[cfg(feature = "test-util")]
pub(crate) mod sim;
mod spec;
mod stream_options;
mod strides;
#[cfg(all(feature = "vortex", target_os = "linux"))]
pub(crate) mod vortex;

/// For implementing the traits here that have `async` methods.
pub use async_trait::async_trait;

pub use abilities::{BuiltIn, Queues, Replies, Streams};
pub use command::{Access, Command, Place, Position, Region, Running, Work, WorkKind};
pub(crate) use completions::Completions;
pub use counted::{Controlled, Counted};
pub use host::HostRun;
pub use info::{DeviceInfo, Occupancy};
pub use open::open;
pub(crate) use open::{KINDS, list};
pub(crate) use operation::{Follower, Fusing, Operation, Queued, Slots, Store};
pub use own_memory::{Allocation, MappedMemory, OwnMemory, PinnedMemory};
pub use spec::Spec;
pub use stream_options::{Affinity, Cores, Priority, StreamOptions};
pub use strides::{Axis, Strides};
pub(crate) use strides::{Walk, simplified};

use crate::Result;
pub use crate::function::Cache;
#[doc(hidden)]
pub use crate::function::Kernel;

/// A device that Outboard can offload to. [`Device::from_backend`](crate::Device::from_backend)
/// puts the whole public API on top of one.
///
/// Only `info` and `submit` are required. Each further ability is a trait of its own, which the
/// backend hands out if it has it.
///
/// No method but `close` may wait for the device, and neither may `Drop` (rule 3). A backend is
/// dropped after its last command has ended, on whichever thread that happened.
///
/// ```
/// use outboard::backend::{Command, HostRun};
/// use outboard::{Backend, Device, DeviceInfo, kernel::LaneWidth};
///
/// struct ThreadEach;
///
/// impl Backend for ThreadEach {
///     fn info(&self) -> DeviceInfo {
///         DeviceInfo::new("thread-each", "a new thread for each command", 1 << 30)
///     }
///
///     fn submit(&self, command: Command) {
///         std::thread::spawn(|| command.start().map(|it| HostRun::run(it, LaneWidth::best())));
///     }
/// }
/// # futures::executor::block_on(async {
/// let device = Device::from_backend(Box::new(ThreadEach));
/// assert_eq!(device.zeros::<u8>(3).await?.read().await?, [0; 3]);
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// What the device is and can do.
    fn info(&self) -> DeviceInfo;

    /// Takes a command whose dependencies have all finished. The backend runs it, and ends it,
    /// on a thread of its own.
    fn submit(&self, command: Command);

    /// Somebody has begun to wait. A backend that holds commands back, to take them in batches,
    /// should stop doing so. It must also stop by itself, because nobody need ever wait.
    fn hurry(&self) {}

    /// Gives up the device's resources. No command is running, and none will follow.
    async fn close(&self) -> Result<()> {
        Ok(())
    }

    /// Whether it takes [`Work::Strided`], as [`HostRun`] does. If not, it gets a kernel instead.
    fn copies_strided(&self) -> bool {
        false
    }

    /// The device's own memory, or `None` if it works in the host's.
    fn own_memory(&self) -> Option<&dyn OwnMemory> {
        None
    }

    /// The device's in-order queues, if it can wait for its own commands without the host.
    fn queues(&self) -> Option<&dyn Queues> {
        None
    }

    /// The device's replies, if a trivial command takes it more than a few microseconds.
    fn replies(&self) -> Option<&dyn Replies> {
        None
    }

    /// The device's streams, if it honours any of the [`StreamOptions`].
    fn streams(&self) -> Option<&dyn Streams> {
        None
    }

    /// The device's performance counters. Without any, its finished work is counted for it.
    fn counted(&self) -> Option<&dyn Counted> {
        None
    }

    /// The device's control registers, if it has any.
    fn controlled(&self) -> Option<&dyn Controlled> {
        None
    }

    #[doc(hidden)]
    fn built_in(&self) -> &dyn BuiltIn {
        &()
    }
}

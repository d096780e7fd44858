//! The scheduler's side of a [`Command`], which only the built-in backends see.

use std::any::Any;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::Waker;

use smallvec::SmallVec;

use super::{Command, Region, StreamOptions, Strides, WorkKind};
use crate::function::{Body, Cache, Cancellation, Descriptor};
use crate::kernel::{Program, Slot};
use crate::profile::Probe;
use crate::{Error, Result};

/// A kernel that is to run with earlier ones. The masks have a bit for each of those.
pub(crate) struct Follower {
    pub command: Command,
    /// Those whose outputs it reads.
    pub reads: u32,
    /// Those whose outputs it reads or writes.
    pub reuses: u32,
    /// Whether an input that none of those writes is poisoned, so that it must not run.
    pub reads_poison: bool,
}

/// Whether a kernel is to share a launch with its neighbours in a queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fusing {
    Never,
    WithoutLoops,
    Gladly,
    /// Even if it must wait for that. The rest of its scope is still to come unless `is_whole`.
    Forced {
        is_whole: bool,
    },
}

pub(crate) type Slots = SmallVec<[Slot; 8]>;

/// What a device that looks ahead in its own queues asks about a command there.
#[cfg_attr(not(any(feature = "cuda", feature = "opencl", feature = "vortex")), allow(dead_code))]
pub(crate) trait Queued: Any {
    fn fusing(&self) -> Fusing {
        Fusing::Never
    }

    /// A kernel's. It can be asked before the start.
    fn program(&self) -> Option<&'static Program> {
        None
    }

    /// Whether each item may run straight after the same item of an earlier kernel.
    fn may_fuse_behind(&self, _earlier: &dyn Queued) -> bool {
        false
    }

    /// Whether an operation that it was enqueued behind is unfinished, and so may yet poison it.
    fn has_unfinished_predecessors(&self) -> bool {
        false
    }

    /// Whether it is the last of a graph's round, so that what follows may repeat what led to it.
    fn ends_round(&self) -> bool {
        false
    }
}

/// Copies a body's output to the one element at the address.
pub(crate) type Store = unsafe fn(&mut dyn Any, *mut u8);

/// The scheduler's side of a command.
pub(crate) trait Operation: Queued + Cancellation + Send {
    fn descriptor(&self) -> &'static Descriptor;
    fn label(&self) -> Option<&str>;
    fn probe(&self) -> Option<&Probe> {
        None
    }
    #[cfg(feature = "test-util")]
    fn origin(&self) -> crate::error::Origin;
    fn kind(&self) -> WorkKind;
    fn stream(&self) -> Option<(u32, &StreamOptions)>;
    fn grid(&self) -> [usize; 3];
    fn pattern(&self) -> &[u8];
    fn strides(&self) -> Option<&Strides>;

    /// How many regions the work has. If the result is stored, that region comes next.
    fn regions(&self) -> usize;
    fn stores(&self) -> bool;

    /// How the result is stored, for another process to do that.
    #[cfg_attr(not(all(feature = "process", target_os = "linux")), allow(dead_code))]
    fn store(&self) -> Option<Store> {
        None
    }

    /// Whether an input is poisoned by now. Unfinished predecessors may yet change that.
    ///
    /// # Safety
    /// As for `region`.
    #[allow(dead_code, reason = "only some builds have a device that asks")]
    unsafe fn reads_poison(&self) -> bool {
        false
    }

    fn cache(&self) -> Cache;
    fn may_be_fused(&self) -> bool;

    /// Takes the kernels that can run with this one, which has started. They may be ended in any
    /// order, but none of the chain before all have been taken.
    fn claim_followers(self: Arc<Self>) -> Vec<Follower>;

    /// In bytes, or an upper bound. It can be asked before the start.
    fn largest_region(&self) -> usize {
        usize::MAX
    }

    /// Whether its submitter has since moved on by a few operations.
    fn has_followers(&self) -> bool;

    /// Starts fetching the operation from its submitter's cache.
    fn prefetch(&self);

    /// Adds a slot for each region, unless one is out of the host's reach.
    ///
    /// # Safety
    /// As for `region`.
    unsafe fn add_slots(&self, slots: &mut Slots) -> bool;

    /// # Safety
    /// The operation has started and not ended, which keeps its buffers alive.
    unsafe fn region(&self, index: usize) -> Region<'_>;

    /// The body, which is the backend's alone from the start of the operation to its end.
    fn body(&self) -> Option<NonNull<dyn Body>>;

    /// Copies the body's result to `target`.
    ///
    /// # Safety
    /// As for `region`; the body is not borrowed; `target` is the stored region in host memory.
    unsafe fn store_output(&self, target: *mut u8);

    fn start(&self) -> Result<()>;
    fn wake_on_cancel(&self, _: Waker) {}
    fn report_progress(&self, fraction: f32);
    fn lose_device(&self, error: Error);
    fn end(self: Arc<Self>, outcome: Result<()>);
}

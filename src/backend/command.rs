//! One operation as a backend sees it: a [`Command`] that is started, and then ended.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use super::{Cores, Follower, Operation, StreamOptions, Strides};
use crate::function::{Cache, Code, Kernel};
use crate::profile::Probe;
use crate::{Error, ErrorKind, Result};

/// What a command does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WorkKind {
    /// An `#[offload]` task.
    Task,
    /// An `#[offload(parallel)]` function.
    Parallel,
    /// An `#[offload(kernel)]` function.
    Kernel,
    /// Code in a device's own language.
    Native,
    /// A copy from the first region to the second.
    Copy,
    /// A fill of the one region.
    Fill,
}

/// What a device with its own way of running things needs to know.
#[non_exhaustive]
pub enum Work<'a> {
    /// Rust code, which only [`HostRun`](super::HostRun) can run.
    Rust,
    /// A kernel. Its parameters that are not by value are the regions, in order. The trait is
    /// hidden, and may change in any release.
    Kernel(&'a mut dyn Kernel),
    /// Code in a device's own language, as the type that its backend defines for that.
    Native(&'a mut dyn Any),
    /// A copy from the first region to the second. They are of one size, and do not overlap.
    Copy,
    /// A copy of some bytes of the first region to some of the second, both in host memory. Only a
    /// backend that [`copies_strided`](super::Backend::copies_strided) gets this.
    Strided(&'a Strides),
    /// Repeats these bytes over the one region, which holds a whole number of them.
    Fill(&'a [u8]),
}

/// How a command uses a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only read.
    Read,
    /// Read and written.
    Update,
    /// Written whole and never read, so what it held need not be sent to the device.
    Overwrite,
}

/// Where a region starts.
#[derive(Clone, Copy, Debug)]
pub enum Place<'a> {
    /// In host memory, which stays valid and reserved until the command ends.
    Host(*mut u8),
    /// In a block from [`OwnMemory::allocate`](super::OwnMemory::allocate).
    Device {
        /// The block.
        allocation: &'a (dyn Any + Send + Sync),
        /// Bytes from its start.
        offset: usize,
    },
}

impl Place<'_> {
    /// Where the host's cores find it, if they can.
    #[inline]
    pub(crate) fn host_address(self) -> Option<*mut u8> {
        match self {
            Self::Host(address) => Some(address),
            #[cfg(feature = "test-util")]
            Self::Device { allocation, offset } => {
                super::sim::address(allocation).map(|start| start.wrapping_add(offset))
            }
            #[cfg(not(feature = "test-util"))]
            Self::Device { .. } => None,
        }
    }
}

/// Memory that a command uses, aligned for its elements.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Region<'a> {
    /// Where it starts.
    pub place: Place<'a>,
    /// Its size, perhaps zero.
    pub bytes: usize,
    /// The length that the function sees: its parameter's elements, or for `#[row]` those of a row.
    pub len: usize,
    /// How it is used.
    pub access: Access,
}

/// A command's place in a device's in-order queues. Only the backend gives it a meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// Which queue.
    pub queue: u32,
    /// The sequence number on it.
    pub number: u64,
}

/// An operation that a backend has been handed and has not started.
///
/// Dropping it fails the operation with `DeviceLost`, so nobody waits for ever (rule 6).
pub struct Command(Option<Arc<dyn Operation>>);

impl Command {
    pub(crate) fn new(operation: Arc<dyn Operation>) -> Self {
        Self(Some(operation))
    }

    #[inline]
    pub(crate) fn operation(&self) -> &(dyn Operation + 'static) {
        self.0.as_deref().expect("a command is consumed when it ends")
    }

    pub(crate) fn shared_operation(&self) -> Arc<dyn Operation> {
        self.0.clone().expect("a command is consumed when it ends")
    }

    /// Starts fetching the operation from its submitter's cache.
    #[inline]
    pub(crate) fn prefetch(&self) {
        self.operation().prefetch();
    }

    /// The function's name, or the transfer's.
    pub fn name(&self) -> &'static str {
        self.operation().descriptor().name
    }

    /// What [`Offload::label`](crate::Offload::label) was given.
    pub fn label(&self) -> Option<&str> {
        self.operation().label()
    }

    /// Where to say what the device did and when, if anybody is profiling this command.
    #[inline]
    pub fn probe(&self) -> Option<&Probe> {
        self.operation().probe()
    }

    /// What the command does.
    #[inline]
    pub fn kind(&self) -> WorkKind {
        self.operation().kind()
    }

    /// How many cores were reserved for the command's stream.
    #[inline]
    pub(crate) fn cores(&self) -> Option<usize> {
        if let Cores::Exclusive(cores) = self.stream()?.1.cores { Some(cores) } else { None }
    }

    /// The number and the options of the command's stream, if that has any options.
    #[inline]
    pub fn stream(&self) -> Option<(u32, &StreamOptions)> {
        self.operation().stream()
    }

    /// What the launch asks of the caches.
    #[inline]
    pub fn cache(&self) -> Cache {
        self.operation().cache()
    }

    /// Call this just before running the command. `None` means that it must not run, because
    /// it was cancelled or its input is poisoned, and that it has been ended.
    #[inline]
    pub fn start(self) -> Option<Running> {
        match self.operation().start() {
            Ok(()) => Some(Running(self)),
            Err(error) => {
                self.fail(error);
                None
            }
        }
    }

    /// Ends the command without running it.
    pub fn fail(self, error: Error) {
        self.end(Err(error));
    }

    /// Declares the device lost: this command, all pending ones and all later ones fail.
    /// Their memory is freed as the backend drops them, which it should do as soon as it can.
    pub fn lose_device(self, why: impl Into<String>) {
        let error = Error::new(ErrorKind::DeviceLost, why.into());
        self.operation().lose_device(error.clone());
        self.fail(error);
    }

    #[inline]
    fn end(mut self, outcome: Result<()>) {
        if let Some(operation) = self.0.take() {
            operation.end(outcome);
        }
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command").field("name", &self.name()).field("kind", &self.kind()).finish()
    }
}

impl Drop for Command {
    #[inline]
    fn drop(&mut self) {
        if let Some(operation) = self.0.take() {
            let message = "the device dropped the operation unfinished";
            operation.end(Err(Error::new(ErrorKind::DeviceLost, message)));
        }
    }
}

/// A started command. Its regions are the backend's to use until it is ended or dropped.
#[derive(Debug)]
pub struct Running(Command);

impl Running {
    /// The command's name, label and kind.
    pub fn command(&self) -> &Command {
        &self.0
    }

    #[inline]
    pub(crate) fn claim_followers(&mut self) -> Vec<Follower> {
        let operation = self.0.0.as_ref().filter(|operation| operation.may_be_fused());
        operation.cloned().map_or_else(Vec::new, Operation::claim_followers)
    }

    /// What to do.
    pub fn work(&mut self) -> Work<'_> {
        let operation = self.0.operation();
        // SAFETY: the body is this command's alone, and `&mut self` lends it once.
        match operation.body().map(|mut body| unsafe { body.as_mut() }.code()) {
            Some(Code::Kernel(kernel)) => Work::Kernel(kernel),
            Some(Code::Native(native)) => Work::Native(native),
            Some(_) => Work::Rust,
            None if self.0.kind() == WorkKind::Copy => {
                operation.strides().map_or(Work::Copy, Work::Strided)
            }
            None => Work::Fill(operation.pattern()),
        }
    }

    /// The width, height and depth of a launch. Any may be zero.
    pub fn grid(&self) -> [usize; 3] {
        self.0.operation().grid()
    }

    /// The memory that the work uses.
    pub fn regions(&self) -> impl ExactSizeIterator<Item = Region<'_>> {
        let operation = self.0.operation();
        // SAFETY: a `Running` is an operation that has started and not ended.
        (0..operation.regions()).map(|index| unsafe { operation.region(index) })
    }

    /// Where the result goes, if the launch has [`.store(..)`](crate::Offload::store).
    #[inline]
    pub fn stored_result(&self) -> Option<Region<'_>> {
        let operation = self.0.operation();
        // SAFETY: as in `regions`.
        operation.stores().then(|| unsafe { operation.region(operation.regions()) })
    }

    /// Whether nobody wants the result any more. Stop at the next chunk, and end the command
    /// with [`fail`](Self::fail); the error is then replaced by the reason for stopping.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.operation().is_cancelled()
    }

    /// Has `waker` woken when the command is cancelled, or now if it has been. It is woken by the
    /// thread that cancels, which may be just after the command has ended.
    pub fn wake_on_cancel(&self, waker: Waker) {
        self.0.operation().wake_on_cancel(waker);
    }

    /// Publishes how much is done, from 0 to 1.
    pub fn report_progress(&self, fraction: f32) {
        self.0.operation().report_progress(fraction);
    }

    /// Ends the command as done.
    ///
    /// # Safety
    /// The work has been carried out: every [`Access::Overwrite`] region is written, and a
    /// kernel's result is set or stored.
    #[inline]
    pub unsafe fn succeed(self) {
        self.0.end(Ok(()));
    }

    /// Ends the command as failed, which poisons what it was to write (rule 5).
    pub fn fail(self, error: Error) {
        self.0.fail(error);
    }

    /// Declares the device lost: this command, all pending ones and all later ones fail.
    pub fn lose_device(self, why: impl Into<String>) {
        self.0.lose_device(why);
    }
}

//! What a vendor's library must provide. Everything else about a GPU is written once, here.

use std::time::Duration;

use super::{Held, Stopwatch};
use crate::Result;
use crate::backend::{Controlled, Counted, DeviceInfo, WorkKind};
use crate::kernel::emit::{Dialect, Hardware, Survey};

/// An address in a device's memory.
pub(crate) struct At<'a, D: Driver> {
    pub memory: &'a D::Memory,
    pub offset: usize,
}

impl<'a, D: Driver> At<'a, D> {
    pub fn start(memory: &'a D::Memory) -> Self {
        Self { memory, offset: 0 }
    }

    pub fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

impl<D: Driver> Clone for At<'_, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<D: Driver> Copy for At<'_, D> {}

pub(crate) enum Parameter<'a, D: Driver> {
    Bytes(&'a [u8]),
    /// For an emitted kernel, which adds the offset itself if its dialect passes offsets.
    Buffer(At<'a, D>),
    /// For any other kernel: a pointer to this many bytes.
    #[cfg_attr(not(feature = "opencl"), allow(dead_code))]
    Pointer(At<'a, D>, usize),
}

impl<D: Driver> Clone for Parameter<'_, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<D: Driver> Copy for Parameter<'_, D> {}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Geometry {
    pub blocks: [usize; 3],
    pub threads: [usize; 3],
    /// What the kernel's own arrays do not account for.
    pub local_bytes: usize,
}

/// What is compiled, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Language {
    Emitted { fast_math: bool },
    CudaC,
    Ptx,
    OpenClC,
}

/// A connection to one device, which lasts as long as the process.
///
/// Any method may block, and none is called on an executor. An error is `DeviceLost` if the
/// device is of no more use.
///
/// # Safety
/// For each unsafe method: the addresses are valid for the sizes given, until the queue has got
/// past the work, and nothing else uses that memory in a conflicting way meanwhile (rule 2).
pub(crate) trait Driver: Send + Sync + Sized + 'static {
    /// The word in a spec.
    const KIND: &'static str;
    const DIALECT: Dialect;
    /// The most blocks of one launch along each axis.
    const MOST_BLOCKS: [usize; 3];
    const HAS_MAPPED_MAILBOXES: bool;
    /// Whether work is over by the time that the call which queues it returns.
    const IS_SYNCHRONOUS: bool = false;
    /// From this many items on, a kernel with loops is worth a variant with fewer checks.
    const MANY_LOOPING_ITEMS: usize = 1 << 12;
    /// Whether one queue may write some bytes of an allocation while another uses the rest.
    const SHARES_BUFFERS_AMONG_QUEUES: bool = false;

    /// Freed when dropped, which is only once no queue uses it.
    type Memory: Send + Sync;
    /// Host memory that the device reaches by itself. Dropping frees it, on any thread.
    type Pinned: Send + Sync;
    /// An in-order queue.
    type Queue: Send;
    /// A point in a queue.
    type Mark: Send + Sync;
    type Module: Send + Sync;
    type Function: Send + Sync;
    /// See [`Replays`]. It may be dropped while a queue is still running it.
    type Recording;

    /// The devices, in the order of their numbers. This leaves them untouched.
    fn devices() -> Result<Vec<DeviceInfo>>;
    fn connect(index: usize) -> Result<Self>;

    /// Lets this thread use the device.
    fn enter(&self) -> Result<()>;

    fn hardware(&self) -> Hardware;

    /// How long a thread should keep asking whether a mark is reached, before it dozes.
    fn patience(&self) -> Duration;

    /// At least `bytes`, aligned to 16 or more, and usable at once on any queue.
    fn allocate(&self, bytes: usize) -> Result<Self::Memory>;

    /// The largest alignment that a block can be given.
    fn largest_alignment(&self) -> usize;

    /// Where the memory starts, if the device has addresses.
    fn address(memory: &Self::Memory) -> Option<u64>;

    /// As `allocate`, for memory that holds `bytes` from `address` on. It may start earlier.
    fn allocate_at(&self, address: u64, bytes: usize) -> Result<Self::Memory>;

    /// Other code's memory, which dropping does not free. This must not block.
    ///
    /// # Safety
    /// That of `native::adopt`.
    unsafe fn adopt(&self, _address: u64, _bytes: usize) -> Option<Result<Self::Memory>> {
        None
    }

    /// With where its `bytes`, which are not zero, start.
    fn allocate_pinned(&self, bytes: usize) -> Result<(Self::Pinned, *mut u8)>;

    /// Returns to the system what is kept for later allocations.
    fn trim(&self);

    /// Memory for a kernel's short answers, and where the host finds them: at once if mailboxes are
    /// mapped, else after a [`queue_download`](Self::queue_download). That part is never freed.
    fn mailbox(&self, bytes: usize) -> Result<(Self::Memory, *mut u8)>;

    /// See [`BuiltIn::screen`](crate::backend::BuiltIn::screen).
    fn screen(&self, _: WorkKind, _grid: [usize; 3]) -> Result<()> {
        Ok(())
    }

    /// Says why the device cannot run such a kernel as the rules demand.
    fn admit(&self, survey: &Survey, fast_math: bool) -> Result<()>;

    /// All that a compiled binary depends on, apart from its source.
    fn toolchain(&self, language: Language) -> Result<String>;

    /// Also gives a binary for [`load`](Self::load), if there is one and it `will_be_kept`.
    fn compile(
        &self,
        source: &str,
        language: Language,
        will_be_kept: bool,
    ) -> Result<(Self::Module, Option<Vec<u8>>)>;

    /// # Safety
    /// `compile` gave this binary, with the same toolchain.
    unsafe fn load(&self, binary: &[u8], language: Language) -> Result<Self::Module>;

    /// The function keeps the module alive.
    fn function(&self, module: &Self::Module, name: &str) -> Result<Self::Function>;

    fn queue(&self) -> Result<Self::Queue>;

    /// Marks the end of the queue, and sees that the work before it starts.
    fn mark(&self, queue: &mut Self::Queue) -> Result<Self::Mark>;
    fn is_reached(&self, mark: &Self::Mark) -> Result<bool>;

    /// Sleeps until about when the mark is reached, or less. It has been awaited for `waited`.
    fn doze(&self, mark: &Self::Mark, waited: Duration);

    /// Holds later work on `queue` back until the mark is reached.
    fn follow(&self, queue: &mut Self::Queue, mark: &Self::Mark) -> Result<()>;

    /// Returns when the bytes have arrived, as does `download`. The queue is idle.
    unsafe fn upload(
        &self,
        queue: &mut Self::Queue,
        from: *const u8,
        to: At<Self>,
        bytes: usize,
    ) -> Result<()>;
    unsafe fn download(
        &self,
        queue: &mut Self::Queue,
        from: At<Self>,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()>;

    /// Puts a copy from pinned memory on the queue, as `queue_download` does one to it. A device
    /// that is the host's processor takes any memory for both.
    unsafe fn queue_upload(
        &self,
        queue: &mut Self::Queue,
        from: *const u8,
        to: At<Self>,
        bytes: usize,
    ) -> Result<()>;
    unsafe fn queue_download(
        &self,
        queue: &mut Self::Queue,
        from: At<Self>,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()>;

    unsafe fn copy(
        &self,
        queue: &mut Self::Queue,
        from: At<Self>,
        to: At<Self>,
        bytes: usize,
    ) -> Result<()>;

    /// The pattern has 1, 2 or 4 bytes, and the offset is a multiple of that.
    unsafe fn fill(
        &self,
        queue: &mut Self::Queue,
        to: At<Self>,
        bytes: usize,
        pattern: &[u8],
    ) -> Result<()>;

    /// The parameters are also those that the function takes, where the bytes of its
    /// [handle](Self::raw_address) do for a buffer. It need not start before the next mark.
    unsafe fn launch(
        &self,
        queue: &mut Self::Queue,
        function: &Self::Function,
        geometry: Geometry,
        parameters: &[Parameter<Self>],
    ) -> Result<()>;

    fn replays(&self) -> Option<&dyn Replays<Self>>;

    /// Whether a launch is better made later, in a run with others. Nothing about its parameters
    /// may then make it fail.
    fn may_hold(&self, _parameters: &[Parameter<Self>]) -> bool {
        self.replays().is_some()
    }

    fn counted(&self) -> Option<&dyn Counted> {
        None
    }

    fn controlled(&self) -> Option<&dyn Controlled> {
        None
    }

    /// For profiled work. Without one, a command counts as working from its start to its end.
    fn start_stopwatch(&self, _queue: &mut Self::Queue) -> Option<Box<dyn Stopwatch<Self>>> {
        None
    }

    /// Undoes whatever stopwatches needed that slows the queue.
    fn leave_timing(&self, _queue: &mut Self::Queue) {}

    /// The vendor's own handles: of a queue, and of an address with what must be added to it.
    fn raw_queue(queue: &mut Self::Queue) -> *mut std::ffi::c_void;
    fn raw_address(at: At<Self>) -> (u64, usize);
}

/// The ability of a driver to take a run of launches in one call.
pub(crate) trait Replays<D: Driver> {
    fn record(&self, launches: &[Held<D>]) -> Result<D::Recording>;

    /// Gives one launch another geometry and other parameters, in later replays only.
    fn amend(&self, recording: &mut D::Recording, at: usize, launch: &Held<D>) -> Result<()>;

    /// Unless the device is lost, a replay that fails has launched nothing.
    ///
    /// # Safety
    /// As for [`Driver::launch`], for each launch.
    unsafe fn replay(&self, queue: &mut D::Queue, recording: &D::Recording) -> Result<()>;
}

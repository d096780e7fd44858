//! The `unsafe` way in: CUDA C, PTX, OpenCL C and Vortex images that you already have, and vendor
//! libraries.
//!
//! Such work is an [`Offload`] like any other. It is ordered, cancelled and poisoned by what its
//! [`Arguments`] say that it reads and writes.
//!
//! ```no_run
//! use outboard::native::{Arguments, Kernel};
//! # futures::executor::block_on(async {
//! # let device = outboard::Device::open("cuda").await?;
//! let scale = Kernel::cuda(
//!     "scale",
//!     r#"extern "C" __global__ void scale(float by, float* x) {
//!         x[blockIdx.x * blockDim.x + threadIdx.x] *= by;
//!     }"#,
//! );
//! let mut x = device.upload(vec![1.0f32; 1024]).await?;
//! let arguments = Arguments::new().value(2.0f32).update(&mut x);
//! // SAFETY: the kernel takes these two, and its 4 × 256 threads stay within `x`.
//! unsafe { arguments.launch(&scale, [4], [256]) }.await?;
//! # outboard::Result::<()>::Ok(()) }).unwrap();
//! ```

use std::alloc::Layout;
use std::fmt;

use bytemuck::Pod;

use crate::argument::{Grid, Input, Output};
use crate::backend::gpu::native::{Action, NativeCall, Source};
pub use crate::backend::gpu::native::{Handles, RawBuffer};
use crate::backend::gpu::{Geometry, Language};
#[cfg(all(feature = "vortex", target_os = "linux"))]
pub use crate::backend::vortex::Vxbin;
use crate::backend::{Access, WorkKind};
use crate::buffer::Data;
use crate::function::{Descriptor, Extent};
use crate::offload::Call;
use crate::schedule::{Held, Memory};
use crate::{Buffer, Device, Error, ErrorKind, Offload, Result};

/// A kernel in a GPU's own language. Each device compiles it once, at its first launch.
#[derive(Clone, Debug)]
pub struct Kernel {
    source: Source,
    local_bytes: usize,
}

impl Kernel {
    /// The `extern "C" __global__` function `entry` of some CUDA C.
    pub fn cuda(entry: &str, source: &str) -> Self {
        Self::new(Language::CudaC, entry, source)
    }

    /// The `.entry` of that name in some PTX.
    pub fn ptx(entry: &str, source: &str) -> Self {
        Self::new(Language::Ptx, entry, source)
    }

    /// The `kernel` function `entry` of some OpenCL C.
    pub fn opencl(entry: &str, source: &str) -> Self {
        Self::new(Language::OpenClC, entry, source)
    }

    fn new(language: Language, entry: &str, source: &str) -> Self {
        Self {
            source: Source { language, text: source.into(), entry: entry.into() },
            local_bytes: 0,
        }
    }

    /// Gives each block this much local memory: CUDA's `extern __shared__` array, or an OpenCL
    /// kernel's last parameter, a `local` pointer.
    #[must_use]
    pub fn local_memory(self, bytes: usize) -> Self {
        Self { local_bytes: bytes, ..self }
    }
}

/// Makes a buffer of `len` elements in GPU memory that other code has allocated, without a copy.
///
/// `address` is a `CUdeviceptr` that is a multiple of 16, or a `cl_mem` whose host pointer is one
/// if it has any. `owner` is whatever keeps that memory. It is dropped on a library thread after
/// the buffer's last use, or at once on an error. The buffer does not count towards
/// [`Device::memory`]. Devices other than `cuda` and `opencl` are `Unsupported`.
///
/// # Safety
/// The memory is of this device's context (see [`Handles::queue`]), and holds `len` elements that no
/// work is still writing. It can be read and written up to the next multiple of four bytes. Until
/// `owner` is dropped it stays valid, and is used only through the buffer.
pub unsafe fn adopt<T: Pod + Send + Sync>(
    device: &Device,
    address: u64,
    len: usize,
    owner: impl Send + Sync + 'static,
) -> Result<Buffer<T>> {
    let scheduler = device.scheduler();
    scheduler.refusal().map_or(Ok(()), Err)?;
    let layout = Layout::array::<T>(len)
        .map_err(|_| Error::invalid(format!("no memory holds {len} such elements")))?;
    // SAFETY: the caller's promise is the same.
    let block = unsafe { scheduler.backend.built_in().adopt(address, layout, Box::new(owner)) };
    let block = block.ok_or_else(|| {
        Error::new(ErrorKind::Unsupported, format!("`{}` cannot adopt memory", device.info().spec))
    })??;
    let held = Held::new(scheduler, Memory::Device(block), layout.size(), None);
    Ok(Buffer::new(held, device.clone(), len))
}

/// What native code is given, in the order of its parameters.
#[must_use]
pub struct Arguments<'a> {
    call: Call<'a>,
    members: Vec<Member>,
}

/// One argument.
#[cfg_attr(
    not(feature = "vortex"),
    allow(dead_code, reason = "only Vortex takes them as a struct")
)]
enum Member {
    Value { bytes: Vec<u8>, align: usize },
    Pointer(Access),
}

impl Default for Arguments<'_> {
    #[track_caller]
    fn default() -> Self {
        static NATIVE: Descriptor = Descriptor::new("native", &[]);
        Self { call: Call::new(&NATIVE), members: Vec::new() }
    }
}

impl fmt::Debug for Arguments<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Arguments").field("len", &self.members.len()).finish_non_exhaustive()
    }
}

impl<'a> Arguments<'a> {
    /// None yet.
    #[track_caller]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a parameter by value.
    pub fn value(mut self, value: impl Pod) -> Self {
        let bytes = bytemuck::bytes_of(&value).to_vec();
        self.members.push(Member::Value { bytes, align: align_of_val(&value) });
        self
    }

    /// Adds a pointer to what is only read.
    pub fn read<T: Pod + Send + Sync>(self, input: impl Input<'a, Element = T>) -> Self {
        self.pointer(input.into_data(), Access::Read)
    }

    /// Adds a pointer to what is read and written.
    pub fn update<T: Pod + Send + Sync>(
        self,
        output: &'a mut (impl Output<Element = T> + ?Sized),
    ) -> Self {
        self.pointer(output.data_mut(), Access::Update)
    }

    /// Adds a pointer to what is written whole, and not read before that.
    pub fn overwrite<T: Pod + Send + Sync>(
        self,
        output: &'a mut (impl Output<Element = T> + ?Sized),
    ) -> Self {
        self.pointer(output.data_mut(), Access::Overwrite)
    }

    fn pointer<T: Pod + Send + Sync>(mut self, data: Data<'a, T>, access: Access) -> Self {
        // SAFETY: the callers that write took `data` from a `&mut`.
        unsafe { self.call.bind::<T, T>("a pointer", data, Extent::Whole, access) };
        self.members.push(Member::Pointer(access));
        self
    }

    /// Launches `blocks` blocks of `threads` threads, each of one to three extents.
    ///
    /// # Safety
    /// These are the kernel's parameters. It stays within them, uses each as it was added, and
    /// has no data race, whatever they hold: it may run on what a failing launch has left there.
    pub unsafe fn launch(
        self,
        kernel: &Kernel,
        blocks: impl Grid,
        threads: impl Grid,
    ) -> Offload<'a, ()> {
        let (blocks, threads) = (blocks.extents(), threads.extents());
        let geometry = Geometry { blocks, threads, local_bytes: kernel.local_bytes };
        let values = self.members.into_iter().map(|member| match member {
            Member::Value { bytes, .. } => Some(bytes),
            Member::Pointer(_) => None,
        });
        let action = Action::Launch(kernel.source.clone(), geometry, values.collect());
        // SAFETY: the caller vouches for the kernel, and a native call's result is `()`.
        unsafe { self.call.finish(WorkKind::Native, NativeCall::new(action)) }
    }

    /// Runs a Vortex image, whose `main` finds the address of one struct in `mscratch`. The
    /// arguments are its members, laid out as C does, and a pointer is a `uint64_t`.
    ///
    /// A memory fault is [`Crashed`](crate::ErrorKind::Crashed), and so is writing what was added
    /// by [`read`](Self::read), on a device that checks rights, or an exit code other than zero.
    /// After a fault the device runs nothing more, though its buffers can still be read.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch). Also, no warp disagrees on a plain branch or meets an
    /// instruction that the device lacks, since either aborts a simulator and its process.
    #[cfg(all(feature = "vortex", target_os = "linux"))]
    pub unsafe fn start(self, image: &Vxbin) -> Offload<'a, ()> {
        let mut start = crate::backend::vortex::Start::of(image);
        for member in self.members {
            match member {
                Member::Value { bytes, align } => start.add_value(&bytes, align),
                Member::Pointer(access) => start.add_pointer(access),
            }
        }
        let routine = std::sync::Arc::new(move |handles: &Handles| start.run(handles));
        // SAFETY: as in `launch`.
        unsafe { self.call.finish(WorkKind::Native, NativeCall::repeatable(routine)) }
    }

    /// Calls `enqueue` on one of the device's threads, to put a library's work on the queue that
    /// it is given. The offload is done when that work is.
    ///
    /// # Safety
    /// The buffers are used only as they were added, and only by work on that queue. No handle
    /// is used after `enqueue` has returned.
    pub unsafe fn call(
        self,
        enqueue: impl FnOnce(&Handles) -> Result<()> + Send + 'static,
    ) -> Offload<'a, ()> {
        // SAFETY: as in `launch`.
        unsafe {
            self.call.finish(WorkKind::Native, NativeCall::new(Action::Call(Box::new(enqueue))))
        }
    }
}

//! NVIDIA GPUs, through the driver's own interface and NVRTC.
//!
//! Every device is used in its primary context, so vendor libraries share its memory.

mod graph;
mod memory;
mod nvrtc;
mod reserved;
mod staging;
mod status;
mod stream;
mod timing;

use std::ffi::{CStr, CString, c_void};
use std::ptr;
use std::sync::Mutex;
use std::time::Duration;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};

use super::DeviceInfo;
use super::gpu::{At, Driver, Geometry, Language, Packed, Parameter, Replays, Stopwatch};
use crate::kernel::emit::{Dialect, Hardware, Survey};
use crate::{Error, ErrorKind, Result};
use memory::{Heap, Memory, Pinned};
use staging::Direction;
use status::{Shared, call, fetch};
use stream::{Mark, Stream};

/// CUDA 12.0 has every function that is called here. cudarc panics at a missing one.
const OLDEST_DRIVER: i32 = 12000;

/// The driver's own `synchronize` spins for ever. Sleeping costs a tenth of a millisecond.
const PATIENCE: Duration = Duration::from_millis(1);

/// Local memory beyond this must be asked for.
const PLAIN_LOCAL_BYTES: usize = 48 << 10;

pub(super) struct Cuda {
    context: Shared<sys::CUcontext>,
    /// The compute capability, as in `sm_90`.
    architecture: i32,
    driver_version: i32,
    heap: Heap,
}

/// Never unloaded: kernels last as long as the process.
pub(super) struct Module(Shared<sys::CUmodule>);

pub(super) struct Function {
    handle: Shared<sys::CUfunction>,
    /// The dynamic local memory that it is allowed so far.
    local_bytes: Mutex<usize>,
}

impl Function {
    fn allow_local(&self, bytes: usize) -> Result<()> {
        let mut allowed = super::gpu::lock(&self.local_bytes);
        if *allowed < bytes {
            let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function's module stays loaded.
            unsafe {
                call!(cuFuncSetAttribute(
                    self.handle.0,
                    limit,
                    bytes.try_into().unwrap_or(i32::MAX)
                ))
            }?;
            *allowed = bytes;
        }
        Ok(())
    }
}

fn start_driver() -> Result<i32> {
    let unavailable = |why: String| Error::new(ErrorKind::Unavailable, why);
    // SAFETY: loading NVIDIA's library is sound. Without it, cudarc's other calls would panic.
    if !unsafe { sys::is_culib_present() } {
        return Err(unavailable("NVIDIA's driver (libcuda) is not installed".into()));
    }
    // SAFETY: the library is there, and these calls take no handle.
    let version = unsafe { call!(cuInit(0)).and_then(|()| fetch!(cuDriverGetVersion())) }?;
    if version < OLDEST_DRIVER {
        return Err(unavailable(format!(
            "the driver's CUDA version, {version}, is below {OLDEST_DRIVER}"
        )));
    }
    Ok(version)
}

fn attribute(device: sys::CUdevice, attribute: Attribute) -> Result<usize> {
    // SAFETY: the driver has started, and checks the device's number.
    unsafe { fetch!(cuDeviceGetAttribute(attribute, device)) }.map(|value| value as usize)
}

fn describe(index: i32) -> Result<DeviceInfo> {
    let mut name = [0u8; 256];
    // SAFETY: the driver has started, and the name's last byte is left zero.
    let (device, memory) = unsafe {
        let device = fetch!(cuDeviceGet(index))?;
        call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
        (device, fetch!(cuDeviceTotalMem_v2(device))?)
    };
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
    let lanes = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_WARP_SIZE)?;
    let local =
        attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
    Ok(DeviceInfo {
        cores: attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        warps: attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?
            / lanes.max(1),
        lanes,
        clock_mhz: attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE)
            .ok()
            .map(|khz| (khz / 1000) as u32),
        local_memory: local.max(PLAIN_LOCAL_BYTES),
        runs_rust: false,
        ..DeviceInfo::new(format!("cuda:{index}"), name, memory)
    })
}

fn address(at: At<Cuda>) -> sys::CUdeviceptr {
    at.memory.address + at.offset as u64
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::invalid("a kernel's source or name has a NUL in it"))
}

impl Driver for Cuda {
    const KIND: &'static str = "cuda";
    const DIALECT: Dialect = Dialect::Cuda;
    const MOST_BLOCKS: [usize; 3] = [i32::MAX as usize, 65535, 65535];
    const HAS_MAPPED_MAILBOXES: bool = true;
    const SHARES_BUFFERS_AMONG_QUEUES: bool = true;

    type Memory = Memory;
    type Pinned = Pinned;
    type Queue = Stream;
    type Mark = Mark;
    type Module = Module;
    type Function = Function;
    type Recording = graph::Graph;

    fn devices() -> Result<Vec<DeviceInfo>> {
        start_driver()?;
        // SAFETY: the driver has started.
        (0..unsafe { fetch!(cuDeviceGetCount()) }?).map(describe).collect()
    }

    fn connect(index: usize) -> Result<Self> {
        let driver_version = start_driver()?;
        // SAFETY: the driver has started. The context is never released.
        let (device, context) = unsafe {
            let device = fetch!(cuDeviceGet(index as i32))?;
            let context = fetch!(cuDevicePrimaryCtxRetain(device))?;
            call!(cuCtxSetCurrent(context))?;
            (device, Shared(context))
        };
        let major = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let architecture = (10 * major + minor) as i32;
        Ok(Self { context, architecture, driver_version, heap: Heap::new(device, context)? })
    }

    fn enter(&self) -> Result<()> {
        // SAFETY: the context is retained for good.
        unsafe { call!(cuCtxSetCurrent(self.context.0)) }
    }

    fn hardware(&self) -> Hardware {
        Hardware::Gpu
    }

    fn patience(&self) -> Duration {
        PATIENCE
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        self.heap.allocate(bytes)
    }

    fn largest_alignment(&self) -> usize {
        usize::MAX
    }

    fn address(memory: &Memory) -> Option<u64> {
        Some(memory.address)
    }

    fn allocate_at(&self, address: u64, bytes: usize) -> Result<Memory> {
        self.heap.allocate_at(address, bytes)
    }

    unsafe fn adopt(&self, address: u64, bytes: usize) -> Option<Result<Memory>> {
        // As `allocate` promises.
        Some(match address {
            _ if bytes == 0 => Ok(Memory::adopted(address)),
            1.. if address.is_multiple_of(16) => Ok(Memory::adopted(address)),
            _ => Err(Error::invalid(format!("{address:#x} is null, or not a multiple of 16"))),
        })
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<(Pinned, *mut u8)> {
        self.heap.allocate_pinned(bytes)
    }

    fn trim(&self) {
        self.heap.trim();
    }

    fn mailbox(&self, bytes: usize) -> Result<(Memory, *mut u8)> {
        self.heap.mapped(bytes)
    }

    fn admit(&self, _: &Survey, _: bool) -> Result<()> {
        Ok(())
    }

    fn toolchain(&self, language: Language) -> Result<String> {
        let compiler = match language {
            Language::OpenClC => {
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    "is OpenCL C, which a `cuda` device does not run",
                ));
            }
            Language::Ptx => "PTX".to_owned(),
            _ => nvrtc::describe(self.architecture, language)?,
        };
        Ok(format!("CUDA {}, {compiler}", self.driver_version))
    }

    fn compile(
        &self,
        source: &str,
        language: Language,
        will_be_kept: bool,
    ) -> Result<(Module, Option<Vec<u8>>)> {
        let source = c_string(source)?;
        let is_ptx = language == Language::Ptx;
        let image = match is_ptx {
            true => source.into_bytes_with_nul(),
            false => nvrtc::compile(&source, self.architecture, language)?,
        };
        // SAFETY: the image is a cubin, or PTX that ends in a NUL.
        let module = unsafe { self.load(&image, language) }?;
        // The driver has its own cache for PTX.
        Ok((module, (will_be_kept && !is_ptx).then_some(image)))
    }

    unsafe fn load(&self, binary: &[u8], _: Language) -> Result<Module> {
        use sys::CUjit_option::{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
        let mut log = [0u8; 4096];
        let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len() - 1)];
        let image = binary.as_ptr().cast();
        // SAFETY: the caller vouches for the image, and the two options have their values.
        let loaded = unsafe {
            fetch!(cuModuleLoadDataEx(image, 2, options.as_mut_ptr(), values.as_mut_ptr()))
        };
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        let explained = |error: Error| {
            Error::new(error.kind(), format!("{}\n{log}", error.message()).trim().to_owned())
        };
        loaded.map(|module| Module(Shared(module))).map_err(explained)
    }

    fn function(&self, module: &Module, name: &str) -> Result<Function> {
        // SAFETY: the module stays loaded.
        let found = unsafe { fetch!(cuModuleGetFunction(module.0.0, c_string(name)?.as_ptr())) };
        let named = |error: Error| {
            Error::new(
                error.kind(),
                format!("looking for the kernel `{name}`, {}", error.message()),
            )
        };
        Ok(Function { handle: Shared(found.map_err(named)?), local_bytes: Mutex::new(0) })
    }

    fn queue(&self) -> Result<Stream> {
        let (counter, host) = self.heap.mapped(64)?;
        // SAFETY: mapped memory is given out once, in aligned pieces, and never freed.
        unsafe { Stream::new(counter.address, host) }
    }

    fn mark(&self, queue: &mut Stream) -> Result<Mark> {
        queue.mark()
    }

    fn is_reached(&self, mark: &Mark) -> Result<bool> {
        mark.is_reached()
    }

    /// Unlike a blocking event, this costs short launches nothing, and a new command ends it.
    fn doze(&self, _: &Mark, waited: Duration) {
        std::thread::park_timeout((waited / 64).min(Duration::from_millis(2)));
    }

    fn follow(&self, queue: &mut Stream, mark: &Mark) -> Result<()> {
        queue.follow(mark)
    }

    unsafe fn upload(
        &self,
        queue: &mut Stream,
        from: *const u8,
        to: At<Self>,
        bytes: usize,
    ) -> Result<()> {
        let stream = queue.raw();
        // SAFETY: the caller's promise is the same.
        unsafe {
            queue.staging.transfer(stream, Direction::Up, from.cast_mut(), address(to), bytes)
        }
    }

    unsafe fn download(
        &self,
        queue: &mut Stream,
        from: At<Self>,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        let stream = queue.raw();
        // SAFETY: the caller's promise is the same.
        unsafe { queue.staging.transfer(stream, Direction::Down, to, address(from), bytes) }
    }

    unsafe fn queue_upload(
        &self,
        queue: &mut Stream,
        from: *const u8,
        to: At<Self>,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { call!(cuMemcpyHtoDAsync_v2(address(to), from.cast(), bytes, queue.raw())) }
    }

    unsafe fn queue_download(
        &self,
        queue: &mut Stream,
        from: At<Self>,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { call!(cuMemcpyDtoHAsync_v2(to.cast(), address(from), bytes, queue.raw())) }
    }

    unsafe fn copy(
        &self,
        queue: &mut Stream,
        from: At<Self>,
        to: At<Self>,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { call!(cuMemcpyDtoDAsync_v2(address(to), address(from), bytes, queue.raw())) }
    }

    unsafe fn fill(
        &self,
        queue: &mut Stream,
        to: At<Self>,
        bytes: usize,
        pattern: &[u8],
    ) -> Result<()> {
        let (to, count, stream) = (address(to), bytes / pattern.len(), queue.raw());
        // SAFETY: the caller's promise is the same.
        unsafe {
            match *pattern {
                [a, b, c, d] => {
                    call!(cuMemsetD32Async(to, u32::from_le_bytes([a, b, c, d]), count, stream))
                }
                [a, b] => call!(cuMemsetD16Async(to, u16::from_le_bytes([a, b]), count, stream)),
                _ => call!(cuMemsetD8Async(to, pattern[0], count, stream)),
            }
        }
    }

    unsafe fn launch(
        &self,
        queue: &mut Stream,
        function: &Function,
        geometry: Geometry,
        parameters: &[Parameter<Self>],
    ) -> Result<()> {
        if geometry.local_bytes > 0 {
            function.allow_local(geometry.local_bytes)?;
        }
        graph::as_node(function, geometry, &Packed::of(parameters), |it| {
            let (x, y, z) = (it.gridDimX, it.gridDimY, it.gridDimZ);
            let (width, height, depth) = (it.blockDimX, it.blockDimY, it.blockDimZ);
            let (local, stream, given) = (it.sharedMemBytes, queue.raw(), it.kernelParams);
            let none = ptr::null_mut();
            // SAFETY: the caller's promise is the same.
            unsafe {
                call!(cuLaunchKernel(
                    it.func, x, y, z, width, height, depth, local, stream, given, none
                ))
            }
        })
    }

    fn replays(&self) -> Option<&dyn Replays<Self>> {
        Some(self)
    }

    fn start_stopwatch(&self, queue: &mut Stream) -> Option<Box<dyn Stopwatch<Self>>> {
        Some(Box::new(timing::Events::start(queue)?))
    }

    fn raw_queue(queue: &mut Stream) -> *mut c_void {
        queue.raw().cast()
    }

    fn raw_address(at: At<Self>) -> (u64, usize) {
        (address(at), 0)
    }
}

//! Any device with an OpenCL 1.2 driver.

mod device;
mod handles;
mod launch;
mod pinned;
mod queue;
mod tape;
mod timing;

use std::ffi::c_void;
use std::ptr::null;
use std::sync::Mutex;
use std::time::Duration;

use opencl3::command_queue as queues;
use opencl3::context::Context;
use opencl3::device::Device;
use opencl3::error_codes::{self as codes, ClError};
use opencl3::kernel::Kernel;
use opencl3::memory::{self, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE};
use opencl3::program::Program;
use opencl3::types::{CL_NON_BLOCKING, cl_mem_flags};

use super::DeviceInfo;
use super::gpu::{At, Driver, Geometry, Held, Language, Parameter, Replays, Stopwatch, lock};
use crate::kernel::emit::{Dialect, Hardware, Survey};
use crate::support::describe_bytes;
use crate::{Error, ErrorKind, Result};
use device::Abilities;
use handles::{Buffer, Event};
use pinned::Mapping;
use queue::Queue;

/// About what a blocking wait costs to wake from.
const PATIENCE: Duration = Duration::from_micros(50);

const WIDEST_PATTERN: usize = 16;

/// A driver may count the bytes of one fill in 32 bits.
const LARGEST_FILL: usize = 1 << 30;

pub(super) struct OpenCl {
    context: Context,
    device: Device,
    abilities: Abilities,
    largest_allocation: u64,
    /// Of every buffer, in bytes.
    alignment: usize,
    is_cpu: bool,
    has_tapes: bool,
    clock: timing::Clock,
    /// The device, its driver and their versions.
    identity: String,
}

fn failure(doing: &'static str) -> impl Fn(ClError) -> Error {
    move |error| {
        let kind = match error.0 {
            codes::CL_MEM_OBJECT_ALLOCATION_FAILURE | codes::CL_OUT_OF_HOST_MEMORY => {
                ErrorKind::OutOfMemory
            }
            codes::CL_OUT_OF_RESOURCES => ErrorKind::Unsupported,
            codes::CL_DEVICE_NOT_AVAILABLE
            | codes::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
            | codes::CL_INVALID_COMMAND_QUEUE
            | codes::CL_INVALID_CONTEXT => ErrorKind::DeviceLost,
            _ => ErrorKind::InvalidArgument,
        };
        Error::new(kind, format!("{doing} failed with {error}"))
    }
}

impl OpenCl {
    fn create_buffer(&self, flags: cl_mem_flags, bytes: usize) -> Result<Buffer> {
        let refused = |why| Error::new(ErrorKind::OutOfMemory, why);
        if bytes as u64 > self.largest_allocation {
            let most = describe_bytes(self.largest_allocation.into());
            return Err(refused(format!("one buffer holds at most {most}")));
        }
        // SAFETY: no host memory is given.
        let created =
            unsafe { memory::Buffer::create(&self.context, flags, bytes, std::ptr::null_mut()) };
        created.map(Buffer::new).map_err(|error| refused(format!("allocating failed with {error}")))
    }

    fn options(&self, language: Language) -> Result<&'static str> {
        match language {
            Language::Emitted { fast_math: true } => Ok("-w -cl-mad-enable"),
            Language::Emitted { .. } => Ok(self.abilities.exact_f32.unwrap_or("-w")),
            Language::OpenClC => Ok(""),
            Language::CudaC | Language::Ptx => Err(Error::new(
                ErrorKind::Unsupported,
                "is CUDA code, which an `opencl` device does not run",
            )),
        }
    }
}

impl Driver for OpenCl {
    const KIND: &'static str = "opencl";
    const DIALECT: Dialect = Dialect::OpenCl;
    /// The threads along each axis fit in 31 bits.
    const MOST_BLOCKS: [usize; 3] = [(1 << 21) - 1, 65535, 65535];
    const HAS_MAPPED_MAILBOXES: bool = false;

    type Memory = Buffer;
    type Pinned = Mapping;
    type Queue = Queue;
    type Mark = Event;
    type Module = Program;
    /// Arguments are set on the kernel itself, so one thread at a time launches it.
    type Function = Mutex<Kernel>;
    type Recording = Vec<Held<Self>>;

    fn devices() -> Result<Vec<DeviceInfo>> {
        device::all()?.iter().enumerate().map(|(index, it)| device::describe(index, it)).collect()
    }

    fn connect(index: usize) -> Result<Self> {
        let gone = || Error::new(ErrorKind::Unavailable, "the device has gone");
        let device = device::all()?.get(index).copied().ok_or_else(gone)?;
        let connect = || {
            Ok(Self {
                context: Context::from_device(&device)?,
                abilities: Abilities::of(&device)?,
                largest_allocation: device.max_mem_alloc_size()?,
                alignment: device.mem_base_addr_align()? as usize / 8,
                is_cpu: device::is_cpu(&device),
                has_tapes: tape::is_wanted(),
                clock: timing::Clock::default(),
                identity: [device.name()?, device.version()?, device.driver_version()?].join(", "),
                device,
            })
        };
        connect().map_err(failure("connecting"))
    }

    fn enter(&self) -> Result<()> {
        Ok(())
    }

    fn hardware(&self) -> Hardware {
        if self.is_cpu { Hardware::Cpu } else { Hardware::Gpu }
    }

    fn patience(&self) -> Duration {
        if self.is_cpu { Duration::ZERO } else { PATIENCE }
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        self.create_buffer(CL_MEM_READ_WRITE, bytes)
    }

    fn largest_alignment(&self) -> usize {
        self.alignment
    }

    fn address(_: &Buffer) -> Option<u64> {
        None
    }

    fn allocate_at(&self, _: u64, _: usize) -> Result<Buffer> {
        Err(Error::new(ErrorKind::Unsupported, "OpenCL's buffers have no addresses"))
    }

    unsafe fn adopt(&self, handle: u64, bytes: usize) -> Option<Result<Buffer>> {
        // SAFETY: the caller promises a live `cl_mem`.
        Some(unsafe { Buffer::adopt(handle as _, bytes, self.context.get()) })
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<(Mapping, *mut u8)> {
        let buffer = self.create_buffer(CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes)?;
        Mapping::new(buffer, bytes, self.queue()?)
    }

    fn trim(&self) {}

    fn mailbox(&self, bytes: usize) -> Result<(Buffer, *mut u8)> {
        Ok((self.allocate(bytes)?, vec![0; bytes].leak().as_mut_ptr()))
    }

    fn admit(&self, survey: &Survey, fast_math: bool) -> Result<()> {
        self.abilities.admit(survey, fast_math)
    }

    fn toolchain(&self, language: Language) -> Result<String> {
        Ok(format!("{}, {}", self.identity, self.options(language)?))
    }

    fn compile(
        &self,
        source: &str,
        language: Language,
        will_be_kept: bool,
    ) -> Result<(Program, Option<Vec<u8>>)> {
        // A length of zero would make the driver look for a NUL.
        let source = if source.is_empty() { "\n" } else { source };
        let mut program = Program::create_from_source(&self.context, source)
            .map_err(failure("reading the source"))?;
        if let Err(error) = program.build(&[self.device.id()], self.options(language)?) {
            let log = program.get_build_log(self.device.id()).unwrap_or_default();
            return Err(Error::invalid(format!("did not compile ({error}):\n{}", log.trim_end())));
        }
        // Asking for it can make the driver compile again.
        let binary = will_be_kept.then(|| program.get_binaries().ok()?.pop()).flatten();
        Ok((program, binary.filter(|binary| !binary.is_empty())))
    }

    unsafe fn load(&self, binary: &[u8], language: Language) -> Result<Program> {
        Program::create_and_build_from_binary(&self.context, &[binary], self.options(language)?)
            .map_err(failure("loading"))
    }

    fn function(&self, module: &Program, name: &str) -> Result<Mutex<Kernel>> {
        if name.contains('\0') {
            return Err(Error::invalid("a kernel's name has a NUL in it"));
        }
        let missing =
            |error| Error::invalid(format!("looking for the kernel `{name}` failed with {error}"));
        Kernel::create(module, name).map(Mutex::new).map_err(missing)
    }

    fn queue(&self) -> Result<Queue> {
        Queue::new(&self.context)
    }

    fn mark(&self, queue: &mut Queue) -> Result<Event> {
        queue.mark()
    }

    fn is_reached(&self, mark: &Event) -> Result<bool> {
        mark.is_complete()
    }

    /// A failure is then found by `is_reached`.
    fn doze(&self, mark: &Event, _: Duration) {
        let _ = mark.wait();
    }

    fn follow(&self, queue: &mut Queue, mark: &Event) -> Result<()> {
        queue.follow(mark)
    }

    unsafe fn upload(
        &self,
        queue: &mut Queue,
        from: *const u8,
        to: At<Self>,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise is the same, and the copy is awaited.
        unsafe { self.queue_upload(queue, from, to, bytes) }.and_then(|()| queue.wait())
    }

    unsafe fn download(
        &self,
        queue: &mut Queue,
        from: At<Self>,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise is the same, and the copy is awaited.
        unsafe { self.queue_download(queue, from, to, bytes) }.and_then(|()| queue.wait())
    }

    unsafe fn queue_upload(
        &self,
        queue: &mut Queue,
        from: *const u8,
        to: At<Self>,
        bytes: usize,
    ) -> Result<()> {
        let (raw, memory, from) = (queue.raw(), to.memory.raw(), from.cast());
        // SAFETY: the caller's promise is the same.
        queue.note("writing", unsafe {
            queues::enqueue_write_buffer(
                raw,
                memory,
                CL_NON_BLOCKING,
                to.offset,
                bytes,
                from,
                0,
                null(),
            )
        })
    }

    unsafe fn queue_download(
        &self,
        queue: &mut Queue,
        from: At<Self>,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        let (raw, memory, at) = (queue.raw(), from.memory.raw(), from.offset);
        // SAFETY: the caller's promise is the same.
        queue.note("reading", unsafe {
            queues::enqueue_read_buffer(
                raw,
                memory,
                CL_NON_BLOCKING,
                at,
                bytes,
                to.cast(),
                0,
                null(),
            )
        })
    }

    unsafe fn copy(
        &self,
        queue: &mut Queue,
        from: At<Self>,
        to: At<Self>,
        bytes: usize,
    ) -> Result<()> {
        let (raw, source, target) = (queue.raw(), from.memory.raw(), to.memory.raw());
        // SAFETY: the caller's promise is the same.
        queue.note("copying", unsafe {
            queues::enqueue_copy_buffer(
                raw,
                source,
                target,
                from.offset,
                to.offset,
                bytes,
                0,
                null(),
            )
        })
    }

    unsafe fn fill(
        &self,
        queue: &mut Queue,
        to: At<Self>,
        bytes: usize,
        pattern: &[u8],
    ) -> Result<()> {
        // Drivers store a pattern at a time, so it is repeated as far as the region allows.
        let size = 1 << (to.offset | bytes | WIDEST_PATTERN).trailing_zeros();
        let (raw, memory, wide) =
            (queue.raw(), to.memory.raw(), pattern.repeat(size / pattern.len()));
        (0..bytes).step_by(LARGEST_FILL).try_for_each(|done| {
            let (offset, part) = (to.offset + done, LARGEST_FILL.min(bytes - done));
            // SAFETY: the caller's promise is the same, and the driver copies the pattern.
            queue.note("filling", unsafe {
                queues::enqueue_fill_buffer(
                    raw,
                    memory,
                    wide.as_ptr().cast(),
                    size,
                    offset,
                    part,
                    0,
                    null(),
                )
            })
        })
    }

    unsafe fn launch(
        &self,
        queue: &mut Queue,
        function: &Mutex<Kernel>,
        geometry: Geometry,
        parameters: &[Parameter<Self>],
    ) -> Result<()> {
        // SAFETY: the caller's promise is the same, and the kernel is locked.
        unsafe { self.enqueue(queue, &lock(function), geometry, parameters) }
    }

    fn replays(&self) -> Option<&dyn Replays<Self>> {
        self.has_tapes.then_some(self)
    }

    /// A processor's driver runs a small launch sooner than the next is made ready. Its threads
    /// would go to sleep after each, and waking them costs more than the launch.
    fn may_hold(&self, parameters: &[Parameter<Self>]) -> bool {
        let is_backed = |parameter: &Parameter<Self>| match parameter {
            Parameter::Bytes(_) => true,
            Parameter::Buffer(at) | Parameter::Pointer(at, _) => at.memory.is_backed(),
        };
        self.has_tapes || (self.is_cpu && parameters.iter().all(is_backed))
    }

    fn start_stopwatch(&self, queue: &mut Queue) -> Option<Box<dyn Stopwatch<Self>>> {
        Some(Box::new(timing::Events::start(self, queue)?))
    }

    fn leave_timing(&self, queue: &mut Queue) {
        // The queue works either way.
        let _ = queue.set_timed(false);
    }

    fn raw_queue(queue: &mut Queue) -> *mut c_void {
        queue.lend()
    }

    fn raw_address(at: At<Self>) -> (u64, usize) {
        (at.memory.raw() as u64, at.offset)
    }
}

//! Vortex, the RISC-V GPGPU, over the user's own `libvortex.so`.
//!
//! The library has no queues: each call is over when it returns, on the thread of a lane.
//!
//! | File | Job |
//! |---|---|
//! | `library` | loading it, refusing other releases, and every call of it |
//! | `memory`, `machine` | blocks and copies; one launch at a time, and finding its faults |
//! | `compiler`, `elf`, `shifts`, `launch` | building an emitted kernel, and dealing its blocks to threads |
//! | `image` | a `.vxbin` |
//! | `capabilities`, `word`, `counters`, `registers` | what the device is, has done, and is set to |

mod capabilities;
mod compiler;
mod counters;
mod elf;
mod image;
mod launch;
mod library;
mod machine;
mod memory;
mod registers;
mod shifts;
mod word;

use std::alloc::Layout;
use std::ffi::c_void;
use std::slice;
use std::time::Duration;

pub(crate) use image::Start;
pub use image::Vxbin;

use super::gpu::{At, Driver, Geometry, Language, Parameter, Replays};
use super::host::HostBlock;
use super::{Controlled, Counted, DeviceInfo, WorkKind};
use crate::kernel::count_items;
use crate::kernel::emit::{Dialect, FOLD_SUFFIX, Hardware, Survey};
use crate::{Error, ErrorKind, Result};
use compiler::Module;
use launch::Function;
use machine::Shared;
use memory::PAGE;

/// Fills, and copies within the device, go through this much of the host's memory.
const STAGING_BYTES: usize = 1 << 20;

pub(crate) struct Vortex(&'static Shared);

pub(crate) struct Block {
    shared: &'static Shared,
    address: u64,
    /// The host's part of a mailbox.
    _host: Option<HostBlock>,
}

impl Drop for Block {
    fn drop(&mut self) {
        self.shared.free_later(self.address);
    }
}

fn address(at: At<Vortex>) -> u64 {
    at.memory.address + at.offset as u64
}

fn host_block(bytes: usize) -> Result<HostBlock> {
    let too_large = |_| Error::new(ErrorKind::OutOfMemory, "the host has no such memory");
    HostBlock::zeroed(Layout::from_size_align(bytes, PAGE as usize).map_err(too_large)?)
}

/// Whether the kernel has given up exact results.
fn is_fast(language: Language) -> Result<bool> {
    match language {
        Language::Emitted { fast_math } => Ok(fast_math),
        _ => Err(Error::new(ErrorKind::Unsupported, "Vortex runs neither CUDA nor OpenCL")),
    }
}

impl Driver for Vortex {
    const KIND: &'static str = "vortex";
    const DIALECT: Dialect = Dialect::Vortex;
    const MOST_BLOCKS: [usize; 3] = [usize::MAX; 3];
    const HAS_MAPPED_MAILBOXES: bool = false;
    const IS_SYNCHRONOUS: bool = true;
    const MANY_LOOPING_ITEMS: usize = 1 << 6;
    const SHARES_BUFFERS_AMONG_QUEUES: bool = true;

    type Memory = Block;
    type Pinned = HostBlock;
    type Queue = ();
    type Mark = ();
    type Module = Module;
    type Function = Function;
    type Recording = ();

    /// The library says nothing about a device that is not open.
    fn devices() -> Result<Vec<DeviceInfo>> {
        Ok(vec![Shared::get()?.capabilities.info()])
    }

    fn connect(_: usize) -> Result<Self> {
        let shared = Shared::get()?;
        // Looking takes a while, and only kernels need one.
        let _ = shared.compiler();
        Ok(Self(shared))
    }

    fn enter(&self) -> Result<()> {
        Ok(())
    }

    fn hardware(&self) -> Hardware {
        Hardware::Gpu
    }

    fn patience(&self) -> Duration {
        Duration::ZERO
    }

    fn allocate(&self, bytes: usize) -> Result<Block> {
        let address = self.0.with(|machine| machine.memory.allocate(bytes as u64))?;
        Ok(Block { shared: self.0, address, _host: None })
    }

    fn largest_alignment(&self) -> usize {
        1 << 30
    }

    fn address(memory: &Block) -> Option<u64> {
        Some(memory.address)
    }

    fn allocate_at(&self, address: u64, bytes: usize) -> Result<Block> {
        let (address, skipped) = (address - address % PAGE, address % PAGE);
        self.0.with(|machine| {
            machine.memory.reserve(address, skipped.saturating_add(bytes as u64))
        })?;
        Ok(Block { shared: self.0, address, _host: None })
    }

    /// The library copies from any memory alike.
    fn allocate_pinned(&self, bytes: usize) -> Result<(HostBlock, *mut u8)> {
        let block = host_block(bytes)?;
        let start = block.start();
        Ok((block, start))
    }

    fn trim(&self) {}

    fn mailbox(&self, bytes: usize) -> Result<(Block, *mut u8)> {
        let ((host, start), mut block) = (self.allocate_pinned(bytes)?, self.allocate(bytes)?);
        block._host = Some(host);
        Ok((block, start))
    }

    fn screen(&self, kind: WorkKind, grid: [usize; 3]) -> Result<()> {
        if kind == WorkKind::Kernel {
            launch::check_items(count_items(grid) as u64)?;
            self.0.capabilities.check_isa()?;
            self.0.compiler()?;
        }
        self.0.check_unfaulted()
    }

    fn admit(&self, _: &Survey, _: bool) -> Result<()> {
        self.0.capabilities.check_isa()
    }

    fn toolchain(&self, language: Language) -> Result<String> {
        let fast_math = is_fast(language)?;
        self.0.compiler()?.identity(fast_math)
    }

    fn compile(
        &self,
        source: &str,
        language: Language,
        _: bool,
    ) -> Result<(Module, Option<Vec<u8>>)> {
        let binary = self.0.compiler()?.compile(source, is_fast(language)?)?;
        Ok((Module::load(&binary)?, Some(binary)))
    }

    unsafe fn load(&self, binary: &[u8], _: Language) -> Result<Module> {
        Module::load(binary)
    }

    fn function(&self, module: &Module, name: &str) -> Result<Function> {
        let (address, report) = match name.ends_with(FOLD_SUFFIX) {
            true => (module.manifest.fold, module.manifest.fold_report),
            false => (module.manifest.main, module.manifest.main_report),
        };
        Ok(Function { module: module.clone(), address, report: report as usize })
    }

    fn queue(&self) -> Result<()> {
        Ok(())
    }

    fn mark(&self, (): &mut ()) -> Result<()> {
        Ok(())
    }

    fn is_reached(&self, (): &()) -> Result<bool> {
        Ok(true)
    }

    fn doze(&self, (): &(), _: Duration) {}

    fn follow(&self, (): &mut (), (): &()) -> Result<()> {
        Ok(())
    }

    unsafe fn upload(
        &self,
        (): &mut (),
        from: *const u8,
        to: At<Self>,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the bytes.
        let from = unsafe { slice::from_raw_parts(from, bytes) };
        self.0.with(|machine| machine.memory.write(address(to), from))
    }

    unsafe fn download(
        &self,
        (): &mut (),
        from: At<Self>,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the bytes, which are initialised before they are lent.
        let to = unsafe {
            to.write_bytes(0, bytes);
            slice::from_raw_parts_mut(to, bytes)
        };
        self.0.with(|machine| machine.memory.read(address(from), to))
    }

    unsafe fn queue_upload(
        &self,
        queue: &mut (),
        from: *const u8,
        to: At<Self>,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.upload(queue, from, to, bytes) }
    }

    unsafe fn queue_download(
        &self,
        queue: &mut (),
        from: At<Self>,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.download(queue, from, to, bytes) }
    }

    /// Not every library of the release has a copy of its own.
    unsafe fn copy(&self, (): &mut (), from: At<Self>, to: At<Self>, bytes: usize) -> Result<()> {
        let mut staging = vec![0; bytes.min(STAGING_BYTES)];
        (0..bytes).step_by(STAGING_BYTES).try_for_each(|done| {
            let part = &mut staging[..STAGING_BYTES.min(bytes - done)];
            self.0.with(|machine| {
                machine.memory.read(address(from.plus(done)), part)?;
                machine.memory.write(address(to.plus(done)), part)
            })
        })
    }

    unsafe fn fill(&self, (): &mut (), to: At<Self>, bytes: usize, pattern: &[u8]) -> Result<()> {
        let staging = pattern.repeat(bytes.min(STAGING_BYTES) / pattern.len());
        (0..bytes).step_by(STAGING_BYTES).try_for_each(|done| {
            let part = &staging[..STAGING_BYTES.min(bytes - done)];
            self.0.with(|machine| machine.memory.write(address(to.plus(done)), part))
        })
    }

    unsafe fn launch(
        &self,
        (): &mut (),
        function: &Function,
        geometry: Geometry,
        parameters: &[Parameter<Self>],
    ) -> Result<()> {
        launch::launch(self.0, function, geometry, parameters)
    }

    fn replays(&self) -> Option<&dyn Replays<Self>> {
        None
    }

    fn counted(&self) -> Option<&dyn Counted> {
        Some(self)
    }

    fn controlled(&self) -> Option<&dyn Controlled> {
        Some(self)
    }

    fn start_stopwatch(&self, (): &mut ()) -> Option<Box<dyn super::gpu::Stopwatch<Self>>> {
        Some(Box::new(counters::Lap::start()))
    }

    fn raw_queue((): &mut ()) -> *mut c_void {
        std::ptr::null_mut()
    }

    fn raw_address(at: At<Self>) -> (u64, usize) {
        (address(at), 0)
    }
}

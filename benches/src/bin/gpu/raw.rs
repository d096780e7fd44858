//! The peers: hand-written kernels, launched through each vendor's own bindings.

use std::ptr::{null, null_mut};
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow};
use cudarc::driver::{
    CudaContext, CudaFunction, CudaModule, CudaSlice, CudaStream, LaunchConfig, PushKernelArg,
};
use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, Device, get_all_devices};
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;

const SOURCE: &str =
    concat!(include_str!("../../../peers/c/formulas.h"), include_str!("by_hand.h"));

/// Whether `a * b + c` may be rounded once, as the vendors' compilers have it by default.
#[derive(Clone, Copy)]
pub enum Rounding {
    Exact,
    Contracted,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub blocks: [usize; 2],
    pub threads: [usize; 2],
}

pub type Exercise = Box<dyn FnMut() -> Result<()>>;

pub trait Raw: Sized {
    type Memory;
    type Function;

    fn open(index: usize) -> Result<Self>;
    fn is_gpu(&self) -> bool;
    fn function(&self, name: &str, rounding: Rounding) -> Result<Self::Function>;
    fn upload(&self, bytes: &[u8]) -> Result<Self::Memory>;
    fn read(&self, memory: &Self::Memory, into: &mut [u8]) -> Result<()>;
    fn copy(&self, from: &Self::Memory, to: &mut Self::Memory, bytes: usize) -> Result<()>;
    fn finish(&self) -> Result<()>;

    /// What sends `bytes` of pinned memory up and as many down at once: the most that the bus does.
    fn both_ways(&self, _bytes: usize) -> Result<Option<Exercise>> {
        Ok(None)
    }

    /// # Safety
    /// The function takes `size` and then these buffers, and stays within them in this shape.
    unsafe fn launch(
        &self,
        function: &Self::Function,
        shape: Shape,
        size: u32,
        buffers: &[Self::Memory],
    ) -> Result<()>;
}

pub struct Cuda {
    stream: Arc<CudaStream>,
    modules: [Arc<CudaModule>; 2],
}

impl Raw for Cuda {
    type Memory = CudaSlice<u8>;
    type Function = CudaFunction;

    fn open(index: usize) -> Result<Self> {
        let context = CudaContext::new(index)?;
        // SAFETY: there is one stream. With the tracking, each launch would also record events.
        unsafe { context.disable_event_tracking() };
        let (major, minor) = context.compute_capability()?;
        let load = |fmad| {
            let options = vec![
                format!("--gpu-architecture=compute_{major}{minor}"),
                "-default-device".into(),
            ];
            let options = CompileOptions { fmad: Some(fmad), options, ..CompileOptions::default() };
            // NVRTC has the mathematical functions built in, and no headers.
            let ptx = compile_ptx_with_opts(SOURCE.replace("#include <math.h>", ""), options)?;
            anyhow::Ok(context.load_module(ptx)?)
        };
        Ok(Self { stream: context.new_stream()?, modules: [load(false)?, load(true)?] })
    }

    fn is_gpu(&self) -> bool {
        true
    }

    fn function(&self, name: &str, rounding: Rounding) -> Result<CudaFunction> {
        Ok(self.modules[rounding as usize].load_function(name)?)
    }

    fn upload(&self, bytes: &[u8]) -> Result<CudaSlice<u8>> {
        Ok(self.stream.clone_htod(bytes)?)
    }

    fn read(&self, memory: &CudaSlice<u8>, into: &mut [u8]) -> Result<()> {
        self.stream.memcpy_dtoh(memory, into)?;
        self.finish()
    }

    fn copy(&self, from: &CudaSlice<u8>, to: &mut CudaSlice<u8>, _: usize) -> Result<()> {
        Ok(self.stream.memcpy_dtod(from, to)?)
    }

    fn finish(&self) -> Result<()> {
        Ok(self.stream.synchronize()?)
    }

    fn both_ways(&self, bytes: usize) -> Result<Option<Exercise>> {
        let (context, up) = (self.stream.context(), self.stream.clone());
        let down = context.new_stream()?;
        // SAFETY: only the device reads or writes it.
        let (from, mut to) =
            unsafe { (context.alloc_pinned::<u8>(bytes)?, context.alloc_pinned::<u8>(bytes)?) };
        let (mut there, back) = (up.alloc_zeros::<u8>(bytes)?, down.alloc_zeros::<u8>(bytes)?);
        Ok(Some(Box::new(move || {
            up.memcpy_htod(&from, &mut there)?;
            down.memcpy_dtoh(&back, &mut to)?;
            Ok(up.synchronize().and(down.synchronize())?)
        })))
    }

    unsafe fn launch(
        &self,
        function: &CudaFunction,
        shape: Shape,
        size: u32,
        buffers: &[CudaSlice<u8>],
    ) -> Result<()> {
        let [grid_dim, block_dim] =
            [shape.blocks, shape.threads].map(|[x, y]| (x as u32, y as u32, 1));
        let mut launch = self.stream.launch_builder(function);
        launch.arg(&size);
        for buffer in buffers {
            launch.arg(buffer);
        }
        // SAFETY: the caller's promise is the same.
        unsafe { launch.launch(LaunchConfig { grid_dim, block_dim, shared_mem_bytes: 0 }) }?;
        Ok(())
    }
}

pub struct OpenCl {
    context: Context,
    queue: CommandQueue,
    programs: [Program; 2],
    is_gpu: bool,
}

impl Raw for OpenCl {
    type Memory = Buffer<u8>;
    type Function = Kernel;

    /// Numbered as Outboard numbers them.
    fn open(index: usize) -> Result<Self> {
        let is_cpu =
            |device: &Device| device.dev_type().is_ok_and(|it| it & CL_DEVICE_TYPE_CPU != 0);
        let mut devices: Vec<_> =
            get_all_devices(CL_DEVICE_TYPE_ALL)?.into_iter().map(Device::new).collect();
        devices.sort_by_key(is_cpu);
        let device = devices.get(index).context("no such OpenCL device")?;
        let context = Context::from_device(device)?;
        let build = |pragma: &str, options| {
            Program::create_and_build_from_source(&context, &(pragma.to_owned() + SOURCE), options)
                .map_err(|log| anyhow!(log))
        };
        let programs = [
            build("#pragma OPENCL FP_CONTRACT OFF\n", "-cl-fp32-correctly-rounded-divide-sqrt")?,
            build("", "")?,
        ];
        Ok(Self {
            queue: CommandQueue::create_default(&context, 0)?,
            context,
            programs,
            is_gpu: !is_cpu(device),
        })
    }

    fn is_gpu(&self) -> bool {
        self.is_gpu
    }

    fn function(&self, name: &str, rounding: Rounding) -> Result<Kernel> {
        Ok(Kernel::create(&self.programs[rounding as usize], name)?)
    }

    fn upload(&self, bytes: &[u8]) -> Result<Self::Memory> {
        // SAFETY: the buffer is new and as large, and the write blocks.
        unsafe {
            let mut buffer =
                Buffer::create(&self.context, CL_MEM_READ_WRITE, bytes.len(), null_mut())?;
            self.queue.enqueue_write_buffer(&mut buffer, CL_BLOCKING, 0, bytes, &[])?;
            Ok(buffer)
        }
    }

    fn read(&self, memory: &Self::Memory, into: &mut [u8]) -> Result<()> {
        // SAFETY: the driver checks the size, and the read blocks.
        unsafe { self.queue.enqueue_read_buffer(memory, CL_BLOCKING, 0, into, &[]) }?;
        Ok(())
    }

    fn copy(&self, from: &Self::Memory, to: &mut Self::Memory, bytes: usize) -> Result<()> {
        // SAFETY: the driver checks the size.
        unsafe { self.queue.enqueue_copy_buffer(from, to, 0, 0, bytes, &[]) }?;
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        Ok(self.queue.finish()?)
    }

    unsafe fn launch(
        &self,
        kernel: &Kernel,
        shape: Shape,
        size: u32,
        buffers: &[Self::Memory],
    ) -> Result<()> {
        let all = [0, 1].map(|axis| shape.blocks[axis] * shape.threads[axis]);
        // SAFETY: the caller's promise is the same.
        unsafe {
            kernel.set_arg(0, &size)?;
            for (index, buffer) in (1..).zip(buffers) {
                kernel.set_arg(index, &buffer.get())?;
            }
            self.queue.enqueue_nd_range_kernel(
                kernel.get(),
                2,
                null(),
                all.as_ptr(),
                shape.threads.as_ptr(),
                &[],
            )?;
        }
        Ok(())
    }
}

//! Device memory from a pool, and host memory that kernels can write.

use std::sync::Mutex;

use cudarc::driver::sys::{self, CUmemPool_attribute};

use super::reserved::Reserved;
use super::status::{Shared, call, fetch};
use crate::backend::gpu::lock;
use crate::{ErrorKind, Result};

/// The share of a device's memory that the pool keeps when nothing uses it.
const KEPT_SHARE: usize = 8;

const MAPPED_SLAB: usize = 64 << 10;

/// A pool is used through a stream that does nothing else, so that an allocation never waits for
/// a kernel, and what is freed can be had again at once.
#[derive(Clone, Copy)]
struct Pool {
    handle: Shared<sys::CUmemoryPool>,
    stream: Shared<sys::CUstream>,
}

pub(super) struct Heap {
    device: sys::CUdevice,
    context: Shared<sys::CUcontext>,
    /// Some virtual GPUs have none.
    pool: Option<Pool>,
    /// What is left of the latest slab of mapped memory.
    slab: Mutex<(Shared<*mut u8>, usize)>,
}

pub(crate) struct Memory {
    pub address: sys::CUdeviceptr,
    /// `None` for mapped or adopted memory, which is not freed here.
    owner: Option<(Shared<sys::CUcontext>, Kind)>,
}

impl Memory {
    pub fn adopted(address: sys::CUdeviceptr) -> Self {
        Self { address, owner: None }
    }
}

enum Kind {
    Pooled(Pool),
    Plain,
    Reserved(Reserved),
}

/// Page-locked host memory.
pub(crate) struct Pinned {
    context: Shared<sys::CUcontext>,
    start: Shared<*mut std::ffi::c_void>,
}

/// # Safety
/// `at` is valid for writes.
pub(super) unsafe fn write_location(at: *mut sys::CUmemLocation, device: sys::CUdevice) {
    let location = [sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as i32, device];
    // SAFETY: a location is a type and a number in every version of CUDA, whatever they are called.
    unsafe { at.cast::<[i32; 2]>().write(location) }
}

impl Heap {
    pub fn new(device: sys::CUdevice, context: Shared<sys::CUcontext>) -> Result<Self> {
        let has_pools = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED;
        let pool = (super::attribute(device, has_pools)? != 0).then(|| Pool::new(device));
        Ok(Self {
            device,
            context,
            pool: pool.transpose()?,
            slab: Mutex::new((Shared(std::ptr::null_mut()), 0)),
        })
    }

    pub fn allocate(&self, bytes: usize) -> Result<Memory> {
        let address = match self.pool {
            Some(pool) => pool.allocate(bytes).or_else(|error| {
                if error.kind() != ErrorKind::OutOfMemory {
                    return Err(error);
                }
                self.trim();
                pool.allocate(bytes)
            }),
            // SAFETY: the context is current.
            None => unsafe { fetch!(cuMemAlloc_v2(bytes)) },
        };
        let kind = self.pool.map_or(Kind::Plain, Kind::Pooled);
        Ok(Memory { address: address?, owner: Some((self.context, kind)) })
    }

    pub fn allocate_at(&self, address: u64, bytes: usize) -> Result<Memory> {
        // What the pool keeps may be the memory that is needed.
        self.trim();
        let range = Reserved::new(self.device, address, bytes)?;
        Ok(Memory { address: range.start, owner: Some((self.context, Kind::Reserved(range))) })
    }

    pub fn allocate_pinned(&self, bytes: usize) -> Result<(Pinned, *mut u8)> {
        // SAFETY: the context is current.
        let start = unsafe { fetch!(cuMemHostAlloc(bytes, sys::CU_MEMHOSTALLOC_PORTABLE)) }?;
        Ok((Pinned { context: self.context, start: Shared(start) }, start.cast()))
    }

    /// A failure here shows again at the next call that matters.
    pub fn trim(&self) {
        if let Some(Pool { handle, stream }) = self.pool {
            // SAFETY: both handles last for good, and trimming takes only what is free.
            let _ = unsafe {
                call!(cuStreamSynchronize(stream.0))
                    .and_then(|()| call!(cuMemPoolTrimTo(handle.0, 0)))
            };
        }
    }

    /// A small piece of host memory, as the device and the host address it.
    pub fn mapped(&self, bytes: usize) -> Result<(Memory, *mut u8)> {
        let (start, left) = &mut *lock(&self.slab);
        // SAFETY: the context is current, and the piece lies within a slab that is never freed.
        unsafe {
            if *left < bytes {
                let size = MAPPED_SLAB.max(bytes);
                start.0 = fetch!(cuMemHostAlloc(size, sys::CU_MEMHOSTALLOC_DEVICEMAP))?.cast();
                *left = size;
            }
            *left -= bytes;
            let slab = fetch!(cuMemHostGetDevicePointer_v2(start.0.cast(), 0))?;
            Ok((Memory { address: slab + *left as u64, owner: None }, start.0.add(*left)))
        }
    }
}

impl Pool {
    fn new(device: sys::CUdevice) -> Result<Self> {
        let mut properties = std::mem::MaybeUninit::<sys::CUmemPoolProps>::zeroed();
        let properties = properties.as_mut_ptr();
        // SAFETY: zero is the default of every other property. The threshold is a `u64`.
        unsafe {
            (*properties).allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            write_location(&raw mut (*properties).location, device);
            let handle = fetch!(cuMemPoolCreate(properties))?;
            let mut kept = (fetch!(cuDeviceTotalMem_v2(device))? / KEPT_SHARE) as u64;
            let threshold = CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            call!(cuMemPoolSetAttribute(handle, threshold, (&raw mut kept).cast()))?;
            Ok(Self { handle: Shared(handle), stream: super::stream::create()? })
        }
    }

    fn allocate(self, bytes: usize) -> Result<sys::CUdeviceptr> {
        // SAFETY: both handles last for good. Once its stream has got there, any may use the memory.
        unsafe {
            let address = fetch!(cuMemAllocFromPoolAsync(bytes, self.handle.0, self.stream.0))?;
            call!(cuStreamSynchronize(self.stream.0)).map(|()| address)
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let Some((context, kind)) = self.owner.take() else { return };
        // SAFETY: the memory is ours, and no queue uses it. This fails only on a lost device.
        let _ = unsafe {
            call!(cuCtxSetCurrent(context.0)).and_then(|()| match kind {
                Kind::Pooled(pool) => call!(cuMemFreeAsync(self.address, pool.stream.0)),
                Kind::Plain => call!(cuMemFree_v2(self.address)),
                Kind::Reserved(_range) => Ok(()),
            })
        };
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: as for `Memory`.
        let _ = unsafe {
            call!(cuCtxSetCurrent(self.context.0)).and_then(|()| call!(cuMemFreeHost(self.start.0)))
        };
    }
}

//! Page-locked host memory. OpenCL has no call for it: a driver pins what backs a buffer made with
//! `CL_MEM_ALLOC_HOST_PTR`, and copies to and from its mapping without staging.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use opencl3::command_queue::{self as queues, CommandQueue};
use opencl3::error_codes::ClError;
use opencl3::event::Event;
use opencl3::memory::{Buffer, CL_MAP_READ, CL_MAP_WRITE, ClMem};
use opencl3::types::CL_BLOCKING;

use super::failure;
use crate::Result;

/// A buffer that stays mapped, and that no command ever names.
pub(crate) struct Mapping {
    buffer: Buffer<u8>,
    queue: CommandQueue,
    start: *mut c_void,
}

// SAFETY: the driver's handles may be used on any thread, and the address is only given back.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn new(buffer: Buffer<u8>, bytes: usize, queue: CommandQueue) -> Result<(Self, *mut u8)> {
        let (mut start, access) = (null_mut(), CL_MAP_READ | CL_MAP_WRITE);
        // SAFETY: the buffer has so many bytes, and nothing else uses it.
        let mapped = unsafe {
            let (queue, buffer) = (queue.get(), buffer.get());
            queues::enqueue_map_buffer(
                queue,
                buffer,
                CL_BLOCKING,
                access,
                0,
                bytes,
                &mut start,
                0,
                null(),
            )
        };
        mapped.map(Event::new).map_err(ClError).map_err(failure("mapping"))?;
        Ok((Self { buffer, queue, start }, start.cast()))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the buffer's one mapping, and nothing uses it any more.
        let unmapped =
            unsafe { self.queue.enqueue_unmap_mem_object(self.buffer.get(), self.start, &[]) };
        // This fails only on a lost device.
        let _ = unmapped.and_then(|event| event.wait());
    }
}

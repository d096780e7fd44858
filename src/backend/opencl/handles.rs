//! Counts on the driver's events and buffers.
//!
//! A release may fail on a device that is lost. The bindings' own types then panic, which would end
//! a lane's thread before it has failed its commands (rule 6).

use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use opencl3::error_codes::ClError;
use opencl3::event::{self, CL_COMPLETE};
use opencl3::memory::{self, ClMem};
use opencl3::types::{cl_context, cl_event, cl_mem};

use crate::{Error, ErrorKind, Result};

pub(crate) struct Event(ManuallyDrop<event::Event>);

/// In nanoseconds, on the device's clock.
pub(super) struct Times {
    pub queued: u64,
    pub start: u64,
    pub end: u64,
}

impl Event {
    /// Takes over the count that a command's event is made with.
    pub fn new(event: cl_event) -> Self {
        Self(ManuallyDrop::new(event::Event::new(event)))
    }

    pub fn raw(&self) -> cl_event {
        self.0.get()
    }

    pub fn try_clone(&self) -> Option<Self> {
        // SAFETY: the event is alive, and the clone releases this count.
        unsafe { event::retain_event(self.raw()) }.ok().map(|()| Self::new(self.raw()))
    }

    /// Only for a command that is complete, on a queue that has profiling enabled.
    pub(super) fn times(&self) -> Option<Times> {
        Some(Times {
            queued: self.0.profiling_command_queued().ok()?,
            start: self.0.profiling_command_start().ok()?,
            end: self.0.profiling_command_end().ok()?,
        })
    }

    /// Also flushes its queue. After a failure the command may still be under way.
    pub fn wait(&self) -> Result<()> {
        self.0.wait().map_err(lost)
    }

    pub fn is_complete(&self) -> Result<bool> {
        match self.0.command_execution_status().map_err(lost)?.0 {
            // Only a wait is sure to show the host what the command has written.
            CL_COMPLETE => self.wait().map(|()| true),
            status @ ..CL_COMPLETE => Err(lost(ClError(status))),
            _ => Ok(false),
        }
    }
}

fn lost(error: ClError) -> Error {
    Error::new(ErrorKind::DeviceLost, format!("the device's work failed with {error}"))
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this is the count that it was made with.
        let _ = unsafe { event::release_event(self.raw()) };
    }
}

/// The driver keeps the memory until the commands that name it are over.
pub(crate) struct Buffer {
    buffer: ManuallyDrop<memory::Buffer<u8>>,
    is_backed: AtomicBool,
}

impl Buffer {
    pub fn new(buffer: memory::Buffer<u8>) -> Self {
        Self { buffer: ManuallyDrop::new(buffer), is_backed: false.into() }
    }

    /// Takes a count on other code's buffer, which must have `bytes` in `context`.
    ///
    /// # Safety
    /// The handle is live.
    pub unsafe fn adopt(handle: cl_mem, bytes: usize, context: cl_context) -> Result<Self> {
        let failure = super::failure("adopting the `cl_mem`");
        // SAFETY: the handle is live, and the value releases this count.
        unsafe { memory::retain_mem_object(handle) }.map_err(|status| failure(ClError(status)))?;
        let adopted = Self::new(memory::Buffer::new(handle));
        if adopted.buffer.context().map_err(&failure)? != context {
            return Err(Error::invalid("the `cl_mem` is not of the context of `Handles::queue`"));
        }
        // A driver may use that memory in place, and kernels load 16 aligned bytes at a time.
        if adopted.buffer.host_ptr().map_err(&failure)? % 16 != 0 {
            return Err(Error::invalid("the `cl_mem`'s host pointer is not a multiple of 16"));
        }
        match adopted.buffer.size().map_err(&failure)? {
            size if size < bytes => {
                Err(Error::invalid(format!("cannot adopt {bytes} bytes of a `cl_mem` of {size}")))
            }
            _ => Ok(adopted),
        }
    }

    /// Whether a launch has used it. A driver may allocate no sooner, and may then run out.
    pub fn is_backed(&self) -> bool {
        self.is_backed.load(Relaxed)
    }

    pub fn note_launch(&self) {
        self.is_backed.store(true, Relaxed);
    }

    pub fn raw(&self) -> cl_mem {
        self.buffer.get()
    }

    pub fn part(&self, offset: usize, bytes: usize) -> Result<Self, ClError> {
        // SAFETY: the driver checks the range.
        unsafe { self.buffer.create_sub_buffer(memory::CL_MEM_READ_WRITE, offset, bytes) }
            .map(Self::new)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: this is the count that it was made with.
        let _ = unsafe { memory::release_mem_object(self.raw()) };
    }
}

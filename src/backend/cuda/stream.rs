//! Streams, and the marks in them.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUresult};

use super::batch::Batch;
use super::staging::Staging;
use super::status::{Shared, call, check, fetch};
use crate::{Error, ErrorKind, Result};

/// Reading a counter is far quicker than asking the driver, but only the driver knows of a fault.
/// It is asked about a mark that has taken this long.
const OVERDUE: Duration = Duration::from_micros(40);

/// Streams are reused and never destroyed.
pub(crate) struct Stream {
    counter: Counter,
    marks: u32,
    pub(super) batch: Batch,
    pub(super) staging: Staging,
}

/// A word of the host's memory, in which a stream writes the number of each mark that it reaches.
#[derive(Clone, Copy)]
pub(crate) struct Counter {
    stream: Shared<sys::CUstream>,
    on_device: sys::CUdeviceptr,
    on_host: &'static AtomicU32,
}

pub(crate) enum Mark {
    Counted {
        counter: Counter,
        number: u32,
        made: Instant,
    },
    /// Where the device cannot write counters.
    Event(Shared<sys::CUevent>),
}

pub(super) fn create() -> Result<Shared<sys::CUstream>> {
    let apart_from_the_default = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
    // SAFETY: the context is current.
    unsafe { fetch!(cuStreamCreate(apart_from_the_default)) }.map(Shared)
}

pub(super) fn create_event() -> Result<Shared<sys::CUevent>> {
    // SAFETY: the context is current.
    unsafe { fetch!(cuEventCreate(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32)) }.map(Shared)
}

impl Stream {
    /// # Safety
    /// The two addresses are of one aligned word, which is never freed or shared.
    pub(super) unsafe fn new(on_device: sys::CUdeviceptr, on_host: *mut u8) -> Result<Self> {
        // SAFETY: the caller's promise is the same.
        let on_host = unsafe { AtomicU32::from_ptr(on_host.cast()) };
        on_host.store(0, Ordering::Relaxed);
        let counter = Counter { stream: create()?, on_device, on_host };
        Ok(Self { counter, marks: 0, batch: Batch::default(), staging: Staging::default() })
    }

    /// The handle, with every launch so far on it. A launch that was held has been reported as
    /// made, so its failure can only be told as the loss of the device.
    pub(super) fn raw(&mut self) -> Result<sys::CUstream> {
        // SAFETY: only `Driver::launch` fills the batch.
        let sent = unsafe { self.batch.send(self.counter.stream.0) };
        sent.map_err(|error| Error::new(ErrorKind::DeviceLost, error.message().to_owned()))?;
        Ok(self.counter.stream.0)
    }

    pub(super) fn mark(&mut self) -> Result<Mark> {
        self.marks = self.marks.wrapping_add(1);
        let (stream, counter, number) = (self.raw()?, self.counter, self.marks);
        // SAFETY: the stream and its counter last for good. The write follows a fence for all
        // that came before it.
        unsafe {
            if call!(cuStreamWriteValue32_v2(stream, counter.on_device, number, 0)).is_ok() {
                return Ok(Mark::Counted { counter, number, made: Instant::now() });
            }
            let event = create_event()?;
            let mark = Mark::Event(event);
            call!(cuEventRecord(event.0, stream)).map(|()| mark)
        }
    }

    /// The driver cannot see that a counter orders two streams. That is safe because the write
    /// has always been submitted before the wait, so no hardware queue has them the wrong way round.
    pub(super) fn follow(&mut self, mark: &Mark) -> Result<()> {
        let at_least = sys::CUstreamWaitValue_flags::CU_STREAM_WAIT_VALUE_GEQ as u32;
        // SAFETY: counters last for good, and an event may be destroyed while it is waited for.
        unsafe {
            match *mark {
                Mark::Counted { counter, number, .. } => {
                    call!(cuStreamWaitValue32_v2(self.raw()?, counter.on_device, number, at_least))
                }
                Mark::Event(event) => call!(cuStreamWaitEvent(self.raw()?, event.0, 0)),
            }
        }
    }
}

impl Mark {
    pub(super) fn is_reached(&self) -> Result<bool> {
        let status = match *self {
            Self::Counted { counter, number, made } => {
                let ahead = counter.on_host.load(Ordering::Acquire).wrapping_sub(number);
                if ahead.cast_signed() >= 0 || made.elapsed() < OVERDUE {
                    return Ok(ahead.cast_signed() >= 0);
                }
                // SAFETY: the stream lasts for good.
                unsafe { sys::cuStreamQuery(counter.stream.0) }
            }
            // SAFETY: the event is this mark's own.
            Self::Event(event) => unsafe { sys::cuEventQuery(event.0) },
        };
        match status {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => check("the device's work", status).map(|()| true),
        }
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        if let Self::Event(event) = self {
            // SAFETY: the event is this mark's own. This fails only on a lost device.
            let _ = unsafe { call!(cuEventDestroy_v2(event.0)) };
        }
    }
}

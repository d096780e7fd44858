//! Streams, and the marks in them.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUresult};

use super::batch::Batch;
use super::memory::Memory;
use super::staging::Staging;
use super::status::{Shared, call, check, fetch};
use crate::backend::gpu::lock;
use crate::{Error, ErrorKind, Result};

/// Reading a counter is far quicker than asking the driver, but only the driver knows of a fault.
/// It is asked about a mark that has taken this long.
const OVERDUE: Duration = Duration::from_micros(40);

type SpareEvents = Arc<Mutex<Vec<Shared<sys::CUevent>>>>;

/// Streams are reused and never destroyed, and so are their events.
pub(crate) struct Stream {
    handle: Shared<sys::CUstream>,
    events: SpareEvents,
    /// Where the device writes the number of each mark that it reaches, for it and for the host.
    counter: (Memory, &'static AtomicU32),
    marks: u32,
    pub(super) batch: Batch,
    pub(super) staging: Staging,
}

pub(crate) struct Mark {
    event: Shared<sys::CUevent>,
    home: SpareEvents,
    /// `None` if the device cannot write counters.
    counted: Option<(&'static AtomicU32, u32)>,
    made: Instant,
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
    /// `host` is where the host finds `counter`: an aligned word that is never freed or shared.
    pub(super) unsafe fn new(counter: Memory, host: *mut u8) -> Result<Self> {
        // SAFETY: the caller's promise is the same.
        let seen = unsafe { AtomicU32::from_ptr(host.cast()) };
        seen.store(0, Ordering::Relaxed);
        let (events, batch, staging) = Default::default();
        Ok(Self { handle: create()?, events, counter: (counter, seen), marks: 0, batch, staging })
    }

    /// The handle, with every launch so far on it. A launch that was held has been reported as
    /// made, so its failure can only be told as the loss of the device.
    pub(super) fn raw(&mut self) -> Result<sys::CUstream> {
        // SAFETY: only `Driver::launch` fills the batch.
        let sent = unsafe { self.batch.send(self.handle.0) };
        sent.map_err(|error| Error::new(ErrorKind::DeviceLost, error.message().to_owned()))?;
        Ok(self.handle.0)
    }

    pub(super) fn mark(&mut self) -> Result<Mark> {
        let (stream, spare) = (self.raw()?, lock(&self.events).pop());
        let event = spare.map_or_else(create_event, Ok)?;
        self.marks = self.marks.wrapping_add(1);
        let mut mark =
            Mark { event, home: self.events.clone(), counted: None, made: Instant::now() };
        // SAFETY: the handles and the counter last for good. The write follows a fence for all
        // that came before. Recording an event again leaves earlier waits as they were.
        unsafe {
            let written =
                sys::cuStreamWriteValue32_v2(stream, self.counter.0.address, self.marks, 0);
            mark.counted =
                (written == CUresult::CUDA_SUCCESS).then_some((self.counter.1, self.marks));
            call!(cuEventRecord(event.0, stream)).map(|()| mark)
        }
    }

    pub(super) fn follow(&mut self, mark: &Mark) -> Result<()> {
        // SAFETY: the handles last for good.
        unsafe { call!(cuStreamWaitEvent(self.raw()?, mark.event.0, 0)) }
    }
}

impl Mark {
    pub(super) fn is_reached(&self) -> Result<bool> {
        if let Some((counter, number)) = self.counted {
            let is_reached =
                counter.load(Ordering::Acquire).wrapping_sub(number).cast_signed() >= 0;
            if is_reached || self.made.elapsed() < OVERDUE {
                return Ok(is_reached);
            }
        }
        // SAFETY: the handle lasts for good.
        match unsafe { sys::cuEventQuery(self.event.0) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => check("the device's work", status).map(|()| true),
        }
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        lock(&self.home).push(self.event);
    }
}

//! Streams, their events, and their copies to and from the host.
//!
//! The device can only reach pinned memory, and pinning is far slower than copying. So a transfer
//! goes in pieces through a stream's own pinned slots, and the host copies one while the device
//! moves another.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{self, CUresult};

use super::status::{Shared, call, check, fetch};
use crate::Result;
use crate::backend::gpu::lock;
use crate::backend::host::copy_part;

const SLOTS: usize = 3;
const SLOT_BYTES: usize = 1 << 20;

type SpareEvents = Arc<Mutex<Vec<Shared<sys::CUevent>>>>;

/// Streams are reused and never destroyed, and so are their events and slots.
pub(crate) struct Stream {
    handle: Shared<sys::CUstream>,
    events: SpareEvents,
    slots: Option<Shared<*mut u8>>,
}

pub(crate) struct Event {
    handle: Shared<sys::CUevent>,
    home: SpareEvents,
}

pub(super) fn create() -> Result<Shared<sys::CUstream>> {
    // SAFETY: the context is current.
    unsafe { fetch!(cuStreamCreate(sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32)) }
        .map(Shared)
}

fn piece(number: usize, bytes: usize) -> Range<usize> {
    number * SLOT_BYTES..bytes.min((number + 1) * SLOT_BYTES)
}

impl Stream {
    pub fn new() -> Result<Self> {
        Ok(Self { handle: create()?, events: SpareEvents::default(), slots: None })
    }

    pub fn raw(&self) -> sys::CUstream {
        self.handle.0
    }

    pub fn mark(&self) -> Result<Event> {
        let spare = lock(&self.events).pop();
        let untimed = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: the handles last for good. Recording an event again leaves earlier waits as
        // they were.
        unsafe {
            let handle = spare.map_or_else(|| fetch!(cuEventCreate(untimed)).map(Shared), Ok)?;
            let event = Event { handle, home: self.events.clone() };
            call!(cuEventRecord(handle.0, self.raw())).map(|()| event)
        }
    }

    pub fn follow(&self, event: &Event) -> Result<()> {
        // SAFETY: the handles last for good.
        unsafe { call!(cuStreamWaitEvent(self.raw(), event.handle.0, 0)) }
    }

    /// The slot through which the piece of this number goes.
    fn slot(&mut self, number: usize) -> Result<*mut u8> {
        let slots = match self.slots {
            Some(slots) => slots,
            // SAFETY: the context is current.
            None => Shared(unsafe { fetch!(cuMemHostAlloc(SLOTS * SLOT_BYTES, 0)) }?.cast()),
        };
        Ok(self.slots.insert(slots).0.wrapping_add(number % SLOTS * SLOT_BYTES))
    }

    /// # Safety
    /// As for [`Driver::upload`](crate::backend::gpu::Driver::upload).
    pub unsafe fn upload(
        &mut self,
        from: *const u8,
        to: sys::CUdeviceptr,
        bytes: usize,
    ) -> Result<()> {
        let mut sent: [Option<Event>; SLOTS] = Default::default();
        let outcome = (0..bytes.div_ceil(SLOT_BYTES)).try_for_each(|number| {
            let (slot, piece) = (self.slot(number)?, piece(number, bytes));
            sent[number % SLOTS].take().map_or(Ok(()), |earlier| earlier.wait())?;
            // SAFETY: the piece lies within both sides, and the device is done with the slot.
            unsafe {
                slot.copy_from_nonoverlapping(from.add(piece.start), piece.len());
                call!(cuMemcpyHtoDAsync_v2(
                    to + piece.start as u64,
                    slot.cast(),
                    piece.len(),
                    self.raw()
                ))?;
            }
            if piece.end + (SLOTS - 1) * SLOT_BYTES < bytes {
                sent[number % SLOTS] = Some(self.mark()?);
            }
            Ok(())
        });
        self.synchronize().and(outcome)
    }

    /// # Safety
    /// As for [`Driver::download`](crate::backend::gpu::Driver::download).
    pub unsafe fn download(
        &mut self,
        from: sys::CUdeviceptr,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        let pieces = bytes.div_ceil(SLOT_BYTES);
        let mut asked: [Option<Event>; SLOTS] = Default::default();
        let outcome = (0..pieces + SLOTS).try_for_each(|number| {
            let slot = self.slot(number)?;
            // SAFETY: each piece lies within both sides, and a slot is emptied before its reuse.
            unsafe {
                if let Some(arrival) = asked[number % SLOTS].take() {
                    let piece = piece(number - SLOTS, bytes);
                    arrival.wait()?;
                    copy_part(slot, to.add(piece.start), piece.len(), bytes);
                }
                if number < pieces {
                    let piece = piece(number, bytes);
                    call!(cuMemcpyDtoHAsync_v2(
                        slot.cast(),
                        from + piece.start as u64,
                        piece.len(),
                        self.raw()
                    ))?;
                    asked[number % SLOTS] = Some(self.mark()?);
                }
            }
            Ok(())
        });
        outcome.or_else(|error| self.synchronize().and(Err(error)))
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle lasts for good.
        unsafe { call!(cuStreamSynchronize(self.raw())) }
    }
}

impl Event {
    pub fn is_reached(&self) -> Result<bool> {
        // SAFETY: the handle lasts for good.
        match unsafe { sys::cuEventQuery(self.handle.0) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => check("the device's work", status).map(|()| true),
        }
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: the handle lasts for good.
        unsafe { call!(cuEventSynchronize(self.handle.0)) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        lock(&self.home).push(self.handle);
    }
}

//! Copies between the device and the host's ordinary memory.
//!
//! The device can only reach pinned memory, and pinning is about as slow as copying. So a transfer
//! goes in pieces through pinned slots, and the host copies one while the device moves another.

use std::ops::Range;
use std::thread;

use cudarc::driver::sys;

use super::status::{Shared, call, fetch};
use crate::Result;
use crate::backend::host::copy_part;

const SLOTS: usize = 3;
const SLOT_BYTES: usize = 1 << 20;

/// One thread copies at a fraction of the speed of the bus, so each share this large gets its own.
const SHARE_BYTES: usize = 8 << 20;
const MOST_THREADS: usize = 6;

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Up,
    Down,
}

/// Channels are kept for good, as the streams that own them are.
#[derive(Default)]
pub(super) struct Staging(Vec<Channel>);

/// One thread's way to the device.
struct Channel {
    stream: Shared<sys::CUstream>,
    slots: Shared<*mut u8>,
    /// When the device is done with each slot.
    done: Vec<Shared<sys::CUevent>>,
}

impl Staging {
    /// Returns when all has arrived.
    ///
    /// # Safety
    /// Both sides have `bytes`, and nothing else uses them in a conflicting way meanwhile. The
    /// stream is always the same one.
    pub unsafe fn transfer(
        &mut self,
        stream: sys::CUstream,
        direction: Direction,
        host: *mut u8,
        device: sys::CUdeviceptr,
        bytes: usize,
    ) -> Result<()> {
        let threads = match (bytes / SHARE_BYTES).min(MOST_THREADS) {
            0 | 1 => 1,
            wanted => thread::available_parallelism()
                .map_or(1, |cores| cores.get().div_ceil(2))
                .min(wanted),
        };
        while self.0.len() < threads {
            self.0.push(Channel::new(stream)?);
        }
        let share = bytes.div_ceil(threads).next_multiple_of(SLOT_BYTES);
        // SAFETY: the context is current.
        let (host, context) = (Shared(host), Shared(unsafe { fetch!(cuCtxGetCurrent()) }?));
        let carry = |number: usize| {
            let (start, end) = (bytes.min(number * share), bytes.min((number + 1) * share));
            // SAFETY: the share lies within both sides, and has a channel to itself.
            unsafe {
                call!(cuCtxSetCurrent({ context }.0))?;
                self.0[number].carry(
                    direction,
                    { host }.0.add(start),
                    device + start as u64,
                    end - start,
                )
            }
        };
        thread::scope(|scope| {
            let help = |number| {
                (number, thread::Builder::new().spawn_scoped(scope, move || carry(number)))
            };
            let helpers: Vec<_> = (1..threads).map(help).collect();
            helpers.into_iter().fold(carry(0), |outcome, (number, helper)| {
                outcome.and(
                    helper
                        .map_or_else(|_| carry(number), |it| it.join().expect("it does not panic")),
                )
            })
        })
    }
}

impl Channel {
    fn new(stream: sys::CUstream) -> Result<Self> {
        let done = (0..SLOTS).map(|_| super::stream::create_event()).collect::<Result<_>>()?;
        // SAFETY: the context is current.
        let slots = Shared(unsafe { fetch!(cuMemHostAlloc(SLOTS * SLOT_BYTES, 0)) }?.cast());
        Ok(Self { stream: Shared(stream), slots, done })
    }

    /// Each turn waits for a slot's earlier piece, and then starts its next.
    ///
    /// # Safety
    /// As for [`Staging::transfer`], and no other thread is using the channel.
    unsafe fn carry(
        &self,
        direction: Direction,
        host: *mut u8,
        device: sys::CUdeviceptr,
        bytes: usize,
    ) -> Result<()> {
        let (pieces, stream) = (bytes.div_ceil(SLOT_BYTES), self.stream.0);
        let piece = |number: usize| -> Option<Range<usize>> {
            (number < pieces).then(|| number * SLOT_BYTES..bytes.min((number + 1) * SLOT_BYTES))
        };
        // What is larger than the nearest caches would only be read in to be overwritten.
        let streams_from = if pieces > 1 { usize::MAX } else { bytes };
        // SAFETY: each piece lies within both sides, and the device is done with a slot before
        // the host touches it.
        let outcome = (0..pieces + SLOTS).try_for_each(|turn| unsafe {
            let (slot, done) =
                (self.slots.0.add(turn % SLOTS * SLOT_BYTES), self.done[turn % SLOTS].0);
            if let Some(earlier) = turn.checked_sub(SLOTS).and_then(piece) {
                call!(cuEventSynchronize(done))?;
                if let Direction::Down = direction {
                    copy_part(slot, host.add(earlier.start), earlier.len(), streams_from);
                }
            }
            let Some(next) = piece(turn) else { return Ok(()) };
            let there = device + next.start as u64;
            match direction {
                Direction::Up => {
                    slot.copy_from_nonoverlapping(host.add(next.start), next.len());
                    call!(cuMemcpyHtoDAsync_v2(there, slot.cast(), next.len(), stream))?;
                }
                Direction::Down => {
                    call!(cuMemcpyDtoHAsync_v2(slot.cast(), there, next.len(), stream))?
                }
            }
            call!(cuEventRecord(done, stream))
        });
        // SAFETY: the handle lasts for good.
        outcome.or_else(|error| unsafe { call!(cuStreamSynchronize(stream)) }.and(Err(error)))
    }
}

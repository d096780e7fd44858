//! All that the host and one worker share, apart from buffers: two rings, and ways to wake.
//!
//! The host sleeps on an event descriptor, the bell. A worker sleeps on a futex: it reads the
//! epoch, raises `is_asleep`, fences and looks once more, while the host changes a ring, fences
//! and reads the flag. So either the worker sees the change or the host sees the flag, and then
//! the epoch moves on before the wake.

use std::io;
use std::ops::Deref;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use crossbeam_utils::CachePadded;
use rustix::event::{EventfdFlags, eventfd};
use rustix::thread::{futex, sched_getcpu};

use super::mapping::{Mapping, sealed};
use super::ring::Ring;

/// A request or a reply of at most so many bytes is quick enough to be handled within a poll.
pub const BRIEF_BYTES: usize = 2048;

#[repr(C)]
pub struct Shared {
    signals: CachePadded<Signals>,
    /// The low half of a call's number, and the bits of a fraction.
    progress: CachePadded<AtomicU64>,
    pub requests: Ring,
    pub replies: Ring,
}

#[repr(C)]
struct Signals {
    /// The number of the latest call that has been cancelled.
    cancelled: AtomicU64,
    is_asleep: AtomicU32,
    epoch: AtomicU32,
    /// Where each [`Side`] last sent from.
    cpus: [AtomicU32; 2],
}

#[derive(Clone, Copy)]
pub enum Side {
    Host,
    Worker,
}

pub struct Channel {
    mapping: Mapping,
    pub bell: OwnedFd,
}

impl Channel {
    /// With the file for the worker.
    pub fn create() -> io::Result<(Self, OwnedFd)> {
        let file = sealed("outboard-rings", size_of::<Shared>())?;
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let channel = Self::open(&file, bell)?;
        channel.reset();
        Ok((channel, file))
    }

    pub fn open(file: &OwnedFd, bell: OwnedFd) -> io::Result<Self> {
        let mapping = Mapping::read_write(file)?;
        if mapping.len() < size_of::<Shared>() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Self { mapping, bell })
    }

    pub fn ring_bell(&self) -> io::Result<()> {
        match rustix::io::write(&self.bell, &1u64.to_ne_bytes()) {
            Ok(_) | Err(rustix::io::Errno::AGAIN) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub fn silence_bell(&self) {
        let _ = rustix::io::read(&self.bell, &mut [0; 8]);
    }
}

impl Deref for Channel {
    type Target = Shared;

    #[inline]
    fn deref(&self) -> &Shared {
        // SAFETY: the mapping is large enough and cannot shrink, and all of it is atomics.
        unsafe { &*self.mapping.start().cast() }
    }
}

impl Shared {
    /// For the next worker.
    pub fn reset(&self) {
        self.signals.cancelled.store(0, Relaxed);
        self.progress.store(0, Relaxed);
        self.requests.reset();
        self.replies.reset();
    }

    /// Written only when it changes, since the other side keeps reading the line.
    #[inline]
    pub fn note_cpu(&self, side: Side) {
        let (noted, cpu) = (&self.signals.cpus[side as usize], sched_getcpu() as u32);
        if noted.load(Relaxed) != cpu {
            noted.store(cpu, Relaxed);
        }
    }

    #[inline]
    pub fn shares_core_with(&self, side: Side) -> bool {
        self.signals.cpus[side as usize].load(Relaxed) == sched_getcpu() as u32
    }

    pub fn cancel(&self, call: u64) {
        self.signals.cancelled.fetch_max(call, SeqCst);
    }

    #[inline]
    pub fn is_cancelled(&self, call: u64) -> bool {
        self.signals.cancelled.load(Relaxed) == call
    }

    pub fn report_progress(&self, call: u64, fraction: f32) {
        self.progress.store(call << 32 | u64::from(fraction.to_bits()), Relaxed);
    }

    pub fn progress(&self, call: u64) -> Option<f32> {
        let word = self.progress.load(Relaxed);
        let fraction = f32::from_bits(word as u32);
        (word >> 32 == call & 0xffff_ffff && (0.0..=1.0).contains(&fraction)).then_some(fraction)
    }

    /// For the host, after it has changed a ring.
    #[inline]
    pub fn wake_worker(&self) {
        fence(SeqCst);
        if self.signals.is_asleep.load(Relaxed) != 0 {
            self.signals.is_asleep.store(0, SeqCst);
            self.signals.epoch.fetch_add(1, SeqCst);
            let _ = futex::wake(&self.signals.epoch, futex::Flags::empty(), i32::MAX as u32);
        }
    }

    /// For a worker.
    pub fn sleep_until(&self, is_ready: impl Fn() -> bool) {
        while !is_ready() {
            let epoch = self.signals.epoch.load(SeqCst);
            self.signals.is_asleep.store(1, SeqCst);
            fence(SeqCst);
            if !is_ready() {
                let _ = futex::wait(&self.signals.epoch, futex::Flags::empty(), epoch, None);
            }
        }
    }
}

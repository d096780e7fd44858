//! What a worker can reach of the arena.
//!
//! Plain Rust may call anything, and a runaway write must not spoil other calls' buffers. So it
//! is given a mapping in which only the pages of its own regions are open. A kernel checks every
//! index, and is given one that is open throughout.

use std::io;
use std::os::fd::OwnedFd;

use rustix::mm::{MprotectFlags, ProtFlags, mprotect};

use super::mapping::Mapping;
use crate::backend::{Access, WorkKind};
use crate::{Error, ErrorKind, Result};

/// In this order, so that a page that is both read and written ends up writable.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Window {
    is_writable: bool,
    start: usize,
    end: usize,
}

pub struct Windows {
    whole: Mapping,
    guarded: Mapping,
    open: Vec<Window>,
    wanted: Vec<Window>,
}

impl Windows {
    pub fn new(arena: &OwnedFd) -> io::Result<Self> {
        let (whole, guarded) =
            (Mapping::read_write(arena)?, Mapping::new(arena, ProtFlags::empty())?);
        Ok(Self { whole, guarded, open: Vec::new(), wanted: Vec::new() })
    }

    /// The address of a region of the next call, good from [`open`](Self::open) on.
    pub fn want(&mut self, kind: WorkKind, offset: usize, bytes: usize, access: Access) -> *mut u8 {
        if kind == WorkKind::Kernel {
            return self.whole.start().wrapping_add(offset);
        }
        if bytes > 0 {
            let page = rustix::param::page_size();
            let (start, end) = (offset / page * page, (offset + bytes).next_multiple_of(page));
            self.wanted.push(Window { is_writable: access != Access::Read, start, end });
        }
        self.guarded.start().wrapping_add(offset)
    }

    /// Forgets what was wanted for the last call.
    pub fn begin(&mut self) {
        self.wanted.clear();
    }

    /// Costs nothing if the last call had the same regions.
    #[inline]
    pub fn open(&mut self) -> Result<()> {
        self.wanted.sort_unstable();
        if self.wanted == self.open { Ok(()) } else { self.change() }
    }

    fn change(&mut self) -> Result<()> {
        let stale = self.open.iter().filter(|window| !self.wanted.contains(window));
        let stale = stale.map(|window| (window, MprotectFlags::empty()));
        let wanted = self.wanted.iter().map(|window| {
            let write =
                if window.is_writable { MprotectFlags::WRITE } else { MprotectFlags::empty() };
            (window, MprotectFlags::READ | write)
        });
        let changed = stale.chain(wanted).try_for_each(|(&Window { start, end, .. }, rights)| {
            // SAFETY: the pages are within the mapping, and no call is running.
            unsafe { mprotect(self.guarded.start().add(start).cast(), end - start, rights) }
        });
        // After a failure any of them may be open, and the list matches no call's.
        if changed.is_ok() {
            self.open.clear();
        } else {
            self.open.push(Window { is_writable: false, start: 0, end: 0 });
        }
        self.open.extend_from_slice(&self.wanted);
        changed.map_err(|error| {
            Error::new(ErrorKind::OutOfMemory, format!("its worker cannot map a buffer: {error}"))
        })
    }
}

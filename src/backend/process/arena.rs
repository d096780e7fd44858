//! The device's memory: one sparse file that the host and every worker map.
//!
//! A block is whole pages, so that a worker can be given those of its call and no others. All
//! the bookkeeping is in the host's private memory.

use std::alloc::Layout;
use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use rustix::mm::{Advice, madvise};
use rustix::process::{Resource, getrlimit};

use super::lock;
use super::mapping::{ALIGNMENT, Mapping, sealed};
use crate::backend::{Allocation, OwnMemory};
use crate::support::{background, describe_bytes};
use crate::{Error, ErrorKind, Result};

/// A freed block keeps its pages for so long: reusing it skips their faults, in two processes.
const WARM_FOR: Duration = Duration::from_secs(1);
const MOST_WARM_BYTES: usize = 1 << 30;

/// Address space for the rounding of a million small buffers.
const SLACK: usize = 1 << if usize::BITS > 32 { 32 } else { 24 };
const LARGEST: usize = 1 << if usize::BITS > 32 { 44 } else { 29 };

pub struct Arena {
    /// Taken only when the arena is dropped.
    mapping: Option<Mapping>,
    start: usize,
    len: usize,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    /// Lengths by offset, and the same as `(length, offset)`.
    free: BTreeMap<usize, usize>,
    free_by_len: BTreeSet<(usize, usize)>,
    /// When each `(length, offset)` was freed.
    warm: BTreeMap<(usize, usize), Instant>,
    warm_bytes: usize,
    is_cooling: bool,
}

impl Books {
    fn take_warm(&mut self, len: usize, is_aligned: impl Fn(usize) -> bool) -> Option<usize> {
        let mut fitting = self.warm.range((len, 0)..=(len, usize::MAX)).map(|(key, _)| key.1);
        let offset = fitting.next().filter(|offset| is_aligned(*offset))?;
        self.warm.remove(&(len, offset));
        self.warm_bytes -= len;
        Some(offset)
    }

    fn take_free(&mut self, len: usize, align: usize, page: usize) -> Option<usize> {
        let (room, first) =
            *self.free_by_len.range((len.checked_add(align - page)?, 0)..).next()?;
        self.unlist(first, room);
        let offset = first.next_multiple_of(align);
        self.add_free(first, offset - first);
        self.add_free(offset + len, first + room - offset - len);
        Some(offset)
    }

    fn add_free(&mut self, mut offset: usize, mut len: usize) {
        if len == 0 {
            return;
        }
        if let Some(&after) = self.free.get(&(offset + len)) {
            self.unlist(offset + len, after);
            len += after;
        }
        if let Some((&start, &before)) = self.free.range(..offset).next_back()
            && start + before == offset
        {
            self.unlist(start, before);
            (offset, len) = (start, len + before);
        }
        self.free.insert(offset, len);
        self.free_by_len.insert((len, offset));
    }

    fn unlist(&mut self, offset: usize, len: usize) {
        self.free.remove(&offset);
        self.free_by_len.remove(&(len, offset));
    }
}

impl Arena {
    /// With room for `memory` bytes of buffers, and as much again for staging. Untouched pages
    /// cost nothing. The file is for the workers.
    pub fn new(memory: usize) -> io::Result<(Arc<Self>, OwnedFd)> {
        let limit = |resource| getrlimit(resource).current.map_or(usize::MAX, |it| it as usize);
        let wanted = memory.saturating_mul(2).saturating_add(SLACK).min(LARGEST);
        // A worker maps it twice, and needs a heap too.
        let len = wanted.min(limit(Resource::As) / 4).min(limit(Resource::Fsize));
        let len = len / ALIGNMENT * ALIGNMENT;
        let file = sealed("outboard-buffers", len)?;
        let mapping = Mapping::read_write(&file)?;
        let mut books = Books::default();
        books.add_free(0, len);
        let start = mapping.start().expose_provenance();
        Ok((Arc::new(Self { mapping: Some(mapping), start, len, books: Mutex::new(books) }), file))
    }

    /// Where an address is in the file, if it is.
    #[inline]
    pub fn offset_of(&self, address: *const u8) -> Option<usize> {
        Some(address.addr().wrapping_sub(self.start)).filter(|offset| *offset <= self.len)
    }

    fn address_of(&self, offset: usize) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.start + offset)
    }

    /// What it holds is unspecified.
    pub fn allocate(self: &Arc<Self>, bytes: usize, align: usize) -> Result<Block> {
        if align > ALIGNMENT {
            let message = format!("`process` cannot align memory to more than {ALIGNMENT} bytes");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let page = rustix::param::page_size();
        let len = bytes.next_multiple_of(page);
        let align = if len >= ALIGNMENT { ALIGNMENT } else { align.max(page) };
        let take = || {
            let mut books = lock(&self.books);
            let warm = books.take_warm(len, |offset| offset.is_multiple_of(align));
            warm.or_else(|| books.take_free(len, align, page))
        };
        let offset = if len == 0 { Some(0) } else { take() };
        let offset = offset.or_else(|| {
            self.cool(Duration::ZERO);
            take()
        });
        offset.map(|offset| Block { arena: self.clone(), offset, len }).ok_or_else(|| {
            let size = describe_bytes(bytes as u128);
            Error::new(ErrorKind::OutOfMemory, format!("the shared memory has no room for {size}"))
        })
    }

    /// Gives the system the pages of blocks that were freed at least so long ago.
    pub fn cool(&self, age: Duration) {
        let mut books = lock(&self.books);
        let stale = books.warm.extract_if(.., |_, since| since.elapsed() >= age);
        let stale: Vec<_> = stale.map(|(block, _)| block).collect();
        books.warm_bytes -= stale.iter().map(|(len, _)| len).sum::<usize>();
        drop(books);
        for (len, offset) in stale {
            // SAFETY: the block is in no list and has no owner, so nothing is using it.
            let _ = unsafe { madvise(self.address_of(offset).cast(), len, Advice::LinuxRemove) };
            lock(&self.books).add_free(offset, len);
        }
    }
}

async fn cool_until_cold(arena: Weak<Arena>) {
    loop {
        tokio::time::sleep(WARM_FOR).await;
        let Some(arena) = arena.upgrade() else { return };
        arena.cool(WARM_FOR);
        let mut books = lock(&arena.books);
        books.is_cooling = !books.warm.is_empty();
        if !books.is_cooling {
            return;
        }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        background::discard(self.mapping.take(), lock(&self.books).warm_bytes);
    }
}

pub struct Block {
    arena: Arc<Arena>,
    offset: usize,
    len: usize,
}

impl Block {
    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn start(&self) -> *mut u8 {
        self.arena.address_of(self.offset)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.len == 0 {
            return;
        }
        let mut books = lock(&self.arena.books);
        books.warm.insert((self.len, self.offset), Instant::now());
        books.warm_bytes += self.len;
        let has_too_much = books.warm_bytes > MOST_WARM_BYTES;
        if (has_too_much || !books.is_cooling)
            && let Ok(runtime) = background::runtime()
        {
            let arena = Arc::downgrade(&self.arena);
            if !std::mem::replace(&mut books.is_cooling, true) {
                runtime.spawn(cool_until_cold(arena.clone()));
            }
            if has_too_much {
                runtime.spawn(async move { arena.upgrade().map(|it| it.cool(Duration::ZERO)) });
            }
        }
    }
}

impl OwnMemory for Arc<Arena> {
    fn allocate(&self, layout: Layout) -> Result<Allocation> {
        Ok(Box::new(Arena::allocate(self, layout.size(), layout.align())?))
    }

    fn largest_alignment(&self) -> usize {
        ALIGNMENT
    }

    fn mapped(&self) -> Option<&dyn crate::backend::MappedMemory> {
        Some(self)
    }
}

// SAFETY: a block keeps the arena mapped, and no two overlap.
unsafe impl crate::backend::MappedMemory for Arc<Arena> {
    fn host_address(&self, block: &(dyn Any + Send + Sync)) -> *mut u8 {
        block.downcast_ref::<Block>().expect("the block is this device's").start()
    }
}

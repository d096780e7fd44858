//! Untyped host memory that can come from a `Vec` and become one, without a copy.

use std::alloc::{self, Layout};
use std::mem::{self, ManuallyDrop};
use std::ptr::{self, NonNull};

use bytemuck::Pod;

use super::pool::{self, Source};
use crate::support::{advise_huge_pages, describe_bytes};
use crate::{Error, ErrorKind, Result};

/// Below this size a block starts on a cache line, which speeds up kernels, and becoming a
/// `Vec` costs a copy of a few microseconds. From it on, a block is laid out as a `Vec` is.
pub(super) const SMALL: usize = 64 << 10;

/// An allocation from the global allocator, freed when dropped.
pub(super) struct Raw {
    start: NonNull<u8>,
    pub layout: Layout,
}

// SAFETY: it is plain memory with one owner.
unsafe impl Send for Raw {}
// SAFETY: a shared reference gives out only the address.
unsafe impl Sync for Raw {}

impl Raw {
    fn empty(align: usize) -> Self {
        let layout = Layout::from_size_align(0, align).expect("the alignment came from a layout");
        Self { start: layout.dangling_ptr(), layout }
    }

    fn allocate(layout: Layout, zeroed: bool) -> Option<Self> {
        if layout.size() == 0 {
            return Some(Self::empty(layout.align()));
        }
        // SAFETY: the size is not zero.
        let start =
            unsafe { if zeroed { alloc::alloc_zeroed(layout) } else { alloc::alloc(layout) } };
        let raw = Self { start: NonNull::new(start)?, layout };
        advise_huge_pages(start, layout.size());
        Some(raw)
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        if self.layout.size() > 0 {
            // SAFETY: the global allocator gave this memory, with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
        }
    }
}

/// Host memory. Who may read or write it when is the scheduler's business (rule 2).
pub(crate) struct HostBlock {
    raw: Raw,
    source: Source,
}

impl HostBlock {
    /// Uninitialised memory for `layout`, an array of elements of `element_size` bytes.
    pub fn new(layout: Layout, element_size: usize) -> Result<Self> {
        Self::spare(layout, element_size).map_or_else(|| Self::fresh(layout, false), Ok)
    }

    /// The same, if such a block has been dropped a moment ago.
    pub fn spare(layout: Layout, element_size: usize) -> Option<Self> {
        pool::take(layout, element_size).map(|raw| Self { raw, source: Source::Asked })
    }

    pub fn zeroed(layout: Layout) -> Result<Self> {
        Self::fresh(layout, true)
    }

    fn fresh(layout: Layout, zeroed: bool) -> Result<Self> {
        let aligned = if layout.size() < SMALL { layout.align_to(64) } else { Ok(layout) };
        let raw = aligned.ok().and_then(|layout| Raw::allocate(layout, zeroed));
        let source = if zeroed { Source::Given } else { Source::Asked };
        raw.map(|raw| Self { raw, source }).ok_or_else(|| {
            let size = describe_bytes(layout.size() as u128);
            Error::new(ErrorKind::OutOfMemory, format!("the host refused to allocate {size}"))
        })
    }

    pub fn from_vec<T: Pod>(vec: Vec<T>) -> Self {
        let mut vec = ManuallyDrop::new(vec);
        let layout = Layout::array::<T>(vec.capacity()).expect("a `Vec` has this layout");
        let start = NonNull::new(vec.as_mut_ptr().cast()).expect("a `Vec` is never null");
        Self { raw: Raw { start, layout }, source: Source::Given }
    }

    pub fn start(&self) -> *mut u8 {
        self.raw.start.as_ptr()
    }

    /// Whether [`into_vec`](Self::into_vec) is free of a large copy.
    pub fn moves_into_vec<T>(&self) -> bool {
        self.raw.layout.size() < SMALL || self.is_laid_out_as_vec::<T>()
    }

    fn is_laid_out_as_vec<T>(&self) -> bool {
        let layout = self.raw.layout;
        layout.align() == align_of::<T>() && layout.size().checked_rem(size_of::<T>()) == Some(0)
    }

    /// # Safety
    /// The first `len` elements are initialised, and no device is using the block.
    pub unsafe fn into_vec<T: Pod>(mut self, len: usize) -> Vec<T> {
        if !self.is_laid_out_as_vec::<T>() {
            // SAFETY: the caller's promise is the same.
            return unsafe { self.to_vec(len) };
        }
        let raw = ManuallyDrop::new(mem::replace(&mut self.raw, Raw::empty(1)));
        let capacity = raw.layout.size() / size_of::<T>();
        // SAFETY: the global allocator gave this memory with the layout of `capacity` elements.
        unsafe { Vec::from_raw_parts(raw.start.as_ptr().cast(), len, capacity) }
    }

    /// # Safety
    /// The first `len` elements are initialised, and no device is writing them.
    pub unsafe fn to_vec<T: Pod>(&self, len: usize) -> Vec<T> {
        let mut vec = Vec::<T>::with_capacity(len);
        // SAFETY: both hold `len` elements, and any bytes are a valid `T`.
        unsafe {
            ptr::copy_nonoverlapping(self.start(), vec.as_mut_ptr().cast(), len * size_of::<T>());
            vec.set_len(len);
        }
        vec
    }
}

impl Drop for HostBlock {
    fn drop(&mut self) {
        if self.raw.layout.size() >= SMALL {
            pool::give(mem::replace(&mut self.raw, Raw::empty(1)), self.source);
        }
    }
}

//! Memory for a launch's partial results.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use crate::kernel::program::Reduction;

/// The memory for a launch's partial results could not be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScratchTooLarge {
    /// How much was needed.
    pub bytes: usize,
}

/// Zeroed bytes on the heap.
pub struct Block {
    start: NonNull<u8>,
    layout: Layout,
}

impl Block {
    pub fn new(bytes: usize, align: usize) -> Result<Self, ScratchTooLarge> {
        let too_large = ScratchTooLarge { bytes };
        let layout = Layout::from_size_align(bytes.max(1), align).map_err(|_| too_large)?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc_zeroed(layout) }).ok_or(too_large)?;
        Ok(Self { start, layout })
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { dealloc(self.start.as_ptr(), self.layout) }
    }
}

/// `N` uninitialised bytes, for results that need no more.
#[repr(align(16))]
pub struct InPlace<const N: usize>(UnsafeCell<MaybeUninit<[u8; N]>>);

impl<const N: usize> InPlace<N> {
    #[inline]
    pub fn uninit() -> Self {
        Self(UnsafeCell::new(MaybeUninit::uninit()))
    }

    /// Makes room for `count` results, with any padding in them zeroed: here, or else in the block.
    #[inline]
    pub fn reserve(
        &mut self,
        result: Reduction,
        count: usize,
    ) -> Result<Option<Block>, ScratchTooLarge> {
        let bytes = result.layout.size().saturating_mul(count);
        if bytes > N || result.layout.align() > align_of::<Self>() {
            return Block::new(bytes, result.layout.align()).map(Some);
        } else if result.has_padding {
            // SAFETY: there is room for as many.
            unsafe { self.start(&None).write_bytes(0, bytes) };
        }
        Ok(None)
    }

    /// Where the room is, given what `reserve` gave.
    pub fn start(&self, spilled: &Option<Block>) -> *mut u8 {
        spilled.as_ref().map_or(self.0.get().cast(), Block::start)
    }
}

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

/// Uninitialised bytes, held in place if there are at most `N`.
#[repr(C, align(16))]
pub struct Scratch<const N: usize> {
    in_place: UnsafeCell<MaybeUninit<[u8; N]>>,
    spilled: Option<Block>,
}

impl<const N: usize> Scratch<N> {
    #[inline]
    pub fn empty() -> Self {
        Self { in_place: UnsafeCell::new(MaybeUninit::uninit()), spilled: None }
    }

    /// Makes room for `count` results, with any padding in them zeroed.
    #[inline]
    pub fn reserve(&mut self, result: Reduction, count: usize) -> Result<(), ScratchTooLarge> {
        let bytes = result.layout.size().saturating_mul(count);
        if bytes > N || result.layout.align() > align_of::<Self>() {
            self.spilled = Some(Block::new(bytes, result.layout.align())?);
        } else if result.has_padding {
            // SAFETY: there is room for as many in place.
            unsafe { self.start().write_bytes(0, bytes) };
        }
        Ok(())
    }

    pub fn start(&self) -> *mut u8 {
        self.spilled.as_ref().map_or(self.in_place.get().cast(), Block::start)
    }
}

//! The abilities of a device that has memory apart from the host's.

use std::alloc::Layout;
use std::any::Any;

#[cfg(doc)]
use super::{Place, Work};
use crate::{Error, ErrorKind, Result};

/// A block of a device's own memory, which dropping frees. Commands name it in [`Place::Device`].
pub type Allocation = Box<dyn Any + Send + Sync>;

/// The ability of a device that has memory apart from the host's.
pub trait OwnMemory {
    /// Reserves a block, perhaps of size zero. Its first command writes all of it, so a backend
    /// whose allocator blocks can put the real allocation off until then, and fail that command.
    fn allocate(&self, layout: Layout) -> Result<Allocation>;

    /// How the host reaches the blocks, if it has them mapped.
    fn mapped(&self) -> Option<&dyn MappedMemory> {
        None
    }

    /// Whether a [`Work::Copy`] may have this block of another device as its source. If not, the
    /// bytes pass through the host's memory.
    fn reaches(&self, _block: &(dyn Any + Send + Sync)) -> bool {
        false
    }

    /// The largest alignment that [`allocate`](Self::allocate) honours.
    fn largest_alignment(&self) -> usize {
        usize::MAX
    }

    /// Where a block is for the device's own code, once its first command has ended.
    fn address(&self, _block: &(dyn Any + Send + Sync)) -> Option<u64> {
        None
    }

    /// Reserves a block at that [`address`](Self::address). It is called on a thread that may wait.
    fn allocate_at(&self, _layout: Layout, _address: u64) -> Result<Allocation> {
        Err(Error::new(ErrorKind::Unsupported, "this device cannot place a buffer at an address"))
    }

    /// At least `bytes` of the host's memory that the device copies without staging, if there is
    /// such a thing. It is called on a thread that may wait.
    fn allocate_pinned(&self, _bytes: usize) -> Result<Option<Box<dyn PinnedMemory>>> {
        Ok(None)
    }
}

/// The ability of a device whose own memory the host can use in place. Its regions are then at a
/// [`Place::Host`], and borrowed arguments are staged in its blocks.
///
/// # Safety
/// The address is that of the block's own bytes, for as long as the block lives.
pub unsafe trait MappedMemory {
    /// Where a block from [`OwnMemory::allocate`] starts.
    fn host_address(&self, block: &(dyn Any + Send + Sync)) -> *mut u8;
}

/// A block of the host's memory, which dropping frees without waiting for the device.
pub trait PinnedMemory: Send + Sync {
    /// The bytes, which are the same at every call.
    fn bytes(&mut self) -> &mut [std::mem::MaybeUninit<u8>];
}

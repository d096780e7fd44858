//! Sealed shared memory.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr;

use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

/// Every mapping starts on a multiple of this, so an offset is aligned alike in each process.
pub const ALIGNMENT: usize = 2 << 20;

/// Memory that has no name in any file system, and that nobody can shrink under a mapping.
pub fn sealed(name: &str, len: usize) -> io::Result<OwnedFd> {
    let file = fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    fs::ftruncate(&file, len as u64)?;
    fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

/// A whole file in memory, between guards that stop a runaway write from either side.
pub struct Mapping {
    reserved: *mut u8,
    start: *mut u8,
    len: usize,
}

// SAFETY: it is only an address.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn new(file: impl AsFd, protection: ProtFlags) -> io::Result<Self> {
        let len = fs::fstat(&file)?.st_size as usize;
        // SAFETY: the first mapping goes where nothing is, and the second lies within it.
        unsafe {
            let (nowhere, flags) = (ptr::null_mut(), MapFlags::PRIVATE | MapFlags::NORESERVE);
            let reserved =
                mm::mmap_anonymous(nowhere, with_guards(len), ProtFlags::empty(), flags)?;
            let reserved = reserved.cast::<u8>();
            let start = reserved.map_addr(|address| (address + 1).next_multiple_of(ALIGNMENT));
            let mapping = Self { reserved, start, len };
            mm::mmap(start.cast(), len, protection, MapFlags::SHARED | MapFlags::FIXED, file, 0)?;
            // A core dump would touch every page, and a forked child could outlive its worker.
            mm::madvise(start.cast(), len, Advice::LinuxDontDump)?;
            mm::madvise(start.cast(), len, Advice::LinuxDontFork)?;
            crate::support::advise_huge_pages(start, len);
            Ok(mapping)
        }
    }

    pub fn read_write(file: impl AsFd) -> io::Result<Self> {
        Self::new(file, ProtFlags::READ | ProtFlags::WRITE)
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn len(&self) -> usize {
        self.len
    }
}

fn with_guards(len: usize) -> usize {
    len + 2 * ALIGNMENT
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this mapping's own, and its users have kept it alive until now.
        let _ = unsafe { mm::munmap(self.reserved.cast(), with_guards(self.len)) };
    }
}

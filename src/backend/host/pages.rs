//! Host memory at a chosen address.

use super::Foreign;
use crate::{Error, Result};

#[cfg(not(target_os = "linux"))]
pub(crate) fn pages_at(_: usize, _: usize) -> Result<Foreign> {
    Err(Error::new(crate::ErrorKind::Unsupported, "only Linux places host memory at an address"))
}

/// Maps the pages that hold `bytes` from `address` on, which end within `isize::MAX`.
#[cfg(target_os = "linux")]
pub(crate) fn pages_at(address: usize, bytes: usize) -> Result<Foreign> {
    use rustix::io::Errno;
    use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

    struct Pages {
        start: *mut u8,
        skipped: usize,
        bytes: usize,
    }

    // SAFETY: it is plain memory with one owner.
    unsafe impl Send for Pages {}
    // SAFETY: a shared reference gives out nothing.
    unsafe impl Sync for Pages {}

    impl Pages {
        fn wanted(&mut self) -> Option<&mut [u8]> {
            // SAFETY: these bytes are mapped, zeroed and ours.
            Some(unsafe {
                std::slice::from_raw_parts_mut(self.start.add(self.skipped), self.bytes)
            })
        }
    }

    impl Drop for Pages {
        fn drop(&mut self) {
            // SAFETY: this is the whole mapping, and nothing uses it any more.
            let _ = unsafe { munmap(self.start.cast(), self.skipped + self.bytes.max(1)) };
        }
    }

    let taken = || Error::invalid("a page of that range is taken");
    let skipped = address % rustix::param::page_size();
    if address == skipped {
        return Err(taken());
    }
    let wanted = std::ptr::without_provenance_mut(address - skipped);
    let access = ProtFlags::READ | ProtFlags::WRITE;
    let flags = MapFlags::PRIVATE | MapFlags::FIXED_NOREPLACE;
    // SAFETY: with this flag, no existing mapping is touched.
    let mapped = unsafe { mmap_anonymous(wanted, skipped + bytes.max(1), access, flags) };
    let start = mapped.map_err(|errno| match errno {
        Errno::EXIST => taken(),
        errno => Error::invalid(format!("the system has no such range to give ({errno})")),
    })?;
    let pages = Pages { start: start.cast(), skipped, bytes };
    // A kernel that does not know the flag takes the address as a hint.
    if start != wanted {
        return Err(taken());
    }
    crate::support::advise_huge_pages(pages.start, skipped + bytes);
    Ok(Foreign::new(pages, Pages::wanted, |_| &[]))
}

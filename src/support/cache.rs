//! Hints that start a cache line's trip from another core early, and several at a time.

const LINE: usize = 64;

/// Asks for the lines of `value`, and of an `Arc`'s counts before it, ready to be written.
#[inline]
pub fn prefetch_shared<T: ?Sized>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>().wrapping_sub(2 * size_of::<usize>());
    for offset in (0..size_of_val(value) + LINE).step_by(LINE) {
        prefetch(start.wrapping_add(offset));
    }
}

#[inline(always)]
fn prefetch(_address: *const u8) {
    // SAFETY: a prefetch cannot fault, and changes nothing that a program can see.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

//! Hints that start a cache line's trip from another core early, and several at a time.

const LINE: usize = 64;

/// Asks for the lines of `value`, and of an `Arc`'s counts before it, ready to be written.
#[inline]
pub fn prefetch_shared<T: ?Sized>(value: &T) {
    prefetch_shared_at(std::ptr::from_ref(value).addr(), size_of_val(value));
}

/// The same for a value that may be gone by now. Address 0 stands for none.
#[inline]
pub fn prefetch_shared_at(address: usize, size: usize) {
    if let Some(start) = address.checked_sub(2 * size_of::<usize>()) {
        (0..size + LINE).step_by(LINE).for_each(|offset| prefetch(start + offset));
    }
}

#[inline(always)]
fn prefetch(_address: usize) {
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

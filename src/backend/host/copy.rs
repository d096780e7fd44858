//! Copies and fills that are done a part at a time.

use std::ptr;

/// A copy this large would only flush the cache, so its stores go around it.
const BEYOND_CACHE: usize = 16 << 20;

/// Copies `bytes` of a transfer of `total` bytes. `memcpy` alone would see only a small part,
/// and read every line of the target before overwriting it.
///
/// # Safety
/// As for [`ptr::copy_nonoverlapping`].
pub(crate) unsafe fn copy_part(from: *const u8, to: *mut u8, bytes: usize, total: usize) {
    // SAFETY: the caller's promise is the same.
    unsafe {
        if cfg!(target_arch = "x86_64") && total >= BEYOND_CACHE {
            #[cfg(target_arch = "x86_64")]
            stream(from, to, bytes);
        } else {
            ptr::copy_nonoverlapping(from, to, bytes);
        }
    }
}

#[cfg(target_arch = "x86_64")]
unsafe fn stream(from: *const u8, to: *mut u8, bytes: usize) {
    let head = to.align_offset(64).min(bytes);
    let tail = head + (bytes - head) / 64 * 64;
    // SAFETY: every offset is below `bytes`, and the streamed lines are aligned. Assembly moves
    // the bytes because padding among them may be uninitialised. The fence orders the streaming
    // stores before whatever announces that the copy is done.
    unsafe {
        ptr::copy_nonoverlapping(from, to, head);
        for line in (head..tail).step_by(64) {
            std::arch::asm!(
                "movups {a}, [{from}]",
                "movups {b}, [{from} + 16]",
                "movups {c}, [{from} + 32]",
                "movups {d}, [{from} + 48]",
                "movntps [{to}], {a}",
                "movntps [{to} + 16], {b}",
                "movntps [{to} + 32], {c}",
                "movntps [{to} + 48], {d}",
                from = in(reg) from.add(line), to = in(reg) to.add(line),
                a = out(xmm_reg) _, b = out(xmm_reg) _, c = out(xmm_reg) _, d = out(xmm_reg) _,
                options(nostack, preserves_flags),
            );
        }
        std::arch::x86_64::_mm_sfence();
        ptr::copy_nonoverlapping(from.add(tail), to.add(tail), bytes - tail);
    }
}

/// Repeats `pattern` over `bytes` at `to`.
///
/// # Safety
/// `to` is writable for `bytes`, a multiple of the pattern's length and not zero.
pub(crate) unsafe fn fill(to: *mut u8, bytes: usize, pattern: &[u8]) {
    // SAFETY: each write ends within `bytes`, and each copy reads what is already filled.
    unsafe {
        if pattern.iter().all(|byte| *byte == pattern[0]) {
            return to.write_bytes(pattern[0], bytes);
        }
        ptr::copy_nonoverlapping(pattern.as_ptr(), to, pattern.len());
        let (mut filled, mut source) = (pattern.len(), pattern.len());
        while filled < bytes {
            let more = source.min(bytes - filled);
            ptr::copy_nonoverlapping(to, to.add(filled), more);
            filled += more;
            // The source doubles until it would no longer stay in the nearest cache.
            if source < 8 << 10 {
                source = filled;
            }
        }
    }
}

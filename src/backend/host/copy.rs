//! Copies and fills that are done a part at a time.

use std::ptr;

/// A copy this large would only flush the cache, so its stores go around it.
const BEYOND_CACHE: usize = 16 << 20;

/// Copies `bytes` of a transfer of `total` bytes. `memcpy` alone would see only a small part,
/// and read every line of the target before overwriting it.
///
/// # Safety
/// As for [`ptr::copy_nonoverlapping`].
#[inline]
pub(crate) unsafe fn copy_part(from: *const u8, to: *mut u8, bytes: usize, total: usize) {
    // SAFETY: the caller's promise is the same.
    unsafe {
        match total >= BEYOND_CACHE {
            #[cfg(target_arch = "x86_64")]
            true => copy_lines::<true>(from, to, bytes),
            #[cfg(target_arch = "x86_64")]
            false if trips_string_move(from, to, bytes) => copy_lines::<false>(from, to, bytes),
            _ => ptr::copy_nonoverlapping(from, to, bytes),
        }
    }
}

/// From about 2 KiB on, `memcpy` may use `rep movsb`. On Zen 3 that is nine times slower if the
/// target is just ahead of the source within their pages. A large `Vec` starts 16 bytes into a
/// page, so every copy to one from page-aligned memory would be.
#[cfg(target_arch = "x86_64")]
#[inline]
fn trips_string_move(from: *const u8, to: *mut u8, bytes: usize) -> bool {
    bytes >= 2 << 10 && (1..64).contains(&(to.addr().wrapping_sub(from.addr()) % 4096))
}

#[cfg(target_arch = "x86_64")]
unsafe fn copy_lines<const STREAMS: bool>(from: *const u8, to: *mut u8, bytes: usize) {
    macro_rules! move_line {
        ($line:expr, $store:literal) => {
            std::arch::asm!(
                "movups {a}, [{from}]",
                "movups {b}, [{from} + 16]",
                "movups {c}, [{from} + 32]",
                "movups {d}, [{from} + 48]",
                concat!($store, " [{to}], {a}"),
                concat!($store, " [{to} + 16], {b}"),
                concat!($store, " [{to} + 32], {c}"),
                concat!($store, " [{to} + 48], {d}"),
                from = in(reg) from.add($line), to = in(reg) to.add($line),
                a = out(xmm_reg) _, b = out(xmm_reg) _, c = out(xmm_reg) _, d = out(xmm_reg) _,
                options(nostack, preserves_flags),
            )
        };
    }
    let head = to.align_offset(64).min(bytes);
    let tail = head + (bytes - head) / 64 * 64;
    // SAFETY: every offset is below `bytes`, and the lines are aligned. Assembly moves the bytes
    // because padding among them may be uninitialised. The fence orders the streaming stores
    // before whatever announces that the copy is done.
    unsafe {
        ptr::copy_nonoverlapping(from, to, head);
        for line in (head..tail).step_by(64) {
            if STREAMS { move_line!(line, "movntps") } else { move_line!(line, "movaps") }
        }
        if STREAMS {
            std::arch::x86_64::_mm_sfence();
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_copied_exactly_at_any_distance_within_a_page() {
        let source = Vec::from_iter((0..4 << 10).map(|at| (at % 251) as u8 + 1));
        for (distance, bytes) in (0..70).zip([0, 63, 2048, 2113, 4001].into_iter().cycle()) {
            for total in [bytes, BEYOND_CACHE] {
                let mut target = vec![0u8; 12 << 10];
                let apart = source.as_ptr().addr().wrapping_sub(target.as_ptr().addr());
                let start = apart % 4096 + distance;
                // SAFETY: both hold so many bytes from there.
                unsafe { copy_part(source.as_ptr(), target.as_mut_ptr().add(start), bytes, total) };
                assert_eq!(target[start..start + bytes], source[..bytes]);
                assert_eq!(target.iter().filter(|byte| **byte != 0).count(), bytes);
            }
        }
    }
}

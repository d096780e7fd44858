//! simx takes an `srai` by 32 or more for a logical shift, and so loses the sign.
//!
//! `libgcc` has such shifts too, so they are mended after linking: each becomes a jump to shorter
//! shifts at the end of the image. Only 64-bit code has any.

use crate::{Error, ErrorKind, Result};

/// An `srai` by zero, and the bits that are the same in every one.
const SHIFT: u32 = 0x4000_5013;
const SHIFT_MASK: u32 = 0xfc00_707f;
const MOST_PLACES: u32 = 31;

/// The first `code_bytes` are instructions and aligned addresses, which never look like a shift.
pub(super) fn mend(image: &mut Vec<u8>, code_bytes: usize) -> Result<()> {
    image.resize(image.len().next_multiple_of(4), 0);
    for at in (0..code_bytes).step_by(4) {
        let word: u32 = bytemuck::pod_read_unaligned(&image[at..][..4]);
        let (to, mut from, mut places) = (word >> 7 & 31, word >> 15 & 31, word >> 20 & 63);
        if word & SHIFT_MASK != SHIFT || places <= MOST_PLACES {
            continue;
        }
        let away = jump(at, image.len())?;
        image[at..][..4].copy_from_slice(&away);
        while places > 0 {
            let step = places.min(MOST_PLACES);
            image.extend((SHIFT | step << 20 | from << 15 | to << 7).to_le_bytes());
            (from, places) = (to, places - step);
        }
        image.extend(jump(image.len(), at + 4)?);
    }
    Ok(())
}

fn jump(from: usize, to: usize) -> Result<[u8; 4]> {
    if from.abs_diff(to) >= 1 << 20 {
        let message = "has more than 1 MiB of code and constants, the most on a 64-bit Vortex";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let by = to.wrapping_sub(from) as u32;
    let scattered = (by >> 20) << 31 | (by & 0x7fe) << 20 | (by & 0x800) << 9 | by & 0xf_f000;
    Ok((scattered | 0x6f).to_le_bytes())
}

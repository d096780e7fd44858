//! The 16-bit floats of the `half` crate, in buffers and kernels.
//!
//! A kernel loads, stores and moves them as it does any element, but does not compute with them.
//! It converts to `f32`, computes, and converts back. These helpers give what `half`'s own
//! conversions give, on every device.
//!
//! ```
//! use outboard::half::{f16, from_f16, to_f16};
//! use outboard::offload;
//!
//! #[offload(kernel)]
//! fn scale(by: f32, x: &mut f16) {
//!     *x = to_f16(by * from_f16(*x));
//! }
//!
//! # futures::executor::block_on(async {
//! let mut numbers = [f16::from_f32(1.5)];
//! scale(2.0, &mut numbers).await?;
//! assert_eq!(numbers[0].to_f32(), 3.0);
//! # outboard::Result::<()>::Ok(()) }).unwrap();
//! ```

pub use half::{bf16, f16};

use crate::kernel::lang::{Census, Domain, Val, Zip};
use crate::{Element, offload};

macro_rules! elements {
    ($($half:ty),*) => {$(
        // SAFETY: it is transparently a `u16`, any value of which is valid.
        unsafe impl Element for $half {
            type Parts<D: Domain> = (Val<D, u16>,);
            const CENSUS: Census = u16::CENSUS;

            #[inline(always)]
            fn zip<Z: Zip>(
                zip: &mut Z,
                offset: usize,
                a: &Val<Z::A, Self>,
                b: &Val<Z::B, Self>,
            ) -> Val<Z::Out, Self> {
                Val((zip.scalar(offset, &a.0.0, &b.0.0),))
            }
        }
    )*};
}
elements!(f16, bf16);

/// The difference between the biases of the two exponents, in its place in an `f32`.
const REBIAS: u32 = (127 - 15) << 23;

/// How many of the smallest `f16` make 1.
const SUBNORMAL_STEPS: f32 = 16_777_216.0;

/// The same number as an `f32`.
#[offload(helper)]
pub fn from_f16(x: f16) -> f32 {
    let (sign, size) = (x.0 as u32 & 0x8000, x.0 as u32 & 0x7fff);
    let bits = if size < 0x400 {
        (size as f32 * const { 1.0 / SUBNORMAL_STEPS }).to_bits()
    } else if size < 0x7c00 {
        (size << 13) + REBIAS
    } else {
        size << 13 | 0x7f80_0000
    };
    f32::from_bits(sign << 16 | bits)
}

/// The nearest `f16`, and of two the even one.
#[offload(helper)]
pub fn to_f16(x: f32) -> f16 {
    let (sign, size) = (x.to_bits() >> 16 & 0x8000, x.to_bits() & 0x7fff_ffff);
    let bits = if size < 0x3880_0000 {
        (x.abs() * SUBNORMAL_STEPS).round_ties_even() as u32
    } else if size <= 0x7f80_0000 {
        ((size - REBIAS + 0xfff + (size >> 13 & 1)) >> 13).min(0x7c00)
    } else {
        0x7e00
    };
    let mut nearest = f16::ZERO;
    nearest.0 = (sign | bits) as u16;
    nearest
}

/// The same number as an `f32`.
#[offload(helper)]
pub fn from_bf16(x: bf16) -> f32 {
    f32::from_bits((x.0 as u32) << 16)
}

/// The nearest `bf16`, and of two the even one.
#[offload(helper)]
pub fn to_bf16(x: f32) -> bf16 {
    let bits = x.to_bits();
    let is_nan = bits & 0x7fff_ffff > 0x7f80_0000;
    let rounded = if is_nan { bits | 0x40_0000 } else { bits + 0x7fff + (bits >> 16 & 1) };
    let mut nearest = bf16::ZERO;
    nearest.0 = (rounded >> 16) as u16;
    nearest
}

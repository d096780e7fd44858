//! A float's fields, and what depends on their sizes.

use std::f64::consts::FRAC_1_SQRT_2;
use std::marker::PhantomData;

use outboard_macros::math_helper;

use crate::Float;

/// The constants that differ between `f32` and `f64`. Those of type `f64` are used `as T`.
pub struct Format<T>(PhantomData<T>);

impl<T: Float> Format<T> {
    const IS_SINGLE: bool = T::BITS == 32;

    /// The bits after the point.
    pub const FRACTION: u32 = if Self::IS_SINGLE { 23 } else { 52 };
    /// How many of those lie in the [`high_word`].
    pub const HIGH_FRACTION: u32 = Self::FRACTION + 32 - T::BITS;
    pub const BIAS: i32 = if Self::IS_SINGLE { 127 } else { 1023 };
    /// The [`high_word`] of √½.
    pub const ROOT_HALF: u32 = match Self::IS_SINGLE {
        true => (FRAC_1_SQRT_2 as f32).to_bits(),
        false => (FRAC_1_SQRT_2.to_bits() >> 32) as u32,
    };

    /// From here on, every float is an integer.
    pub const WHOLE: f64 = (1u64 << Self::FRACTION) as f64;
    /// Here `2ˣ` is infinite and `2⁻ˣ` is zero, but their square roots are normal.
    pub const EXP2_LIMIT: f64 = 1.5 * Self::BIAS as f64;

    pub const fn either(single: f32, double: f64) -> f64 {
        if Self::IS_SINGLE { single as f64 } else { double }
    }
}

/// The sign, the exponent and the top of the fraction. SIMD lanes and GPUs work best in 32 bits.
#[math_helper]
pub fn high_word<T: Float>(x: T) -> u32 {
    if const { T::BITS == 32 } { x.to_bits() as u32 } else { (x.to_bits() >> 32) as u32 }
}

/// The bits of a float that has this [`high_word`], and zeros after it.
#[math_helper]
pub fn from_high_word<T: Float>(word: u32) -> T::Bits {
    if const { T::BITS == 32 } { word as T::Bits } else { (word as T::Bits) << 32 }
}

/// The integer nearest to `x * factor`, as a float and as an `i32`, if it is below 2²².
///
/// Adding a number whose last place is 1 does the rounding, and leaves the integer in the low bits.
#[math_helper]
pub fn nearest<T: Float>(x: T, factor: T) -> (T, i32) {
    let shift = const { 1.5 * Format::<T>::WHOLE } as T;
    let shifted = x * factor + shift;
    (shifted - shift, shifted.to_bits() as i32 - shift.to_bits() as i32)
}

/// `2ⁿ`, if that is normal.
#[math_helper]
pub fn power_of_two<T: Float>(n: i32) -> T {
    let word = (n + Format::<T>::BIAS) << Format::<T>::HIGH_FRACTION;
    T::from_bits(from_high_word::<T>(word as u32))
}

/// `x` with the lower half of its digits cleared, so that two such multiply exactly.
#[math_helper]
pub fn upper_half<T: Float>(x: T) -> T {
    T::from_bits(x.to_bits() & const { !0u64 << (Format::<T>::FRACTION / 2 + 1) } as T::Bits)
}

/// Whether `x` is positive, finite and not subnormal, in one comparison.
#[math_helper]
pub fn is_positive_normal<T: Float>(x: T) -> bool {
    let least = high_word(T::MIN_POSITIVE);
    high_word(x).wrapping_sub(least) < high_word(T::INFINITY) - least
}

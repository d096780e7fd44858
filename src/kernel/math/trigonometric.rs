//! An angle is a number of quarter turns, and a remainder of at most an eighth of a turn.

use std::f64::consts::FRAC_2_PI;

use outboard_macros::math_helper;

use super::bits::{Format, from_high_word, high_word, nearest, power_of_two};
use super::constants::TWO_OVER_PI;
use super::pair::{exact_sum, pair_product, pair_quotient};
use super::polynomials::{cos_tail, sin_tail};
use crate::Float;

/// The sine of an angle in radians.
#[math_helper]
pub fn sin<T: Float>(x: T) -> T {
    sin_cos(x).0
}

/// The cosine of an angle in radians.
#[math_helper]
pub fn cos<T: Float>(x: T) -> T {
    sin_cos(x).1
}

/// The sine and the cosine, for little more than the price of one.
#[math_helper]
pub fn sin_cos<T: Float>(x: T) -> (T, T) {
    let (quarters, sine, cosine) = reduced_sin_cos(x.abs());
    let (sine, cosine) = (sine.0 + sine.1, cosine.0 + cosine.1);
    let (sine, cosine) = if quarters & 1 == 0 { (sine, cosine) } else { (cosine, sine) };
    (
        flip(sine, (quarters << 30) as u32 ^ high_word(x)),
        flip(cosine, ((quarters + 1) << 30) as u32),
    )
}

/// The tangent of an angle in radians.
#[math_helper]
pub fn tan<T: Float>(x: T) -> T {
    let (quarters, sine, cosine) = reduced_sin_cos(x.abs());
    let (sine, cosine) = (exact_sum(sine.0, sine.1), exact_sum(cosine.0, cosine.1));
    let (above, below) = if quarters & 1 == 0 { (sine, cosine) } else { (cosine, sine) };
    flip(pair_quotient(above, below), (quarters << 31) as u32 ^ high_word(x))
}

/// Negates `x` if the top bit of `sign` is set.
#[math_helper]
fn flip<T: Float>(x: T, sign: u32) -> T {
    T::from_bits(x.to_bits() ^ from_high_word::<T>(sign & 0x8000_0000))
}

/// The quarter turns in a positive angle, and the sine and cosine of the rest, each as a sum.
#[math_helper]
fn reduced_sin_cos<T: Float>(x: T) -> (i32, (T, T), (T, T)) {
    let (quarters, r, low) = reduce(x);
    let square = r * r;
    let cosine = square * square * cos_tail(square);
    let (head, lost) = exact_sum(T::ONE, -0.5 as T * square);
    if fast_math!() {
        (quarters, (r, r * square * sin_tail(square)), (head, cosine))
    } else {
        (quarters, (r, r * square * sin_tail(square) + low), (head, cosine - r * low + lost))
    }
}

/// Subtracts quarter turns a part at a time, while those products are exact (Cody and Waite).
#[math_helper]
fn reduce<T: Float>(x: T) -> (i32, T, T) {
    let (n, quarters) = nearest(x, FRAC_2_PI as T);
    let exact = x - n * Format::<T>::QUARTER_TURN_1 as T - n * Format::<T>::QUARTER_TURN_2 as T;
    let third = n * Format::<T>::QUARTER_TURN_3 as T;
    let mut reduced = if fast_math!() {
        (quarters, exact - third - n * Format::<T>::QUARTER_TURN_4 as T, T::ZERO)
    } else {
        let r = exact - third;
        (quarters, r, exact - r - third - n * Format::<T>::QUARTER_TURN_4 as T)
    };
    if x > const { Format::<T>::either(6400.0, 1.6e6) } as T {
        reduced = reduce_huge(x);
    }
    reduced
}

/// Multiplies by those bits of 2/π that reach the last two places before the point, or come
/// after it (Payne and Hanek).
#[math_helper]
fn reduce_huge<T: Float>(x: T) -> (i32, T, T) {
    let one = const { 1u64 << Format::<T>::FRACTION };
    let mantissa = x.to_bits() as u64 & (one - 1) | one;
    let exponent = (high_word(x) >> Format::<T>::HIGH_FRACTION) as i32 - Format::<T>::BIAS;
    let first_bit = (exponent + 62) as u32 - Format::<T>::FRACTION;

    // Long multiplication in words, of which `high` and `low` keep the top four.
    let (mut high, mut low, mut carry) = (0u64, 0u64, 0u64);
    let words = const { T::BITS * 3 / 32 };
    for step in 0..words {
        let at = (first_bit / 32 + words - 1 - step) as usize;
        let both = (TWO_OVER_PI[at] as u64) << 32 | TWO_OVER_PI[at + 1] as u64;
        let word = both << (first_bit % 32) >> 32;
        let sum = (mantissa & 0xffff_ffff) * word + (carry & 0xffff_ffff);
        carry = (carry >> 32) + (sum >> 32) + (mantissa >> 32) * word;
        (high, low) = (sum << 32 | high >> 32, high << 32 | low >> 32);
    }
    let quarters = (high.wrapping_add(1 << 61) >> 62) as i32;

    // No float is within 2⁻⁶² of a quarter turn, so the magnitude's `high` is never zero.
    let sign = ((high << 2) as i64 >> 63) as u64;
    let (high, low) = ((high << 2 | low >> 62) ^ sign, (low << 2) ^ sign);
    let zeros = high.leading_zeros();
    let digits = high << zeros | low >> 1 >> (63 - zeros);
    let piece = const { 1.0 / (1 << 21) as f64 } as T;
    let (head, rest) =
        exact_sum((digits >> 43) as i32 as T, (digits >> 22 & 0x1f_ffff) as i32 as T * piece);
    let turns = exact_sum(head, rest + (digits >> 1 & 0x1f_ffff) as i32 as T * (piece * piece));

    let unit = flip(power_of_two::<T>(-21 - zeros as i32), sign as u32);
    let unit = if x.is_finite() { unit } else { T::NAN };
    let angle =
        pair_product(turns, (Format::<T>::HALF_PI_HIGH as T, Format::<T>::HALF_PI_LOW as T));
    let (r, low) = exact_sum(angle.0, angle.1);
    (quarters, r * unit, low * unit)
}

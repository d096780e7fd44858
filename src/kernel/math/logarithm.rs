//! `ln(x) = n ln(2) + ln(1 + f)`, where `1 + f` lies between √½ and √2.

use std::f64::consts::{LOG2_E, LOG10_E};

use outboard_macros::math_helper;

use super::bits::{Format, from_high_word, high_word, is_positive_normal, upper_half};
use super::pair::exact_sum;
use super::polynomials::{ln_fine_tail, ln_tail};
use crate::Float;

/// The natural logarithm.
#[math_helper]
pub fn ln<T: Float>(x: T) -> T {
    let (n, f) = split(x);
    natural(n, f, correction(f))
}

/// `ln(1 + x)`, accurate near zero.
#[math_helper]
pub fn ln_1p<T: Float>(x: T) -> T {
    let sum = T::ONE + x;
    let lost = if is_positive_normal(sum) { (x - (sum - T::ONE)) / sum } else { T::ZERO };
    let (n, f) = split(sum);
    natural(n, f, correction(f) + lost).copysign(x)
}

/// The logarithm to base 2.
#[math_helper]
pub fn log2<T: Float>(x: T) -> T {
    let (n, f) = split(x);
    let factor = (Format::<T>::LOG2_E_HIGH as T, Format::<T>::LOG2_E_LOW as T);
    let (high, low) = rebase(f, LOG2_E as T, factor);
    n + high + low
}

/// The logarithm to base 10.
#[math_helper]
pub fn log10<T: Float>(x: T) -> T {
    let (n, f) = split(x);
    let factor = (Format::<T>::LOG10_E_HIGH as T, Format::<T>::LOG10_E_LOW as T);
    let (high, low) = rebase(f, LOG10_E as T, factor);
    // Rounding only once makes powers of ten come out whole.
    let (sum, lost) = exact_sum(n * Format::<T>::LOG10_2_HIGH as T, high);
    if n.is_finite() { sum + (n * Format::<T>::LOG10_2_LOW as T + low + lost) } else { n }
}

/// The logarithm to any base.
#[math_helper]
pub fn log<T: Float>(x: T, base: T) -> T {
    log2(x) / log2(base)
}

/// `ln(x)` to about ten more bits, which `powf` multiplies up. The second part is a NaN unless
/// the first is finite.
#[math_helper]
pub fn fine_ln<T: Float>(x: T) -> (T, T) {
    let (n, f) = split(x);
    // `s` is cut short so that its products are exact, and the slope of `atanh` makes up for that.
    let inverse = (2.0 as T + f).recip();
    let (s, f_high) = (upper_half(f * inverse), upper_half(f));
    let cut = (f - (s + s) - s * f_high - s * (f - f_high)) * inverse;
    let (square, third) = (s * s, const { 1.0 / 3.0 } as T);
    let made_up = (cut + cut) / (T::ONE - square - s * cut);

    // The series is `2s + 2s³/3 + ..`, and its second term too needs more than one float.
    let square_high = upper_half(square);
    let (cubes, cubes_low) = (square_high * (s + s), (square - square_high) * (s + s));
    let term = cubes * third;
    let term_low = (cubes - (term + term) - term + cubes_low) * third;
    let rest = square * square * s * ln_fine_tail(square) + (term_low + made_up);

    let first = exact_sum(n * Format::<T>::LN_2_HIGH as T, s + s);
    let second = exact_sum(first.0, term);
    let low = first.1 + second.1 + n * Format::<T>::LN_2_LOW as T + rest;
    if n.is_finite() { exact_sum(second.0, low) } else { (n, T::NAN) }
}

/// Gives `n` and `f`. If the logarithm is not finite, `n` is that logarithm and `f` is finite.
#[math_helper]
fn split<T: Float>(x: T) -> (T, T) {
    let (mut x, mut offset) = (x, T::ZERO);
    if !is_positive_normal(x) {
        (x, offset) = normalise(x);
    }
    let shift = Format::<T>::HIGH_FRACTION;
    let n = high_word(x).wrapping_sub(Format::<T>::ROOT_HALF) as i32 >> shift;
    let mantissa = T::from_bits(x.to_bits().wrapping_sub(from_high_word::<T>((n << shift) as u32)));
    (n as T + offset, mantissa - T::ONE)
}

/// A normal number, and what to add to its logarithm to base 2.
#[math_helper]
fn normalise<T: Float>(x: T) -> (T, T) {
    if x > T::ZERO && x < T::INFINITY {
        (x * Format::<T>::WHOLE as T, -(Format::<T>::FRACTION as T))
    } else if x == T::ZERO {
        (T::ONE, T::NEG_INFINITY)
    } else {
        (T::ONE, if x > T::ZERO { x } else { T::NAN })
    }
}

/// `ln(1 + f) - f`, from `ln(1 + f) = 2 atanh(s)` and `2s = f - sf`.
#[math_helper]
fn correction<T: Float>(f: T) -> T {
    let s = f / (2.0 as T + f);
    let square = s * s;
    s * (square * ln_tail(square) - f)
}

/// `n ln(2) + f + small`. Both parts of `ln(2)` are positive, so an infinite `n` comes through.
#[math_helper]
fn natural<T: Float>(n: T, f: T, small: T) -> T {
    (n * Format::<T>::LN_2_HIGH as T + f) + (n * Format::<T>::LN_2_LOW as T + small)
}

/// `factor * ln(1 + f)`, as an exact product and the rest.
#[math_helper]
fn rebase<T: Float>(f: T, factor: T, parts: (T, T)) -> (T, T) {
    let high = upper_half(f);
    (high * parts.0, (f - high + correction(f)) * factor + high * parts.1)
}

//! Twice the precision, as a float and the small remainder that it leaves.

use outboard_macros::math_helper;

use super::bits::upper_half;
use crate::Float;

/// `large + small` exactly, if `large` is zero or has no less an exponent.
#[math_helper]
pub fn exact_sum<T: Float>(large: T, small: T) -> (T, T) {
    let sum = large + small;
    (sum, (large - sum) + small)
}

/// `a * b`, to about twice the precision.
#[math_helper]
pub fn exact_product<T: Float>(a: T, b: T) -> (T, T) {
    let product = a * b;
    let (a_high, b_high) = (upper_half(a), upper_half(b));
    let (a_low, b_low) = (a - a_high, b - b_high);
    (product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low)
}

/// The product of two pairs.
#[math_helper]
pub fn pair_product<T: Float>(a: (T, T), b: (T, T)) -> (T, T) {
    let (high, low) = exact_product(a.0, b.0);
    (high, low + (a.0 * b.1 + a.1 * b.0))
}

/// The quotient of two pairs, with one more rounding than it need have.
#[math_helper]
pub fn pair_quotient<T: Float>(above: (T, T), below: (T, T)) -> T {
    let rough = above.0 / below.0;
    if fast_math!() { rough } else { rough + (above.1 - rough * below.1) / below.0 }
}

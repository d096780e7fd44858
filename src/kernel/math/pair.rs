//! Twice the precision, as a float and the small remainder that it leaves.

use super::bits::upper_half;
use crate::kernel::Float;
use crate::offload;

/// `large + small` exactly, if `large` is zero or has no less an exponent.
#[offload(helper)]
pub fn exact_sum<T: Float>(large: T, small: T) -> (T, T) {
    let sum = large + small;
    (sum, (large - sum) + small)
}

/// `a * b`, to about twice the precision.
#[offload(helper)]
pub fn exact_product<T: Float>(a: T, b: T) -> (T, T) {
    let product = a * b;
    let (a_high, b_high) = (upper_half(a), upper_half(b));
    let (a_low, b_low) = (a - a_high, b - b_high);
    (product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low)
}

#[offload(helper)]
pub fn pair_product<T: Float>(a: (T, T), b: (T, T)) -> (T, T) {
    let (high, low) = exact_product(a.0, b.0);
    (high, low + (a.0 * b.1 + a.1 * b.0))
}

#[offload(helper)]
pub fn pair_quotient<T: Float>(a: (T, T), b: (T, T)) -> (T, T) {
    let inverse = b.0.recip();
    let high = a.0 * inverse;
    let taken = exact_product(high, b.0);
    (high, ((a.0 - taken.0) - taken.1 + (a.1 - high * b.1)) * inverse)
}

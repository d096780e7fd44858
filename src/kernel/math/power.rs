//! Powers and roots.

use outboard_macros::math_helper;

use super::bits::{Format, power_of_two};
use super::exponential::{bounded, exp, reduce, scale};
use super::logarithm::{fine_ln, ln};
use super::pair::exact_product;
use crate::Float;

/// `xʸ`
#[math_helper]
pub fn powf<T: Float>(x: T, y: T) -> T {
    let magnitude = if fast_math!() {
        exp(y * ln(x.abs()))
    } else {
        let logarithm = fine_ln(x.abs());
        let (high, low) = exact_product(y, logarithm.0);
        // Out of bounds, the low part may be huge or NaN.
        let exponent = bounded(high);
        let low = if exponent == high { y * logarithm.1 + low } else { T::ZERO };
        let (n, r, rest) = reduce(exponent, low);
        scale(T::ONE + (r + rest), n)
    };
    if x > T::ZERO && !magnitude.is_nan() { magnitude } else { special_power(x, y, magnitude) }
}

/// For a base that is not positive, and where the exponent of `e` was zero times infinity.
#[math_helper]
fn special_power<T: Float>(x: T, y: T, magnitude: T) -> T {
    let half = 0.5 as T * y;
    let is_whole = y.trunc() == y;
    if y == T::ZERO || x == T::ONE || x == -T::ONE && y.is_infinite() {
        T::ONE
    } else if is_whole && half.trunc() != half {
        magnitude.copysign(x)
    } else if !is_whole && x < T::ZERO && x > T::NEG_INFINITY {
        T::NAN
    } else {
        magnitude
    }
}

/// The cube root.
#[math_helper]
pub fn cbrt<T: Float>(x: T) -> T {
    let third = const { 1.0 / 3.0 } as T;
    // A step of Newton's method squares the guess's error.
    let guess = exp(ln(x.abs()) * third).copysign(x);
    let root = guess + (x / (guess * guess) - guess) * third;
    if root.is_nan() { x } else { root }
}

/// `√(x² + y²)`, without overflow or underflow on the way.
#[math_helper]
pub fn hypot<T: Float>(x: T, y: T) -> T {
    let sum = x * x + y * y;
    let least = T::MIN_POSITIVE * Format::<T>::WHOLE as T;
    if (sum >= least) & (sum < T::INFINITY) {
        sum.sqrt()
    } else if x.is_infinite() || y.is_infinite() {
        T::INFINITY
    } else {
        let step = const { Format::<T>::BIAS * 3 / 4 };
        let n = if sum < least { step } else { -step };
        let (x, y) = (x * power_of_two::<T>(n), y * power_of_two::<T>(n));
        (x * x + y * y).sqrt() * power_of_two::<T>(-n)
    }
}

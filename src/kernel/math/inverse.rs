//! The inverse trigonometric functions: a small angle, added to a number of quarter turns.

use outboard_macros::math_helper;

use super::bits::Format;
use super::pair::exact_sum;
use super::polynomials::{asin_tail, atan_tail};
use crate::Float;

/// The arcsine, between −π/2 and π/2.
#[math_helper]
pub fn asin<T: Float>(x: T) -> T {
    let (is_folded, s, tail) = small_asin(x.abs());
    let angle = if is_folded { turned(T::ONE, -2.0 as T, s, tail) } else { s + tail };
    angle.copysign(x)
}

/// The arccosine, between 0 and π.
#[math_helper]
pub fn acos<T: Float>(x: T) -> T {
    let (is_folded, s, tail) = small_asin(x.abs());
    let sign = T::ONE.copysign(x);
    let (quarters, factor) = if is_folded { (T::ONE - sign, sign + sign) } else { (T::ONE, -sign) };
    turned(quarters, factor, s, tail)
}

/// The arctangent, between −π/2 and π/2.
#[math_helper]
pub fn atan<T: Float>(x: T) -> T {
    let is_steep = x.abs() > T::ONE;
    let t = if is_steep { x.abs().recip() } else { x.abs() };
    let (quarters, sign) = if is_steep { (T::ONE, -T::ONE) } else { (T::ZERO, T::ONE) };
    turned(quarters, sign, t, t * t * t * atan_tail(t * t)).copysign(x)
}

/// The angle of the point `(x, y)`, between −π and π.
#[math_helper]
pub fn atan2<T: Float>(y: T, x: T) -> T {
    let (rise, run) = (y.abs(), x.abs());
    let is_steep = rise > run;
    let (near, far) = if is_steep { (run, rise) } else { (rise, run) };
    // Two zeros or two infinities have no quotient.
    let tie = if far == T::ZERO { T::ZERO } else { T::ONE };
    let t = if near == far { tie } else { near / far };

    let sign = T::ONE.copysign(x);
    let (quarters, sign) = if is_steep { (T::ONE, -sign) } else { (T::ONE - sign, sign) };
    turned(quarters, sign, t, t * t * t * atan_tail(t * t)).copysign(y)
}

/// `asin(s)` as `s` and a tail. Above one half it folds: `asin(x) = π/2 - 2 asin(√((1 - x) / 2))`.
#[math_helper]
fn small_asin<T: Float>(x: T) -> (bool, T, T) {
    let is_folded = x > 0.5 as T;
    let square = if is_folded { 0.5 as T - 0.5 as T * x } else { x * x };
    let s = if is_folded { square.sqrt() } else { x };
    (is_folded, s, s * square * asin_tail(square))
}

/// `quarters π/2 + factor (head + tail)`, rounded once.
#[math_helper]
fn turned<T: Float>(quarters: T, factor: T, head: T, tail: T) -> T {
    let (sum, lost) = exact_sum(quarters * Format::<T>::HALF_PI_HIGH as T, factor * head);
    sum + (factor * tail + (quarters * Format::<T>::HALF_PI_LOW as T + lost))
}

//! `eˣ = 2ⁿ eʳ`, where `|r|` is at most `ln(2) / 2`.

use std::f64::consts::{LN_2, LOG2_E};

use outboard_macros::math_helper;

use super::bits::{Format, nearest, power_of_two};
use super::polynomials::exp_tail;
use crate::Float;

/// `eˣ`
#[math_helper]
pub fn exp<T: Float>(x: T) -> T {
    if fast_math!() {
        quick_exp(x)
    } else {
        let (n, r, rest) = reduce(bounded(x), T::ZERO);
        scale(T::ONE + (r + rest), n)
    }
}

/// Scales in one step, and gives zero in place of the least normal numbers and all below.
#[math_helper]
fn quick_exp<T: Float>(x: T) -> T {
    // At these bounds the exponent field of `2ⁿ⁻¹` is that of zero, and of infinity.
    let least = const { (1 - Format::<T>::BIAS) as f64 * LN_2 } as T;
    let greatest = const { (2 + Format::<T>::BIAS) as f64 * LN_2 } as T;
    let x = x.clamp(least, greatest);

    let (whole, n) = nearest(x, LOG2_E as T);
    let r = x - whole * Format::<T>::LN_2_HIGH as T - whole * Format::<T>::LN_2_LOW as T;
    ((r * r * exp_tail(r) + r) * 2.0 as T + 2.0 as T) * power_of_two::<T>(n - 1)
}

/// `2ˣ`
#[math_helper]
pub fn exp2<T: Float>(x: T) -> T {
    let limit = Format::<T>::EXP2_LIMIT as T;
    let x = x.clamp(-limit, limit);
    let (whole, n) = nearest(x, T::ONE);
    let r = (x - whole) * LN_2 as T;
    scale(T::ONE + (r * r * exp_tail(r) + r), n)
}

/// `eˣ - 1`, accurate near zero.
#[math_helper]
pub fn exp_m1<T: Float>(x: T) -> T {
    let (n, r, rest) = reduce(bounded(x), T::ZERO);
    if n.abs() < Format::<T>::BIAS {
        let power = power_of_two::<T>(n);
        (power - T::ONE + power * r + power * rest).copysign(x)
    } else {
        scale(T::ONE + (r + rest), n) - T::ONE
    }
}

/// Gives `n`, `r` and `rest` such that `e^(x + low)` is `2ⁿ (1 + r + rest)`.
#[math_helper]
pub fn reduce<T: Float>(x: T, low: T) -> (i32, T, T) {
    let (whole, n) = nearest(x, LOG2_E as T);
    let exact = x - whole * Format::<T>::LN_2_HIGH as T;
    let small = low - whole * Format::<T>::LN_2_LOW as T;
    let r = exact + small;
    (n, exact, r * r * exp_tail(r) + small)
}

/// Brings `x` to where `eˣ` has overflowed or underflowed, but [`scale`] still works.
#[math_helper]
pub fn bounded<T: Float>(x: T) -> T {
    let limit = const { Format::<T>::EXP2_LIMIT * LN_2 } as T;
    x.clamp(-limit, limit)
}

/// `2ⁿ y` in two steps, since `2ⁿ` itself may not be a normal number.
#[math_helper]
pub fn scale<T: Float>(y: T, n: i32) -> T {
    y * power_of_two::<T>(n >> 1) * power_of_two::<T>(n - (n >> 1))
}

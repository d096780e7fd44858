//! The error function and its complement.

use outboard_macros::math_helper;

use super::bits::{Format, power_of_two};
use super::exponential::{reduce, scale};
use super::pair::{exact_product, exact_sum, pair_quotient};
use super::polynomials::{erf_near_zero, erfc_excess, ln_erfc};
use crate::Float;

/// The error function.
#[math_helper]
pub fn erf<T: Float>(x: T) -> T {
    if x.abs() < T::ONE {
        x * erf_near_zero(x * x) + x
    } else {
        // From here on it rounds to 1.
        let limit = const { Format::<T>::either(4.0, 6.0) } as T;
        let a = if x.abs() > limit { limit } else { x.abs() };
        let (n, r, rest) = reduce(ln_erfc(a - T::ONE), T::ZERO);
        (T::ONE - (T::ONE + (r + rest)) * power_of_two::<T>(n)).copysign(x)
    }
}

/// `1 - erf(x)`, accurate where that is small.
#[math_helper]
pub fn erfc<T: Float>(x: T) -> T {
    if x.abs() < 0.5 as T {
        let (head, lost) = exact_sum(T::ONE, -x);
        head + (lost - x * erf_near_zero(x * x))
    } else {
        let tail = far_erfc(x.abs());
        if x < T::ZERO { 2.0 as T - tail } else { tail }
    }
}

/// `exp(-x² - ln √π) / (x + h)`, in which the fitted `h` is only a small part.
#[math_helper]
fn far_erfc<T: Float>(x: T) -> T {
    // From here on it rounds to 0.
    let limit = const { Format::<T>::either(10.5, 27.5) } as T;
    let x = if x > limit { limit } else { x };
    let t = (x + 2.0 as T).recip();
    let below = exact_sum(x, t * erfc_excess(t - 0.25 as T));

    let (square, constant) = (exact_product(x, x), Format::<T>::LN_ROOT_PI_HIGH as T);
    let (high, lost) = if square.0 > constant {
        exact_sum(square.0, constant)
    } else {
        exact_sum(constant, square.0)
    };
    let (n, r, rest) = reduce(-high, -(lost + square.1 + Format::<T>::LN_ROOT_PI_LOW as T));
    let above = exact_sum(T::ONE, r + rest);
    scale(pair_quotient(above, below), n)
}

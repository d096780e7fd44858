//! The hyperbolic functions and their inverses.

use outboard_macros::math_helper;

use super::bits::Format;
use super::exponential::{bounded, exp, reduce, scale};
use super::logarithm::ln_1p;
use super::polynomials::{sinh_tail, tanh_tail};
use crate::Float;

/// The hyperbolic sine.
#[math_helper]
pub fn sinh<T: Float>(x: T) -> T {
    if x.abs() < T::ONE {
        x * x * x * sinh_tail(x * x) + x
    } else {
        let half = half_exp(x.abs());
        (half - 0.25 as T / half).copysign(x)
    }
}

/// The hyperbolic cosine.
#[math_helper]
pub fn cosh<T: Float>(x: T) -> T {
    let half = half_exp(x.abs());
    half + 0.25 as T / half
}

/// The hyperbolic tangent.
#[math_helper]
pub fn tanh<T: Float>(x: T) -> T {
    let a = x.abs();
    let magnitude = if a < 0.625 as T {
        a * a * a * tanh_tail(a * a) + a
    } else {
        T::ONE - 2.0 as T / (exp(a + a) + T::ONE)
    };
    magnitude.copysign(x)
}

/// The inverse hyperbolic sine.
#[math_helper]
pub fn asinh<T: Float>(x: T) -> T {
    let a = x.abs();
    ln_1p_or_twice(a + a * a / (T::ONE + (a * a + T::ONE).sqrt()), a).copysign(x)
}

/// The inverse hyperbolic cosine.
#[math_helper]
pub fn acosh<T: Float>(x: T) -> T {
    let t = if x < T::ONE { T::NAN } else { x - T::ONE };
    ln_1p_or_twice(t + (t * t + (t + t)).sqrt(), t)
}

/// The inverse hyperbolic tangent.
#[math_helper]
pub fn atanh<T: Float>(x: T) -> T {
    let (a, twice) = (x.abs(), 2.0 as T * x.abs());
    let gap = if a > T::ONE { T::NAN } else { T::ONE - a };
    (0.5 as T * ln_1p(twice + twice * a / gap)).copysign(x)
}

/// `eˣ / 2`, which is finite a little further than `eˣ`.
#[math_helper]
fn half_exp<T: Float>(x: T) -> T {
    let (n, r, rest) = reduce(bounded(x), T::ZERO);
    scale(T::ONE + (r + rest), n - 1)
}

/// `ln(1 + sum)`, where for a large `x` the sum is `2x`, or has overflowed on the way there.
#[math_helper]
fn ln_1p_or_twice<T: Float>(sum: T, x: T) -> T {
    let is_large = x > Format::<T>::WHOLE as T;
    let (argument, offset) =
        if is_large { (x, std::f64::consts::LN_2 as T) } else { (sum, T::ZERO) };
    ln_1p(argument) + offset
}

//! Seeded arguments that reach every branch of every function.

use std::f64::consts::FRAC_PI_2;

use fastrand::Rng;

use crate::Real;

/// Every pair of special values, and then `count` pairs of mixed kinds.
pub fn arguments<T: Real>(seed: u64, count: usize) -> (Vec<T>, Vec<T>) {
    let (special, rng) = (special::<T>(), &mut Rng::with_seed(seed));
    let pairs = special.iter().flat_map(|&x| special.iter().map(move |&y| (x, y)));
    pairs.chain((0..count).map(|_| pair(rng))).unzip()
}

fn special<T: Real>() -> Vec<T> {
    // The floats that come nearest of all to a multiple of π/2.
    let near_a_turn = [16367173.0 * 2f64.powi(72), 6381956970095103.0 * 2f64.powi(797)];
    let plain = [0.0, 0.5, 0.625, 1.0, 2.0, 3.0, 10.0, 1e30].into_iter().chain(near_a_turn);
    let least = T::MIN_POSITIVE * T::EPSILON;
    let limits = [least, T::MIN_POSITIVE, T::EPSILON, T::MAX, T::INFINITY, T::NAN];
    plain.map(T::narrow).chain(limits).flat_map(|x| [x, -x]).collect()
}

fn pair<T: Real>(rng: &mut Rng) -> (T, T) {
    let x = one::<T>(rng);
    let y = match rng.u8(..4) {
        0 => return (x, one(rng)),
        1 => x.wide() * signed(rng) * 3.0,
        2 => rng.i32(-40..40).into(),
        // A power anywhere between underflow and overflow.
        _ => signed(rng) * exponents::<T>() / x.wide().abs().log2(),
    };
    (x, T::narrow(y))
}

fn one<T: Real>(rng: &mut Rng) -> T {
    let (uniform, sign) = (signed(rng), signed(rng).signum());
    T::narrow(match rng.u8(..9) {
        0 => any::<T>(rng),
        1 => uniform,
        2 => 2.5 * uniform,
        3 => 30.0 * uniform,
        4 => exponents::<T>() * uniform,
        5 => sign * (30.0 * uniform).exp2(),
        6 => sign + uniform * (-50.0 * rng.f64()).exp2(),
        7 => sign * (22.0 * rng.f64()).exp2().round() * FRAC_PI_2,
        _ => T::MIN_POSITIVE.wide() * 4.0 * uniform,
    })
}

/// Any bit pattern but a signalling NaN, which Rust need not tell from a quiet one.
fn any<T: Real>(rng: &mut Rng) -> f64 {
    let x: T = bytemuck::pod_read_unaligned(&rng.u64(..).to_ne_bytes()[..size_of::<T>()]);
    if x.wide().is_nan() { f64::NAN } else { x.wide() }
}

fn signed(rng: &mut Rng) -> f64 {
    2.0 * rng.f64() - 1.0
}

/// A little more than the binades from 1 down to the least subnormal.
fn exponents<T: Real>() -> f64 {
    2.0 - (T::MIN_POSITIVE * T::EPSILON).wide().log2()
}

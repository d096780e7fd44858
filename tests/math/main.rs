//! The elementary functions keep their error bounds, and give a launch and the host the same bits.
//!
//! The reference is `pxfm`'s correctly rounded `f64` functions. They give an `f32`'s error exactly,
//! and an `f64`'s to the nearest ulp; `dense.py` measures that exactly too.

mod inputs;

use std::io::Write;

use outboard::kernel::math;
use outboard::{Float, Offload, Result, offload};

trait Real: Float {
    fn wide(self) -> f64;
    fn narrow(wide: f64) -> Self;
}

impl Real for f32 {
    fn wide(self) -> f64 {
        self.into()
    }

    fn narrow(wide: f64) -> Self {
        wide as f32
    }
}

impl Real for f64 {
    fn wide(self) -> f64 {
        self
    }

    fn narrow(wide: f64) -> Self {
        wide
    }
}

fn same<T: Real>(a: T, b: T) -> bool {
    a.wide().to_bits() == b.wide().to_bits() || a.wide().is_nan() && b.wide().is_nan()
}

/// The error in units of the last place. Zeros, infinities and NaN must match exactly.
fn ulps<T: Real>(got: T, truth: f64) -> f64 {
    let (rounded, wide) = (T::narrow(truth), got.wide());
    if !rounded.wide().is_finite() || !wide.is_finite() || truth == 0.0 && T::BITS == 32 {
        return if same(got, rounded) { 0.0 } else { f64::INFINITY };
    }
    if wide.is_sign_negative() != truth.is_sign_negative() {
        return f64::INFINITY;
    }
    let binade = f64::from_bits(truth.to_bits() & f64::INFINITY.to_bits());
    (wide - truth).abs() / (binade.max(T::MIN_POSITIVE.wide()) * T::EPSILON.wide())
}

type Launch<T> = fn(Vec<T>, Vec<T>, &mut [T]) -> Offload<'_, ()>;

struct Function<T> {
    name: &'static str,
    bound: f64,
    on_host: fn(T, T) -> T,
    launch: Launch<T>,
    reference: fn(f64, f64) -> f64,
}

impl<T: Real> Function<T> {
    /// Gives each `[x, y, result]` and its error.
    fn sample(&self, seed: u64, count: usize) -> Result<Vec<([T; 3], f64)>> {
        let (x, y) = inputs::arguments::<T>(seed, count);
        let mut results = vec![T::ZERO; x.len()];
        futures::executor::block_on((self.launch)(x.clone(), y.clone(), &mut results))?;
        let judge = |((x, y), got): ((T, T), T)| {
            assert!(same(got, (self.on_host)(x, y)), "{} of {x:?}, {y:?} on the host", self.name);
            ([x, y, got], ulps(got, (self.reference)(x.wide(), y.wide())))
        };
        Ok(x.into_iter().zip(y).zip(results).map(judge).collect())
    }

    fn check(&self, seeds: u64, count: usize) -> Result<()> {
        let mut worst = ([T::ZERO; 3], 0.0);
        for seed in 0..seeds {
            let samples = self.sample(seed, count)?.into_iter().chain([worst]);
            worst = samples.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
        }
        let (([x, y, got], error), name) = (worst, self.name);
        println!("{name}, f{}: {error:.2} ulp, giving {got:?} at {x:?}, {y:?}", T::BITS);
        let allowed = if T::BITS == 64 { (self.bound + 0.499).floor() } else { self.bound };
        assert!(error <= allowed, "{name} is over its bound of {}", self.bound);
        Ok(())
    }

    /// Leaves samples for `dense.py`.
    fn save(&self, count: usize) -> Result<()> {
        let path = format!("{}/{}.samples", env!("CARGO_TARGET_TMPDIR"), self.name);
        let samples: Vec<_> = self.sample(0, count)?.into_iter().map(|(row, _)| row).collect();
        std::fs::File::create(path).unwrap().write_all(bytemuck::cast_slice(&samples)).unwrap();
        Ok(())
    }
}

macro_rules! functions {
    ($($name:ident($x:ident $(, $y:ident)?) within $bound:literal of $reference:path;)*) => {$(
        mod $name {
            use super::*;

            #[offload(kernel)]
            fn apply<T: Float>($x: &T, _y: &T, #[out] result: &mut T) {
                $(let $y = *_y;)?
                *result = $x.$name($($y)?);
            }

            fn function<T: Real>() -> Function<T> {
                Function {
                    name: stringify!($name),
                    bound: $bound,
                    on_host: |$x, _y| { $(let $y = _y;)? math::$name($x $(, $y)?) },
                    launch: |x, y, results| apply(x, y, results),
                    reference: |$x, _y| { $(let $y = _y;)? $reference($x $(, $y)?) },
                }
            }

            #[test]
            fn keeps_its_bound() -> Result<()> {
                function::<f32>().check(1, 3000)?;
                function::<f64>().check(1, 3000)
            }

            #[test]
            #[ignore = "takes minutes: the book says how to run it"]
            fn keeps_its_bound_densely() -> Result<()> {
                function::<f64>().save(1 << 20)?;
                function::<f32>().check(256, 1 << 16)?;
                function::<f64>().check(16, 1 << 16)
            }
        }
    )*};
}

functions! {
    exp(x) within 2.0 of pxfm::f_exp;
    exp2(x) within 2.0 of pxfm::f_exp2;
    exp_m1(x) within 2.0 of pxfm::f_expm1;
    ln(x) within 2.0 of pxfm::f_log;
    ln_1p(x) within 2.0 of pxfm::f_log1p;
    log2(x) within 2.0 of pxfm::f_log2;
    log10(x) within 2.0 of pxfm::f_log10;
    powf(x, y) within 2.0 of pxfm::f_pow;
    cbrt(x) within 2.0 of pxfm::f_cbrt;
    hypot(x, y) within 2.0 of pxfm::f_hypot;
    sin(x) within 2.0 of pxfm::f_sin;
    cos(x) within 2.0 of pxfm::f_cos;
    tan(x) within 2.0 of pxfm::f_tan;
    asin(x) within 2.0 of pxfm::f_asin;
    acos(x) within 2.0 of pxfm::f_acos;
    atan(x) within 2.0 of pxfm::f_atan;
    atan2(x, y) within 2.0 of pxfm::f_atan2;
    sinh(x) within 2.0 of pxfm::f_sinh;
    cosh(x) within 2.0 of pxfm::f_cosh;
    tanh(x) within 2.0 of pxfm::f_tanh;
    asinh(x) within 3.0 of pxfm::f_asinh;
    acosh(x) within 3.0 of pxfm::f_acosh;
    atanh(x) within 3.0 of pxfm::f_atanh;
    erf(x) within 2.0 of pxfm::f_erf;
    erfc(x) within 3.0 of pxfm::f_erfc;
}

#[test]
fn what_has_an_exact_answer_gets_it() {
    fn check<T: Real>(digits: i32) {
        let of = T::narrow;
        for n in 0..=digits {
            assert_eq!(math::log10(of(10f64.powi(n))), of(n.into()));
            assert_eq!(math::powf(of(10.0), of(n.into())), of(10f64.powi(n)));
        }
        for n in -149..128 {
            assert_eq!(math::exp2(of(n.into())), of(2f64.powi(n)));
            assert_eq!(math::log2(of(2f64.powi(n))), of(n.into()));
        }
        for n in (-200..200).map(f64::from) {
            assert_eq!(math::cbrt(of(n * n * n)), of(n));
            assert_eq!(math::powf(of(n), of(2.0)), of(n * n));
            assert_eq!(math::powf(of(n * n), of(0.5)), of(n.abs()));
            assert_eq!(math::hypot(of(3.0 * n), of(4.0 * n)), of(5.0 * n.abs()));
        }
        assert_eq!(math::log(of(1024.0), of(4.0)), of(5.0));
    }
    check::<f32>(10);
    check::<f64>(22);
}

#[tokio::test]
async fn fast_math_stays_close() -> Result<()> {
    #[offload(kernel, fast_math)]
    fn quickly(x: &f32, #[out] results: &mut [f32; 6]) {
        let (sine, cosine) = x.sin_cos();
        *results = [(1.0 / x).exp(), x.ln(), x.powf(1.7), sine, cosine, x.tan()];
    }

    let x: Vec<_> = (1..4000).map(|n| (n * n) as f32 / 64.0).collect();
    let mut results = vec![[0.0; 6]; x.len()];
    quickly(&x, &mut results).await?;
    for (x, got) in x.into_iter().zip(results) {
        let (wide, inverse, power) = (x.wide(), (1.0 / x).wide(), 1.7f32.wide());
        let truths =
            [inverse.exp(), wide.ln(), wide.powf(power), wide.sin(), wide.cos(), wide.tan()];
        let bounds = [2.0, 2.0, 2.0 + 3.0 * (power * wide.ln()).abs(), 3.0, 3.0, 5.0];
        for ((got, truth), bound) in got.into_iter().zip(truths).zip(bounds) {
            assert!(ulps(got, truth) <= bound, "{got} for {truth} at {x}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_fast_exp_still_overflows_and_underflows() -> Result<()> {
    #[offload(kernel, fast_math)]
    fn quickly<T: Float>(x: &mut T) {
        *x = x.exp();
    }

    async fn check<T: Real>() -> Result<()> {
        let (x, _) = inputs::arguments::<T>(0, 3000);
        let mut results = x.clone();
        quickly(&mut results).await?;
        for (x, got) in x.into_iter().zip(results) {
            let truth = x.wide().exp();
            let is_flushed = got == T::ZERO && truth < 1.5 * T::MIN_POSITIVE.wide();
            assert!(is_flushed || ulps(got, truth) <= 2.0, "{got:?} for {truth:?} at {x:?}");
        }
        Ok(())
    }
    check::<f32>().await?;
    check::<f64>().await
}

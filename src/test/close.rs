//! `assert_close!`

use std::fmt::{self, Debug, Write};

use crate::backend::sim::{World, block_on};
use crate::{Buffer, Mapped, MappedMut, Mirror, Offload, Result, View, ViewMut};

/// Asserts that floats are close to the expected ones, element by element. A failure shows how
/// many differ, the first of them and the worst.
///
/// Each side is a slice, an array, a `Vec`, a mapping or a single float; or a buffer, a mirror or
/// a view, which is read first. The tolerances come next, and an element passes if it is within any:
///
/// | Tolerance | Bound |
/// |---|---|
/// | `ulps = 2` | the number of floats from one to the other; without any tolerance, 4 |
/// | `rel = 1e-6` or `relative = ..` | the difference over the expected magnitude |
/// | `abs = 1e-9` or `absolute = ..` | the difference, for values near zero |
///
/// A NaN is close only to a NaN, and an infinity to itself. A message may follow, as in `assert!`.
///
/// ```
/// # use outboard::assert_close;
/// # futures::executor::block_on(async {
/// # let device = outboard::Device::open("sim").await?;
/// let buffer = device.upload(vec![0.1f32 + 0.2, 1e-9]).await?;
/// assert_close!(buffer, [0.3, 0.0], ulps = 1, abs = 1e-6);
/// assert_close!(buffer.read().await?[0], 0.3, rel = 1e-6, "in round {}", 1);
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
#[macro_export]
macro_rules! assert_close {
    (@options $sides:tt $tolerance:expr; $name:ident = $bound:expr $(, $($rest:tt)*)?) => {
        $crate::assert_close!(@options $sides $tolerance.$name($bound); $($($rest)*)?)
    };
    (@options ($actual:expr, $expected:expr) $tolerance:expr; $($($message:tt)+)?) => {{
        #[allow(unused_imports)]
        use $crate::test::close::Floats as _;
        if let Some(mismatch) = $tolerance.compare(&($actual).floats(), &($expected).floats()) {
            ::core::panic!(
                "assertion failed: `{}` is close to `{}`{}\n{mismatch}",
                ::core::stringify!($actual),
                ::core::stringify!($expected),
                ::std::string::String::new() $(+ ": " + &::std::format!($($message)+))?,
            );
        }
    }};
    ($actual:expr, $expected:expr $(, $($rest:tt)*)?) => {
        $crate::assert_close!(@options ($actual, $expected) $crate::test::close::Tolerance::default(); $($($rest)*)?)
    };
}

const DEFAULT_ULPS: u64 = 4;

/// `f32` or `f64`.
pub trait Real: bytemuck::Pod + Debug + Into<f64> + Send + Sync {
    /// Its place among all floats in order. Both zeros are at 0.
    fn rank(self) -> i64;
}

macro_rules! reals {
    ($($float:ty),*) => {$(
        impl Real for $float {
            fn rank(self) -> i64 {
                let magnitude = self.abs().to_bits() as i64;
                if self < 0.0 { -magnitude } else { magnitude }
            }
        }
    )*};
}
reals!(f32, f64);

/// What can be compared. A read that fails gives its error.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a float, nor a slice or a buffer of them"
)]
pub trait Floats<T> {
    fn floats(&self) -> Result<Vec<T>>;
}

impl<T: Real> Floats<T> for T {
    fn floats(&self) -> Result<Vec<T>> {
        Ok(vec![*self])
    }
}

macro_rules! sequences {
    ($it:ident => $read:expr; $([$($generics:tt)*] $ty:ty),*) => {$(
        impl<T: Real, $($generics)*> Floats<T> for $ty {
            #[track_caller]
            fn floats(&self) -> Result<Vec<T>> {
                let $it = self;
                $read
            }
        }
    )*};
}
sequences!(it => Ok(it.to_vec()); [] [T], [const N: usize] [T; N], [] Vec<T>, [] Mapped<T>, [] MappedMut<T>);
sequences!(it => fetch(it.read()); [] Buffer<T>, [] Mirror<T>, [] View<'_, T>, [] ViewMut<'_, T>);

/// Unwinds a test whose assertion has met an injected fault, since it cannot return that `Err`.
pub(super) struct MetFault;

fn fetch<T>(read: Offload<'_, Vec<T>>) -> Result<Vec<T>> {
    let read = block_on(read);
    if read.is_err() && World::of_this_thread().trial().fault.is_some() {
        std::panic::resume_unwind(Box::new(MetFault));
    }
    read
}

#[derive(Clone, Copy, Default)]
pub struct Tolerance {
    ulps: Option<u64>,
    relative: Option<f64>,
    absolute: Option<f64>,
}

/// How far apart two floats are.
struct Gap {
    ulps: u64,
    relative: f64,
    absolute: f64,
}

impl Gap {
    /// It is not between a NaN or an infinity and anything else.
    fn is_finite(&self) -> bool {
        self.ulps < u64::MAX
    }

    fn between<T: Real>(actual: T, expected: T) -> Self {
        let (a, b): (f64, f64) = (actual.into(), expected.into());
        if a == b || a.is_nan() && b.is_nan() {
            return Self { ulps: 0, relative: 0.0, absolute: 0.0 };
        }
        if !a.is_finite() || !b.is_finite() {
            return Self { ulps: u64::MAX, relative: f64::INFINITY, absolute: f64::INFINITY };
        }
        let absolute = (a - b).abs();
        Self {
            ulps: actual.rank().abs_diff(expected.rank()),
            relative: absolute / b.abs(),
            absolute,
        }
    }
}

impl Tolerance {
    #[track_caller]
    pub fn ulps(self, ulps: impl TryInto<u64>) -> Self {
        let Ok(ulps) = ulps.try_into() else { panic!("`ulps` cannot be negative") };
        Self { ulps: Some(ulps), ..self }
    }

    #[track_caller]
    pub fn relative(self, bound: impl Into<f64>) -> Self {
        Self { relative: Some(checked(bound.into())), ..self }
    }

    #[track_caller]
    pub fn absolute(self, bound: impl Into<f64>) -> Self {
        Self { absolute: Some(checked(bound.into())), ..self }
    }

    #[track_caller]
    pub fn rel(self, bound: impl Into<f64>) -> Self {
        self.relative(bound)
    }

    #[track_caller]
    pub fn abs(self, bound: impl Into<f64>) -> Self {
        self.absolute(bound)
    }

    /// Says what is wrong, if anything is.
    pub fn compare<T: Real>(
        mut self,
        actual: &Result<Vec<T>>,
        expected: &Result<Vec<T>>,
    ) -> Option<String> {
        let (actual, expected) = match (actual, expected) {
            (Ok(actual), Ok(expected)) => (actual, expected),
            (Err(error), _) | (_, Err(error)) => {
                return Some(format!("a buffer could not be read: {error:?}"));
            }
        };
        if actual.len() != expected.len() {
            return Some(format!(
                "the length is {}, and {} was expected",
                actual.len(),
                expected.len()
            ));
        }
        if self.relative.or(self.absolute).is_none() {
            self.ulps.get_or_insert(DEFAULT_ULPS);
        }
        let gap = |index: usize| Gap::between(actual[index], expected[index]);
        let wrong: Vec<usize> =
            (0..actual.len()).filter(|index| !self.allows(&gap(*index))).collect();
        let size = |index: &&usize| self.size(&gap(**index));
        let worst = wrong.iter().rev().max_by(|a, b| size(a).total_cmp(&size(b)))?;
        let mut text =
            format!("{} of {} elements differ by more than {self}", wrong.len(), actual.len());
        for (name, index) in [("first", wrong[0]), ("worst", *worst)] {
            let (Gap { ulps, relative, absolute }, a, b) =
                (gap(index), actual[index], expected[index]);
            let _ = write!(text, "\n  {name} at [{index}]: {a:?}, expected {b:?}");
            if gap(index).is_finite() {
                let _ = write!(
                    text,
                    " ({ulps} ulps, relative {relative:.2e}, absolute {absolute:.2e})"
                );
            }
        }
        Some(text)
    }

    fn allows(&self, gap: &Gap) -> bool {
        let is_within = self.ulps.is_some_and(|most| gap.ulps <= most)
            || self.relative.is_some_and(|most| gap.relative <= most)
            || self.absolute.is_some_and(|most| gap.absolute <= most);
        is_within && gap.is_finite()
    }

    /// In the first of the units that were asked for.
    fn size(&self, gap: &Gap) -> f64 {
        let in_ulps = self.ulps.map(|_| gap.ulps as f64);
        in_ulps.or(self.relative.map(|_| gap.relative)).unwrap_or(gap.absolute)
    }
}

#[track_caller]
fn checked(bound: f64) -> f64 {
    assert!(bound >= 0.0, "a tolerance is a number from 0 up, not {bound}");
    bound
}

impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bounds = [
            self.ulps.map(|most| format!("{most} ulps")),
            self.relative.map(|most| format!("a relative {most:e}")),
            self.absolute.map(|most| format!("an absolute {most:e}")),
        ];
        f.write_str(&Vec::from_iter(bounds.into_iter().flatten()).join(" and "))
    }
}

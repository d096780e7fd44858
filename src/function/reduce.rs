//! The built-in reductions of `parallel` functions.

/// A return type that `reduce = sum | min | max` can fold.
///
/// As in a kernel, integer sums wrap, and float `min` and `max` skip NaN and put −0 below +0.
#[diagnostic::on_unimplemented(
    message = "`sum`, `min` and `max` fold numbers, and `{Self}` is not one",
    note = "fold other types with `reduce = a_function, identity = EXPR`"
)]
pub trait Reducible: Sized {
    const SUM_IDENTITY: Self;
    const MIN_IDENTITY: Self;
    const MAX_IDENTITY: Self;
    fn sum(self, other: Self) -> Self;
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
}

macro_rules! reducible {
    ($($ty:ty),*: $zero:literal, $top:ident, $bottom:ident,
     |$a:ident, $b:ident| $sum:expr, $min:expr, $max:expr) => {$(
        impl Reducible for $ty {
            const SUM_IDENTITY: Self = $zero;
            const MIN_IDENTITY: Self = Self::$top;
            const MAX_IDENTITY: Self = Self::$bottom;
            #[inline]
            fn sum(self, $b: Self) -> Self { let $a = self; $sum }
            #[inline]
            fn min(self, $b: Self) -> Self { let $a = self; $min }
            #[inline]
            fn max(self, $b: Self) -> Self { let $a = self; $max }
        }
    )*};
}

reducible!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize: 0, MAX, MIN,
    |a, b| a.wrapping_add(b), Ord::min(a, b), Ord::max(a, b));

reducible!(f32, f64: 0.0, INFINITY, NEG_INFINITY,
    |a, b| a + b,
    if b < a || a.is_nan() || (b == a && b.is_sign_negative()) { b } else { a },
    if b > a || a.is_nan() || (b == a && b.is_sign_positive()) { b } else { a });

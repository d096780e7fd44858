//! `reduce = sum | min | max` for `parallel` functions, with the arithmetic that kernels have.

use std::time::Duration;

use crate::kernel::Element;
use crate::kernel::lang::{self, Single, Uniform};

pub use lang::{MAX, MIN, SUM};

#[diagnostic::on_unimplemented(
    message = "`sum`, `min` and `max` cannot fold a `{Self}`",
    note = "fold it with `reduce = a_function, identity = EXPR`"
)]
pub trait Reducible: Send + 'static {
    fn identity<const OP: u8>() -> Self;
    fn combine<const OP: u8>(left: Self, right: Self) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Element + Send + 'static> Reducible for T {
    #[inline(always)]
    fn identity<const OP: u8>() -> T {
        lang::identity::<OP, T>()
    }

    #[inline(always)]
    fn combine<const OP: u8>(left: T, right: T) -> T {
        Single::plain(lang::combine::<OP, _, _>(Single::constant(left), Single::constant(right)))
    }
}

/// For ordered types that no kernel can hold.
macro_rules! reducible {
    ($($ty:ty: $least:ident, $add:ident;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Reducible for $ty {
            fn identity<const OP: u8>() -> Self {
                match OP {
                    MIN => Self::MAX,
                    MAX => Self::$least,
                    _ => Self::default(),
                }
            }

            #[inline]
            fn combine<const OP: u8>(left: Self, right: Self) -> Self {
                match OP {
                    MIN => left.min(right),
                    MAX => left.max(right),
                    _ => left.$add(right),
                }
            }
        }
    )*};
}

reducible! {
    u128: MIN, wrapping_add;
    i128: MIN, wrapping_add;
    Duration: ZERO, saturating_add;
}

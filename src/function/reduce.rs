//! `reduce = sum | min | max` for `parallel` functions, with the arithmetic that kernels have.

use crate::kernel::Element;
use crate::kernel::lang::{self, Single, Uniform};

pub use lang::{MAX, MIN, SUM, identity};

#[inline(always)]
pub fn combine<const OP: u8, T: Element>(left: T, right: T) -> T {
    Single::plain(lang::combine::<OP, _, _>(Single::constant(left), Single::constant(right)))
}

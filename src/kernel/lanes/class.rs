//! The ways to hold a scalar type in registers.

use std::mem::MaybeUninit;

use outboard_macros::inline_all;

pub use super::float::Floats;
use super::isa::{Isa, MAX_LANES};
pub use super::narrow::Narrow;
use super::transpose::{load_scalars, store_scalars};
pub use super::wide::Wide;
use super::word::{Flags, Word, Words};
use crate::kernel::ir::compare;
use crate::kernel::number::Prim;

/// One `P` for each lane of a register.
pub type Reg<I, P> = <<P as Prim>::Class as Class>::Reg<I>;

/// The operations of the IR on a family of types, for the lanes of one register.
pub trait Class {
    type Reg<I: Isa>: Copy;

    /// A type that needs one word gives it twice.
    fn to_words<I: Isa>(a: Self::Reg<I>) -> Words<I>;
    fn from_words<I: Isa>(words: Words<I>) -> Self::Reg<I>;

    fn splat<I: Isa, P: Prim>(value: P) -> Self::Reg<I>;
    fn select<I: Isa>(test: Flags<I>, a: Self::Reg<I>, b: Self::Reg<I>) -> Self::Reg<I>;
    fn unary<I: Isa, const OP: u8, P: Prim<Class = Self>>(a: Self::Reg<I>) -> Self::Reg<I>;
    fn binary<I: Isa, const OP: u8, P: Prim<Class = Self>>(
        a: Self::Reg<I>,
        b: Self::Reg<I>,
    ) -> Self::Reg<I>;
    fn compare<I: Isa, const OP: u8, P: Prim>(a: Self::Reg<I>, b: Self::Reg<I>) -> Flags<I>;
}

/// `bool`
pub enum Flag {}

#[inline_all(optimised)]
impl Class for Flag {
    type Reg<I: Isa> = Flags<I>;

    fn to_words<I: Isa>(a: Flags<I>) -> Words<I> {
        a.then(1).twice()
    }

    fn from_words<I: Isa>([word, _]: Words<I>) -> Flags<I> {
        !word.equals(Word::splat(0))
    }

    fn splat<I: Isa, P: Prim>(value: P) -> Flags<I> {
        Flags(I::splat_mask(P::to_raw(value) != 0))
    }

    fn select<I: Isa>(test: Flags<I>, a: Flags<I>, b: Flags<I>) -> Flags<I> {
        test & a | !test & b
    }

    fn unary<I: Isa, const OP: u8, P: Prim>(a: Flags<I>) -> Flags<I> {
        !a
    }

    fn binary<I: Isa, const OP: u8, P: Prim>(a: Flags<I>, b: Flags<I>) -> Flags<I> {
        Flags(I::logic::<OP>(a.0, b.0))
    }

    fn compare<I: Isa, const OP: u8, P: Prim>(a: Flags<I>, b: Flags<I>) -> Flags<I> {
        match OP {
            compare::EQ => !(a ^ b),
            compare::NE => a ^ b,
            compare::LT => !a & b,
            _ => !a | b,
        }
    }
}

/// Applies a scalar function lane by lane, for what is rare or has no vector form.
#[inline(always)]
pub fn by_lane<I: Isa, A: Prim, B: Prim>(
    a: Reg<I, A>,
    b: Reg<I, A>,
    function: impl Fn(A, A) -> B,
) -> Reg<I, B> {
    I::outlined(
        #[inline(always)]
        move || {
            let mut operands = [MaybeUninit::<[A; MAX_LANES]>::uninit(); 2];
            let mut results = MaybeUninit::<[B; MAX_LANES]>::uninit();
            let [left, right] = operands.each_mut().map(|lanes| lanes.as_mut_ptr().cast::<A>());
            let out = results.as_mut_ptr().cast::<B>();
            // SAFETY: each array has room for every lane, and each lane is written before it is read.
            unsafe {
                store_scalars::<I, A>(left, a);
                store_scalars::<I, A>(right, b);
                for lane in 0..I::LANES {
                    out.add(lane).write(function(*left.add(lane), *right.add(lane)));
                }
                load_scalars::<I, B>(out)
            }
        },
    )
}

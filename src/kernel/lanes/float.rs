//! `f32` in one register, and `f64` in two.

use outboard_macros::inline_all;

use super::class::{Class, Reg, by_lane};
use super::isa::Isa;
use super::warp::each;
use super::word::{Flags, Word, Words};
use crate::kernel::ir::{binary, compare, unary};
use crate::kernel::number::Prim;

pub enum Floats<const WORDS: usize> {}

#[inline_all(optimised)]
impl<const WORDS: usize> Class for Floats<WORDS> {
    type Reg<I: Isa> = [Word<I>; WORDS];

    fn to_words<I: Isa>(a: Self::Reg<I>) -> Words<I> {
        [a[0], a[WORDS - 1]]
    }

    fn from_words<I: Isa>(words: Words<I>) -> Self::Reg<I> {
        each(|i| words[i])
    }

    fn splat<I: Isa, P: Prim>(value: P) -> Self::Reg<I> {
        let raw = P::to_raw(value);
        each(|_| Word(if const { WORDS == 1 } { I::splat(raw as u32) } else { I::splat_pair(raw) }))
    }

    fn select<I: Isa>(test: Flags<I>, a: Self::Reg<I>, b: Self::Reg<I>) -> Self::Reg<I> {
        if const { WORDS == 1 } {
            each(|i| test.select(a[i], b[i]))
        } else {
            Self::from_words(Word::from_pair(I::select_doubles(
                test.0,
                Self::pair(a),
                Self::pair(b),
            )))
        }
    }

    fn unary<I: Isa, const OP: u8, P: Prim>(a: Self::Reg<I>) -> Self::Reg<I> {
        match OP {
            // The optimiser knows this as a negation, and folds it into a fused multiply-add.
            unary::NEG => Self::pairwise::<I, { binary::SUB }, P>(Self::sign_bit::<I, P>(), a),
            unary::ABS => {
                Self::pairwise::<I, { binary::AND }, u32>(a, Self::magnitude_bits::<I, P>())
            }
            _ => each(|i| Word(I::unary::<OP, P>(a[i].0))),
        }
    }

    fn binary<I: Isa, const OP: u8, P: Prim<Class = Self>>(
        a: Self::Reg<I>,
        b: Self::Reg<I>,
    ) -> Self::Reg<I> {
        match OP {
            binary::MIN => Self::settle::<I, { binary::OR }, P>(a, b, limit::<I, false, P>(b, a)),
            binary::MAX => Self::settle::<I, { binary::AND }, P>(a, b, limit::<I, true, P>(b, a)),
            binary::COPY_SIGN => Self::pairwise::<I, { binary::OR }, u32>(
                Self::pairwise::<I, { binary::AND }, u32>(a, Self::magnitude_bits::<I, P>()),
                Self::pairwise::<I, { binary::AND }, u32>(b, Self::sign_bit::<I, P>()),
            ),
            binary::REM => by_lane::<I, P, P>(a, b, P::binary::<OP>),
            _ => Self::pairwise::<I, OP, P>(a, b),
        }
    }

    fn compare<I: Isa, const OP: u8, P: Prim>(a: Self::Reg<I>, b: Self::Reg<I>) -> Flags<I> {
        if const { WORDS == 1 } {
            a[0].test::<OP, f32>(b[0])
        } else {
            Flags(I::compare_doubles::<OP>(Self::pair(a), Self::pair(b)))
        }
    }
}

#[inline_all(optimised)]
impl<const WORDS: usize> Floats<WORDS> {
    fn pairwise<I: Isa, const OP: u8, P: Prim>(
        a: [Word<I>; WORDS],
        b: [Word<I>; WORDS],
    ) -> [Word<I>; WORDS] {
        each(|i| a[i].op::<OP, P>(b[i]))
    }

    fn pair<I: Isa>(a: [Word<I>; WORDS]) -> [I::Register; 2] {
        [a[0].0, a[WORDS - 1].0]
    }

    fn sign_bit<I: Isa, P: Prim>() -> [Word<I>; WORDS] {
        Self::splat::<I, P>(P::cast_f32(-0.0))
    }

    fn magnitude_bits<I: Isa, P: Prim>() -> [Word<I>; WORDS] {
        Self::splat::<I, P>(P::from_raw(!P::to_raw(P::cast_f32(-0.0))))
    }

    /// Mends `chosen` where `b` is a NaN, and where `ZEROS` must pick the sign of a zero.
    fn settle<I: Isa, const ZEROS: u8, P: Prim>(
        a: [Word<I>; WORDS],
        b: [Word<I>; WORDS],
        chosen: [Word<I>; WORDS],
    ) -> [Word<I>; WORDS] {
        let number = Self::select(Self::compare::<I, { compare::NE }, P>(b, b), a, chosen);
        let equal = Self::compare::<I, { compare::EQ }, P>(a, b);
        Self::select(equal, Self::pairwise::<I, ZEROS, u32>(a, b), number)
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn fused<I: Isa, P: Prim>(a: Reg<I, P>, b: Reg<I, P>, c: Reg<I, P>) -> Reg<I, P> {
    let (a, b, c) =
        (P::Class::to_words::<I>(a), P::Class::to_words::<I>(b), P::Class::to_words::<I>(c));
    let first = Word(I::fused::<P>(a[0].0, b[0].0, c[0].0));
    let second = if const { size_of::<P>() == 8 } {
        Word(I::fused::<P>(a[1].0, b[1].0, c[1].0))
    } else {
        first
    };
    P::Class::from_words([first, second])
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn limit<I: Isa, const ABOVE: bool, P: Prim>(a: Reg<I, P>, bound: Reg<I, P>) -> Reg<I, P> {
    let (a, bound) = (P::Class::to_words::<I>(a), P::Class::to_words::<I>(bound));
    let first = Word(I::limit::<ABOVE, P>(a[0].0, bound[0].0));
    let is_double = const { size_of::<P>() == 8 };
    P::Class::from_words([
        first,
        if is_double { Word(I::limit::<ABOVE, P>(a[1].0, bound[1].0)) } else { first },
    ])
}

/// `1 / √a` for `f32`, to about 22 bits: an estimate and one step of Newton's method.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn inverse_root<I: Isa>(a: Word<I>) -> Word<I> {
    let estimate = Word::<I>(I::estimate_inverse_root(a.0));
    let half = estimate.op::<{ binary::MUL }, f32>(Word::splat((-0.5f32).to_bits()));
    let root = a.op::<{ binary::MUL }, f32>(estimate);
    let excess = Word(I::fused::<f32>(root.0, estimate.0, I::splat((-3f32).to_bits())));
    // The excess is near −2, but not finite for zero and infinity, whose estimates are exact. Read
    // as an integer, such a value is above −4.
    half.op::<{ binary::MUL }, f32>(
        excess.op::<{ binary::MIN }, i32>(Word::splat((-4f32).to_bits())),
    )
}

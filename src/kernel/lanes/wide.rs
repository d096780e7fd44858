//! 64-bit integers, as a register of low halves and one of high halves.
//!
//! Masks then serve every type alike, and the high half of a widened index folds away.

use outboard_macros::inline_all;

use super::class::{Class, by_lane};
use super::isa::Isa;
use super::word::{Flags, Word, Words};
use crate::kernel::ir::{binary, compare, unary};
use crate::kernel::number::Prim;

pub enum Wide {}

#[inline_all(optimised)]
impl Class for Wide {
    type Reg<I: Isa> = Words<I>;

    fn to_words<I: Isa>(a: Words<I>) -> Words<I> {
        a
    }

    fn from_words<I: Isa>(words: Words<I>) -> Words<I> {
        words
    }

    fn splat<I: Isa, P: Prim>(value: P) -> Words<I> {
        let raw = P::to_raw(value);
        [Word::splat(raw as u32), Word::splat((raw >> 32) as u32)]
    }

    fn select<I: Isa>(test: Flags<I>, a: Words<I>, b: Words<I>) -> Words<I> {
        [test.select(a[0], b[0]), test.select(a[1], b[1])]
    }

    fn unary<I: Isa, const OP: u8, P: Prim<Class = Self>>(a @ [low, high]: Words<I>) -> Words<I> {
        let zero = Word::splat(0);
        match OP {
            unary::NEG => Self::sub([zero, zero], a),
            unary::NOT => [!low, !high],
            unary::ABS => Self::sub([low ^ high.sign(), high ^ high.sign()], high.sign().twice()),
            unary::COUNT_ONES => [low.count_ones() + high.count_ones(), zero],
            unary::LEADING_ZEROS => {
                let in_low = high.equals(zero);
                [in_low.select(low, high).leading_zeros() + in_low.then(32), zero]
            }
            unary::TRAILING_ZEROS => {
                let [below_low, below_high] = Self::sub(a, [Word::splat(1), zero]);
                [(!low & below_low).count_ones() + (!high & below_high).count_ones(), zero]
            }
            _ => [Word(I::unary::<OP, u32>(high.0)), Word(I::unary::<OP, u32>(low.0))],
        }
    }

    fn binary<I: Isa, const OP: u8, P: Prim<Class = Self>>(a: Words<I>, b: Words<I>) -> Words<I> {
        match OP {
            binary::ADD => {
                let low = a[0] + b[0];
                [low, a[1] + b[1] + low.below(a[0]).then(1)]
            }
            binary::SUB => Self::sub(a, b),
            binary::MUL => [a[0] * b[0], a[0].mul_high(b[0]) + a[0] * b[1] + a[1] * b[0]],
            binary::SHL | binary::SHR => Self::shift::<I, OP, P>(a, b[0]),
            binary::MIN => Self::select(Self::less::<I, P>(a, b), a, b),
            binary::MAX => Self::select(Self::less::<I, P>(a, b), b, a),
            binary::DIV | binary::REM => {
                let zero = Word::splat(0);
                if (a[1] | b[1]).equals(zero).all() {
                    [super::narrow::Narrow::binary::<I, OP, u32>(a[0], b[0]), zero]
                } else {
                    by_lane::<I, P, P>(a, b, P::binary::<OP>)
                }
            }
            _ => [a[0].op::<OP, u32>(b[0]), a[1].op::<OP, u32>(b[1])],
        }
    }

    fn compare<I: Isa, const OP: u8, P: Prim>(a: Words<I>, b: Words<I>) -> Flags<I> {
        match OP {
            compare::EQ => a[0].equals(b[0]) & a[1].equals(b[1]),
            compare::NE => !(a[0].equals(b[0]) & a[1].equals(b[1])),
            compare::LT => Self::less::<I, P>(a, b),
            _ => !Self::less::<I, P>(b, a),
        }
    }
}

#[inline_all(optimised)]
impl Wide {
    fn sub<I: Isa>(a: Words<I>, b: Words<I>) -> Words<I> {
        [a[0] - b[0], a[1] - b[1] - a[0].below(b[0]).then(1)]
    }

    fn less<I: Isa, P: Prim>(a: Words<I>, b: Words<I>) -> Flags<I> {
        let high = if const { P::IS_SIGNED } {
            a[1].test::<{ compare::LT }, i32>(b[1])
        } else {
            a[1].below(b[1])
        };
        high | a[1].equals(b[1]) & a[0].below(b[0])
    }

    /// A word's shift takes its count modulo 32, so `!by` shifts by what is left to 31.
    fn shift<I: Isa, const OP: u8, P: Prim>([low, high]: Words<I>, by: Word<I>) -> Words<I> {
        let zero = Word::splat(0);
        let within_word = (by & Word::splat(32)).equals(zero);
        if const { OP == binary::SHL } {
            let moved = low.op::<OP, u32>(by);
            let carried = low.shr(1).op::<{ binary::SHR }, u32>(!by);
            Self::select(within_word, [moved, high.op::<OP, u32>(by) | carried], [zero, moved])
        } else {
            let moved = high.op_as::<OP, P>(by);
            let carried = high.shl(1).op::<{ binary::SHL }, u32>(!by);
            let fill = if const { P::IS_SIGNED } { high.sign() } else { zero };
            Self::select(within_word, [low.op::<OP, u32>(by) | carried, moved], [moved, fill])
        }
    }
}

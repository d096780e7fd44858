//! Integers of up to 32 bits, each extended to 32 as its sign requires.

use outboard_macros::inline_all;

use super::cast::{doubles_to_u32, u32_to_doubles};
use super::class::Class;
use super::isa::Isa;
use super::word::{Flags, Word, Words};
use crate::kernel::ir::{binary, unary};
use crate::kernel::number::Prim;

pub enum Narrow {}

#[inline_all(optimised)]
impl Class for Narrow {
    type Reg<I: Isa> = Word<I>;

    fn to_words<I: Isa>(a: Word<I>) -> Words<I> {
        [a, a]
    }

    fn from_words<I: Isa>([a, _]: Words<I>) -> Word<I> {
        a
    }

    fn splat<I: Isa, P: Prim>(value: P) -> Word<I> {
        Word::splat(P::to_raw(value) as u32)
    }

    fn select<I: Isa>(test: Flags<I>, a: Word<I>, b: Word<I>) -> Word<I> {
        test.select(a, b)
    }

    fn unary<I: Isa, const OP: u8, P: Prim>(a: Word<I>) -> Word<I> {
        let spare = const { 32u32.saturating_sub(8 * size_of::<P>() as u32) };
        let result = match OP {
            unary::NEG => Word::splat(0) - a,
            unary::NOT => !a,
            unary::ABS => Word(I::unary::<OP, i32>(a.0)),
            unary::COUNT_ONES => a.shl(spare).count_ones(),
            unary::LEADING_ZEROS => (!(!a).shl(spare)).leading_zeros(),
            unary::TRAILING_ZEROS => (!a & (a - Word::splat(1))).shl(spare).count_ones(),
            _ => Word(I::unary::<OP, u32>(a.0)).shr(spare),
        };
        result.wrap::<P>()
    }

    fn binary<I: Isa, const OP: u8, P: Prim>(a: Word<I>, b: Word<I>) -> Word<I> {
        let last_bit = const { 8 * size_of::<P>() as u32 - 1 };
        match OP {
            binary::ADD | binary::SUB | binary::MUL => a.op::<OP, u32>(b).wrap::<P>(),
            binary::SHL => a.op::<OP, u32>(b & Word::splat(last_bit)).wrap::<P>(),
            binary::SHR => a.op_as::<OP, P>(b & Word::splat(last_bit)),
            binary::DIV => a.quotient::<P>(b).wrap::<P>(),
            binary::REM => (a - a.quotient::<P>(b) * b).wrap::<P>(),
            _ => a.op_as::<OP, P>(b),
        }
    }

    fn compare<I: Isa, const OP: u8, P: Prim>(a: Word<I>, b: Word<I>) -> Flags<I> {
        if const { size_of::<P>() == 4 && !P::IS_SIGNED } {
            a.test::<OP, u32>(b)
        } else {
            a.test::<OP, i32>(b)
        }
    }
}

/// Divides by multiplying, after Granlund and Montgomery.
#[derive(Clone, Copy)]
pub struct Divisor {
    multiplier: u32,
    /// The base-2 logarithm, rounded up.
    log: u32,
    is_power_of_two: bool,
}

impl Divisor {
    /// Zero counts as one.
    #[inline(always)]
    pub fn new(divisor: u32) -> Self {
        let divisor = divisor.max(1) as u64;
        let log = 64 - (divisor - 1).leading_zeros();
        let multiplier = ((((1 << log) - divisor) << 32) / divisor + 1) as u32;
        Self { multiplier, log, is_power_of_two: divisor.is_power_of_two() }
    }
}

#[inline_all(optimised)]
impl<I: Isa> Word<I> {
    pub fn count_ones(self) -> Self {
        let pairs = self - (self.shr(1) & Self::splat(0x5555_5555));
        let nibbles =
            (pairs & Self::splat(0x3333_3333)) + (pairs.shr(2) & Self::splat(0x3333_3333));
        (((nibbles + nibbles.shr(4)) & Self::splat(0x0f0f_0f0f)) * Self::splat(0x0101_0101)).shr(24)
    }

    pub fn leading_zeros(self) -> Self {
        let smeared = self | self.shr(1);
        let smeared = smeared | smeared.shr(2);
        let smeared = smeared | smeared.shr(4);
        let smeared = smeared | smeared.shr(8);
        (!(smeared | smeared.shr(16))).count_ones()
    }

    /// A float with more significant bits than `P` has truncates to the exact quotient.
    pub fn quotient<P: Prim>(self, divisor: Self) -> Self {
        if const { size_of::<P>() < 4 } {
            let (a, b) = (I::to_float(self.0), I::to_float(divisor.0));
            Self(I::to_integer(I::binary::<{ binary::DIV }, f32>(a, b)))
        } else if const { P::IS_SIGNED } {
            let (a, b) = (I::widen::<i32>(self.0), I::widen::<i32>(divisor.0));
            let [first, second] = Self::divide_doubles(Self::from_pair(a), Self::from_pair(b));
            Self(I::narrow::<i32>([first.0, second.0]))
        } else {
            doubles_to_u32(Self::divide_doubles(u32_to_doubles(self), u32_to_doubles(divisor)))
        }
    }

    fn divide_doubles([a, b]: Words<I>, [c, d]: Words<I>) -> Words<I> {
        [a.op::<{ binary::DIV }, f64>(c), b.op::<{ binary::DIV }, f64>(d)]
    }

    /// The unsigned quotient.
    pub fn divided_by(self, Divisor { multiplier, log, is_power_of_two }: Divisor) -> Self {
        if is_power_of_two {
            return self.shr(log);
        }
        let estimate = self.mul_high(Self::splat(multiplier));
        (estimate + (self - estimate).shr(1)).shr(log - 1)
    }
}

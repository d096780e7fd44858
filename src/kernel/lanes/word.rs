//! Operators on one register, so that what is built on them reads as scalar code does.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Not, Sub};

use outboard_macros::inline_all;

use super::isa::{Isa, MAX_LANES, Pair};
use crate::kernel::ir::{binary, compare};
use crate::kernel::number::Prim;

/// A register. Its operators are those of `u32`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Word<I: Isa>(pub I::Register);

/// One `bool` for each lane of a register.
#[derive(Clone, Copy)]
pub struct Flags<I: Isa>(pub I::Mask);

/// What holds one scalar of any type for each lane of a register.
pub type Words<I> = [Word<I>; 2];

macro_rules! operators {
    ($ty:ident: $($trait:ident $method:ident $($call:ident)::+ [$($generic:tt)*];)*) => {$(
        #[inline_all(optimised)]
        impl<I: Isa> $trait for $ty<I> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self($($call)::+::<$($generic)*>(self.0, other.0))
            }
        }
    )*};
}

operators! { Word:
    Add add I::binary[{ binary::ADD }, u32];
    Sub sub I::binary[{ binary::SUB }, u32];
    Mul mul I::binary[{ binary::MUL }, u32];
    BitAnd bitand I::binary[{ binary::AND }, u32];
    BitOr bitor I::binary[{ binary::OR }, u32];
    BitXor bitxor I::binary[{ binary::XOR }, u32];
}

operators! { Flags:
    BitAnd bitand I::logic[{ binary::AND }];
    BitOr bitor I::logic[{ binary::OR }];
    BitXor bitxor I::logic[{ binary::XOR }];
}

#[inline_all(optimised)]
impl<I: Isa> Not for Word<I> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ Self::splat(u32::MAX)
    }
}

#[inline_all(optimised)]
impl<I: Isa> Not for Flags<I> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ Self(I::splat_mask(true))
    }
}

#[inline_all(optimised)]
impl<I: Isa> Word<I> {
    pub fn splat(bits: u32) -> Self {
        Self(I::splat(bits))
    }

    /// 0, 1, 2 and so on.
    pub fn lane_numbers() -> Self {
        const NUMBERS: [u32; MAX_LANES] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
        // SAFETY: there is a number for each lane.
        unsafe { Self::load(NUMBERS.as_ptr().cast()) }
    }

    /// # Safety
    /// There are four bytes for each lane.
    pub unsafe fn load(source: *const u8) -> Self {
        // SAFETY: as the caller promises.
        unsafe { source.cast::<Unaligned<Self>>().read().0 }
    }

    /// # Safety
    /// There is room for four bytes for each lane.
    pub unsafe fn store(self, target: *mut u8) {
        // SAFETY: as the caller promises.
        unsafe { target.cast::<Unaligned<Self>>().write(Unaligned(self)) }
    }

    pub fn op<const OP: u8, P: Prim>(self, other: Self) -> Self {
        Self(I::binary::<OP, P>(self.0, other.0))
    }

    /// As `i32` if `P` is signed, else as `u32`.
    pub fn op_as<const OP: u8, P: Prim>(self, other: Self) -> Self {
        if const { P::IS_SIGNED } { self.op::<OP, i32>(other) } else { self.op::<OP, u32>(other) }
    }

    pub fn shl(self, by: u32) -> Self {
        self.op::<{ binary::SHL }, u32>(Self::splat(by))
    }

    pub fn shr(self, by: u32) -> Self {
        self.op::<{ binary::SHR }, u32>(Self::splat(by))
    }

    /// All ones in the negative lanes.
    pub fn sign(self) -> Self {
        self.op::<{ binary::SHR }, i32>(Self::splat(31))
    }

    pub fn mul_high(self, other: Self) -> Self {
        Self(I::mul_high(self.0, other.0))
    }

    pub fn test<const OP: u8, P: Prim>(self, other: Self) -> Flags<I> {
        Flags(I::compare::<OP, P>(self.0, other.0))
    }

    pub fn equals(self, other: Self) -> Flags<I> {
        self.test::<{ compare::EQ }, u32>(other)
    }

    pub fn below(self, other: Self) -> Flags<I> {
        self.test::<{ compare::LT }, u32>(other)
    }

    /// Keeps the bits of a `P`, extended as its sign requires.
    pub fn wrap<P: Prim>(self) -> Self {
        let spare = const { 32u32.saturating_sub(8 * size_of::<P>() as u32) };
        if const { size_of::<P>() >= 4 } {
            self
        } else if const { P::IS_SIGNED } {
            self.shl(spare).op::<{ binary::SHR }, i32>(Self::splat(spare))
        } else {
            self & Self::splat(u32::MAX >> spare)
        }
    }

    /// Unlike `[self; 2]`, this does not compile to a loop.
    pub fn twice(self) -> Words<I> {
        [self, self]
    }

    pub fn from_pair([a, b]: Pair<I>) -> Words<I> {
        [Self(a), Self(b)]
    }

    pub fn unzip([a, b]: Words<I>) -> Words<I> {
        Self::from_pair(I::unzip([a.0, b.0]))
    }

    pub fn zip([even, odd]: Words<I>) -> Words<I> {
        Self::from_pair(I::zip([even.0, odd.0]))
    }
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned<T: Copy>(T);

#[inline_all(optimised)]
impl<I: Isa> Flags<I> {
    pub fn select(self, a: Word<I>, b: Word<I>) -> Word<I> {
        Word(I::select(self.0, a.0, b.0))
    }

    /// `value` where set, else zero.
    pub fn then(self, value: u32) -> Word<I> {
        self.select(Word::splat(value), Word::splat(0))
    }

    pub fn all(self) -> bool {
        I::bits(self.0) == (1 << I::LANES) - 1
    }
}

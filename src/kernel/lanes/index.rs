//! Integers that are evenly spaced across a warp, as indexes computed from an item's position are.
//!
//! Such a value is kept as a base and a stride, so that arithmetic on it is scalar and a load by it
//! needs no gather. A clamp that bites, or any other operation, turns it into lanes. Which of the
//! two it is, is mostly known once the code is inlined.

use std::hint::cold_path;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use outboard_macros::inline_all;

use super::class::{Class, Reg};
use super::isa::Isa;
use super::narrow::Divisor;
use super::warp::{Active, Lanes, by_register};
use super::word::Word;
use crate::kernel::element::{Domain, Element, Nothing, Val, zip};
use crate::kernel::host::Single;
use crate::kernel::ir::{binary, compare};
use crate::kernel::lang::{Exec, Mask, Ops};
use crate::kernel::number::Prim;

/// Up to this stride, a warp spans less than 2³¹ words even of the largest gathered element.
const MAX_STRIDE: u64 = 1 << 22;

#[derive(Clone, Copy)]
pub struct Lines<I, const R: usize>(PhantomData<I>);

impl<I: Isa, const R: usize> Domain for Lines<I, R> {
    type Leaf<P: Prim> = Line<I, R, P>;
}

/// Packed, because the optimiser goes on copying padding around loops.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub struct Line<I: Isa, const R: usize, P: Prim> {
    /// Initialised unless `straight`.
    lanes: MaybeUninit<[Reg<I, P>; R]>,
    /// Whether lane `i` holds `base + i * stride`, wrapped. Never of a float.
    straight: bool,
    base: P,
    stride: P,
}

/// The least and the greatest lane of a line.
#[derive(Clone, Copy)]
struct Bounds<P> {
    low: P,
    high: P,
}

#[inline_all(optimised)]
impl<I: Isa, const R: usize, P: Prim> Line<I, R, P> {
    fn new(base: P, stride: P) -> Self {
        Self { lanes: MaybeUninit::uninit(), straight: true, base, stride }
    }

    fn flat(value: P) -> Self {
        if const { !P::IS_FLOAT } {
            Self::new(value, P::from_raw(0))
        } else {
            Self::opaque(Lanes::splat_scalar(value))
        }
    }

    fn opaque(value: Val<Lanes<I, R>, P>) -> Self {
        let zero = P::from_raw(0);
        Self { lanes: MaybeUninit::new(value.0), straight: false, base: zero, stride: zero }
    }

    fn spread(base: P, stride: P) -> Val<Lanes<I, R>, P> {
        let numbers = Lines::<I, R>::steps(1);
        Val(by_register!(I, |numbers| {
            let numbers = P::Class::from_words([numbers, Word::splat(0)]);
            let steps = P::Class::binary::<I, { binary::MUL }, P>(numbers, P::Class::splat(stride));
            P::Class::binary::<I, { binary::ADD }, P>(steps, P::Class::splat(base))
        }))
    }

    fn dense(self) -> Val<Lanes<I, R>, P> {
        if const { P::IS_INTEGER } && self.straight {
            return Self::spread(self.base, self.stride);
        } else if const { !P::IS_INTEGER && !P::IS_FLOAT } && self.straight {
            return Lanes::splat_scalar(self.base);
        }
        // SAFETY: it is not straight.
        Val(unsafe { self.lanes.assume_init() })
    }

    /// The value of every lane, if it is known that they agree.
    pub fn common(&self) -> Option<P> {
        if self.is_flat() { Some(self.base) } else { None }
    }

    fn is_flat(&self) -> bool {
        self.straight && P::to_raw(self.stride) == 0
    }

    fn signed_stride(&self) -> i64 {
        let spare = const { 64 - 8 * size_of::<P>() };
        (P::to_raw(self.stride) << spare) as i64 >> spare
    }

    /// The lane from which the others count up, and how far they reach, if that is not too far.
    fn reach(&self) -> Option<(P, u64)> {
        let stride = self.signed_stride();
        let limit = if const { size_of::<P>() < 4 } { 0 } else { MAX_STRIDE };
        if !self.straight || stride.unsigned_abs() > limit {
            return None;
        }
        let span = stride * (Lanes::<I, R>::LANES as i64 - 1);
        let last = P::binary::<{ binary::ADD }>(self.base, P::cast_i64(span));
        Some((if stride < 0 { last } else { self.base }, span.unsigned_abs()))
    }

    /// Whether every lane is in `low..=high`, which must not be empty. With bounds that stay the
    /// same from warp to warp, this is one comparison.
    fn is_within(&self, low: P, high: P) -> bool {
        let Some((first, span)) = self.reach() else { return false };
        let (offset, room) = (Self::distance(low, first), Self::distance(low, high));
        if span == 0 { offset <= room } else { offset < room.saturating_sub(span - 1) }
    }

    fn distance(from: P, to: P) -> u64 {
        P::to_raw(to).wrapping_sub(P::to_raw(from))
            & const { u64::MAX >> (64 - 8 * size_of::<P>()) }
    }

    /// `None` unless the line is straight and does not wrap around.
    fn bounds(&self) -> Option<Bounds<P>> {
        let (low, span) = self.reach()?;
        let high = P::binary::<{ binary::ADD }>(low, P::cast_u64(span));
        if low <= high { Some(Bounds { low, high }) } else { None }
    }

    /// Whether each lane of `a` is known to be below that of `b`, or unless `STRICT` equal to it.
    fn precedes<const STRICT: bool>(a: &Self, b: &Self) -> bool {
        let gap = P::cast_u64(STRICT as u64);
        if b.is_flat() {
            !(STRICT && { b.base } == P::LEAST)
                && a.is_within(P::LEAST, P::binary::<{ binary::SUB }>(b.base, gap))
        } else if a.is_flat() {
            !(STRICT && { a.base } == P::GREATEST)
                && b.is_within(P::binary::<{ binary::ADD }>(a.base, gap), P::GREATEST)
        } else {
            false
        }
    }

    /// The operation's result, if it is straight.
    fn binary<const OP: u8>(a: &Self, b: &Self) -> Option<(P, P)> {
        if !(a.straight && b.straight) {
            return None;
        }
        match OP {
            binary::ADD | binary::SUB => {
                Some((P::binary::<OP>(a.base, b.base), P::binary::<OP>(a.stride, b.stride)))
            }
            binary::MUL | binary::SHL if b.is_flat() => {
                Some((P::binary::<OP>(a.base, b.base), P::binary::<OP>(a.stride, b.base)))
            }
            binary::MUL if a.is_flat() => {
                Some((P::binary::<OP>(a.base, b.base), P::binary::<OP>(a.base, b.stride)))
            }
            _ if a.is_flat() && b.is_flat() => Some((P::binary::<OP>(a.base, b.base), a.stride)),
            // A clamp mostly leaves the line alone.
            binary::MIN | binary::MAX => {
                let (line, bound) = if a.is_flat() { (b, a) } else { (a, b) };
                let kept = if OP == binary::MIN {
                    Self::precedes::<false>(line, bound)
                } else {
                    Self::precedes::<false>(bound, line)
                };
                if kept { Some((line.base, line.stride)) } else { None }
            }
            binary::DIV | binary::REM if b.is_flat() => {
                let Bounds { low, high } = a.bounds()?;
                let quotient = P::binary::<{ binary::DIV }>(low, b.base);
                let taken = P::binary::<{ binary::MUL }>(quotient, b.base);
                let zero = P::from_raw(0);
                if low < zero || P::binary::<{ binary::SUB }>(high, taken) >= { b.base } {
                    return None;
                }
                Some(match OP {
                    binary::DIV => (quotient, zero),
                    _ => (P::binary::<{ binary::SUB }>(a.base, taken), a.stride),
                })
            }
            _ => None,
        }
    }

    /// The comparison's result, if it is the same in every lane.
    fn compare<const OP: u8>(a: &Self, b: &Self) -> Option<bool> {
        match OP {
            compare::LT if Self::precedes::<true>(a, b) => Some(true),
            compare::LT if Self::precedes::<false>(b, a) => Some(false),
            compare::LE if Self::precedes::<false>(a, b) => Some(true),
            compare::LE if Self::precedes::<true>(b, a) => Some(false),
            compare::EQ | compare::NE
                if Self::precedes::<true>(b, a) || Self::precedes::<true>(a, b) =>
            {
                Some(OP == compare::NE)
            }
            _ => None,
        }
    }

    /// `a / divisor` or `a % divisor` by multiplying, where the magnitudes fit in 32 bits.
    fn divide<const OP: u8>(Val(a): Val<Lanes<I, R>, P>, divisor: P) -> Val<Lanes<I, R>, P> {
        let raw = P::to_raw(divisor);
        let negative = const { P::IS_SIGNED } && (raw as i64) < 0;
        let magnitude = if negative { raw.wrapping_neg() } else { raw };
        if const { !P::IS_SIGNED } && raw.is_power_of_two() {
            return match OP {
                binary::DIV => Lanes::binary::<{ binary::SHR }, P>(
                    Val(a),
                    Lanes::splat_scalar(P::from_raw(raw.ilog2().into())),
                ),
                _ => Lanes::binary::<{ binary::AND }, P>(
                    Val(a),
                    Lanes::splat_scalar(P::from_raw(raw - 1)),
                ),
            };
        }
        let prepared = Divisor::new(magnitude as u32);
        Val(by_register!(I, |a| {
            let ([low, high], zero) = (P::Class::to_words::<I>(a), Word::splat(0));
            if const { size_of::<P>() == 8 } && (raw >> 32 != 0 || !high.equals(zero).all()) {
                cold_path();
                return super::class::by_lane::<I, P, P>(
                    a,
                    P::Class::splat(divisor),
                    P::binary::<OP>,
                );
            }
            let quotient = if const { P::IS_SIGNED && size_of::<P>() < 8 } {
                let sign = low.sign() ^ Word::splat(-(negative as i32) as u32);
                (((low ^ low.sign()) - low.sign()).divided_by(prepared) ^ sign) - sign
            } else {
                low.divided_by(prepared)
            };
            let result =
                if OP == binary::DIV { quotient } else { low - quotient * Word::splat(raw as u32) };
            P::Class::from_words([
                if const { P::IS_SIGNED } { result.wrap::<P>() } else { result },
                zero,
            ])
        }))
    }
}

#[inline_all(optimised)]
impl<I: Isa, const R: usize> Line<I, R, usize> {
    pub fn consecutive(first: usize) -> Self {
        Self::new(first, 1)
    }

    /// Whether the line is straight, and every lane of it is below `limit`.
    pub fn is_below(&self, limit: usize) -> bool {
        matches!(self.reach(), Some((first, span)) if first < limit.saturating_sub(span as usize))
    }

    /// The sum with a straight line, without lanes: only `is_below` and `parts` may be asked of it.
    pub fn along(self, offset: Self) -> Self {
        let (base, stride) =
            (self.base.wrapping_add(offset.base), self.stride.wrapping_add(offset.stride));
        Self { straight: self.straight, ..Self::new(base, stride) }
    }

    pub fn parts(&self) -> (usize, isize) {
        (self.base, self.stride as isize)
    }
}

macro_rules! conversion {
    ($name:ident: $from:ty => $to:ty, |$value:ident| $body:expr) => {
        struct $name<I, const R: usize>(PhantomData<I>);

        zip!(
            #[cfg_attr(not(debug_assertions), inline(always))]
            impl[I: Isa, const R: usize] $name<I, R>: ($from, Nothing) -> $to,
            |self, P, _, $value, _| $body
        );
    };
}

conversion!(Flatten: Single => Lines<I, R>, |value| Val(Line::flat(value.0)));
conversion!(Hide: Lanes<I, R> => Lines<I, R>, |value| Val(Line::opaque(*value)));
conversion!(Spread: Lines<I, R> => Lanes<I, R>, |value| value.0.dense());

struct FindLine<'a, I, const R: usize>(&'a mut bool, PhantomData<I>);

zip!(
    #[cfg_attr(not(debug_assertions), inline(always))]
    impl[I: Isa, const R: usize] FindLine<'_, I, R>: (Lines<I, R>, Nothing) -> Nothing,
    |self, P, _, value, _| {
        *self.0 |= value.0.straight;
        Val(())
    }
);

#[inline_all(optimised)]
impl<I: Isa, const R: usize> Lines<I, R> {
    pub fn dense<T: Element>(value: Val<Self, T>) -> Val<Lanes<I, R>, T> {
        value.map(Spread(PhantomData))
    }

    pub fn opaque<T: Element>(value: Val<Lanes<I, R>, T>) -> Val<Self, T> {
        value.map(Hide(PhantomData))
    }

    fn has_line<T: Element>(value: Val<Self, T>) -> bool {
        let mut found = false;
        value.map(FindLine(&mut found, PhantomData));
        found
    }
}

#[inline_all(optimised)]
impl<I: Isa, const R: usize> Ops for Lines<I, R> {
    type Uniform = Single;
    const FUSES: bool = I::FUSES;

    fn splat<T: Element>(value: Val<Single, T>) -> Val<Self, T> {
        value.map(Flatten(PhantomData))
    }

    fn unary<const OP: u8, P: Prim>(Val(a): Val<Self, P>) -> Val<Self, P> {
        if const { !P::IS_FLOAT } && a.is_flat() {
            return Val(Line::flat(P::unary::<OP>(a.base)));
        }
        Val(Line::opaque(Lanes::unary::<OP, P>(a.dense())))
    }

    fn binary<const OP: u8, P: Prim>(Val(a): Val<Self, P>, Val(b): Val<Self, P>) -> Val<Self, P> {
        if const { !P::IS_FLOAT } {
            if let Some((base, stride)) = Line::binary::<OP>(&a, &b) {
                return Val(Line::new(base, stride));
            }
            if const { OP == binary::DIV || OP == binary::REM } && b.is_flat() {
                return Val(Line::opaque(Line::divide::<OP>(a.dense(), b.base)));
            }
            cold_path();
        }
        Val(Line::opaque(Lanes::binary::<OP, P>(a.dense(), b.dense())))
    }

    fn compare<const OP: u8, P: Prim>(
        Val(a): Val<Self, P>,
        Val(b): Val<Self, P>,
    ) -> Val<Self, bool> {
        if const { P::IS_INTEGER } {
            if let Some(outcome) = Line::compare::<OP>(&a, &b) {
                return Val(Line::flat(outcome));
            }
            cold_path();
        }
        Val(Line::opaque(Lanes::compare::<OP, P>(a.dense(), b.dense())))
    }

    fn fused<P: Prim>(a: Val<Self, P>, b: Val<Self, P>, c: Val<Self, P>) -> Val<Self, P> {
        Val(Line::opaque(Lanes::fused(a.0.dense(), b.0.dense(), c.0.dense())))
    }

    fn cast<A: Prim, B: Prim>(Val(a): Val<Self, A>) -> Val<Self, B> {
        if const { A::IS_INTEGER && B::IS_INTEGER } {
            // Truncating commutes with wrapping, and extending does if nothing wraps.
            if a.straight
                && (const { size_of::<B>() <= size_of::<A>() }
                    || a.is_within(A::LEAST, A::GREATEST))
            {
                return Val(Line::new(A::cast_to(a.base), B::cast_i64(a.signed_stride())));
            }
            cold_path();
        } else if const { A::IS_INTEGER && size_of::<A>() == 8 } {
            if a.is_within(A::cast_i64(0), A::cast_i64(i32::MAX as i64)) {
                let narrow = Line::<I, R, i32>::spread(A::cast_to(a.base), A::cast_to(a.stride));
                return Val(Line::opaque(Lanes::cast::<i32, B>(narrow)));
            }
            cold_path();
        }
        Val(Line::opaque(Lanes::cast(a.dense())))
    }

    fn bitcast<A: Prim, B: Prim>(Val(a): Val<Self, A>) -> Val<Self, B> {
        Val(Line::opaque(Lanes::bitcast(a.dense())))
    }

    fn select<T: Element>(test: Val<Self, bool>, a: Val<Self, T>, b: Val<Self, T>) -> Val<Self, T> {
        if let Some(test) = test.0.common() {
            return if test { a } else { b };
        }
        let test = test.0.dense();
        // Asking whether the lanes agree pays only if it can keep a line straight.
        if const { T::CENSUS.integers } && Self::has_line(a) | Self::has_line(b) {
            if !Active::first(Lanes::<I, R>::LANES).without(test.0).any() {
                return a;
            } else if !Active::new(test.0).any() {
                return b;
            }
        }
        Self::opaque(Lanes::select(test, Self::dense(a), Self::dense(b)))
    }
}

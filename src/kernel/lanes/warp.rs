//! A warp: `R` registers of lanes for each value.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use outboard_macros::inline_all;

use super::Vector;
use super::cast;
use super::class::{Class, Reg};
use super::index::{Line, Lines};
use super::isa::{Isa, MAX_WARP};
use super::word::{Flags, Word};
use crate::kernel::element::{Domain, Element, Nothing, Val, zip};
use crate::kernel::host::{Single, stop_somewhere};
use crate::kernel::ir::{binary, compare, unary};
use crate::kernel::lang::{
    Effect, Exec, Indexed, Mask, Memory, Message, Ops, Readable, Span, Step,
};
use crate::kernel::number::Prim;

#[derive(Clone, Copy)]
pub struct Lanes<I, const R: usize>(PhantomData<I>);

impl<I: Isa, const R: usize> Domain for Lanes<I, R> {
    type Leaf<P: Prim> = [Reg<I, P>; R];
}

/// Packed, as a `Line` is.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub struct Active<I: Isa, const R: usize> {
    pub lanes: [Flags<I>; R],
    /// Kept beside the lanes, because it is often known without looking at them.
    any: bool,
}

/// Computes something for each register of a warp, without leaving a loop for the optimiser.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn each<T: Copy, const R: usize>(mut register: impl FnMut(usize) -> T) -> [T; R] {
    const { assert!(matches!(R, 1..=4)) };
    let mut all = MaybeUninit::<[T; R]>::uninit();
    let first = all.as_mut_ptr().cast::<T>();
    // SAFETY: exactly `R` are written.
    unsafe {
        first.write(register(0));
        if const { R > 1 } {
            first.add(1).write(register(1));
        }
        if const { R > 2 } {
            first.add(2).write(register(2));
        }
        if const { R > 3 } {
            first.add(3).write(register(3));
        }
        all.assume_init()
    }
}

/// Applies an operation to each register. It is optimised once and then inlined, which compiles far
/// sooner than inlining each of its layers at each use.
macro_rules! by_register {
    ($isa:ident, |$($operand:ident),*| $body:expr) => {
        $isa::inlined(#[cfg_attr(not(debug_assertions), inline(always))] || {
            $crate::kernel::lanes::warp::each(#[cfg_attr(not(debug_assertions), inline(always))] |register| {
                $(let $operand = $operand[register];)*
                $body
            })
        })
    };
}
pub(super) use by_register;

#[inline_all(optimised)]
impl<I: Isa, const R: usize> Mask for Active<I, R> {
    fn first(count: usize) -> Self {
        let (lanes, count) = (each::<_, R>(|r| (r * I::LANES) as u32), count as u32);
        let lanes = by_register!(I, |lanes| {
            (Word::lane_numbers() + Word::splat(lanes))
                .test::<{ compare::LT }, i32>(Word::splat(count))
        });
        Self { lanes, any: true }
    }

    fn none() -> Self {
        Self { lanes: Lanes::<I, R>::splat_scalar(false).0, any: false }
    }

    fn or(self, other: Self) -> Self {
        let (a, b) = (self.lanes, other.lanes);
        Self { lanes: by_register!(I, |a, b| a | b), any: self.any | other.any }
    }

    fn any(self) -> bool {
        self.any
    }
}

#[inline_all(optimised)]
impl<I: Isa, const R: usize> Active<I, R> {
    pub fn new(lanes: [Flags<I>; R]) -> Self {
        let any = I::inlined(move || {
            let mut any = lanes[0];
            if const { R > 1 } {
                any = any | lanes[R - 1];
            }
            if const { R > 2 } {
                any = any | (lanes[R / 2 - 1] | lanes[R / 2]);
            }
            I::bits(any.0) != 0
        });
        Self { lanes, any }
    }

    pub fn and(self, other: [Flags<I>; R]) -> Self {
        let this = self.lanes;
        Self::new(by_register!(I, |this, other| this & other))
    }

    pub fn without(self, other: [Flags<I>; R]) -> Self {
        let this = self.lanes;
        Self::new(by_register!(I, |this, other| this & !other))
    }

    /// One bit for each lane.
    pub fn bits(self) -> u64 {
        I::inlined(move || {
            let (mut bits, lanes) = (0, self.lanes);
            for (r, flags) in lanes.iter().enumerate() {
                bits |= I::bits(flags.0) << (r * I::LANES);
            }
            bits
        })
    }
}

impl<I: Isa, const R: usize> Vector for Lanes<I, R> {
    #[inline(always)]
    fn enter<T>(body: impl FnOnce() -> T) -> T {
        I::inlined(body)
    }
}

struct Splat<I, const R: usize>(PhantomData<I>);

zip!(
    #[cfg_attr(not(debug_assertions), inline(always))]
    impl[I: Isa, const R: usize] Splat<I, R>: (Single, Nothing) -> Lanes<I, R>,
    |self, P, _, value, _| Lanes::splat_scalar(value.0)
);

struct Select<I: Isa, const R: usize>([Flags<I>; R]);

zip!(
    #[cfg_attr(not(debug_assertions), inline(always))]
    impl[I: Isa, const R: usize] Select<I, R>: (Lanes<I, R>, Lanes<I, R>) -> Lanes<I, R>,
    |self, P, _, a, b| {
        let (test, a, b) = (self.0, a.0, b.0);
        Val(by_register!(I, |test, a, b| P::Class::select(test, a, b)))
    }
);

#[inline_all(optimised)]
impl<I: Isa, const R: usize> Lanes<I, R> {
    pub fn splat_scalar<P: Prim>(value: P) -> Val<Self, P> {
        let register = I::inlined(move || P::Class::splat::<I, P>(value));
        Val(each(|_| register))
    }
}

#[inline_all(optimised)]
impl<I: Isa, const R: usize> Ops for Lanes<I, R> {
    type Uniform = Single;
    const FUSES: bool = I::FUSES;

    fn splat<T: Element>(value: Val<Single, T>) -> Val<Self, T> {
        value.map(Splat(PhantomData))
    }

    fn unary<const OP: u8, P: Prim>(Val(a): Val<Self, P>) -> Val<Self, P> {
        Val(by_register!(I, |a| P::Class::unary::<I, OP, P>(a)))
    }

    fn binary<const OP: u8, P: Prim>(Val(a): Val<Self, P>, Val(b): Val<Self, P>) -> Val<Self, P> {
        Val(by_register!(I, |a, b| P::Class::binary::<I, OP, P>(a, b)))
    }

    fn compare<const OP: u8, P: Prim>(
        Val(a): Val<Self, P>,
        Val(b): Val<Self, P>,
    ) -> Val<Self, bool> {
        Val(by_register!(I, |a, b| P::Class::compare::<I, OP, P>(a, b)))
    }

    fn fused<P: Prim>(
        Val(a): Val<Self, P>,
        Val(b): Val<Self, P>,
        Val(c): Val<Self, P>,
    ) -> Val<Self, P> {
        Val(by_register!(I, |a, b, c| super::float::fused::<I, P>(a, b, c)))
    }

    fn over_root<P: Prim>(a: Val<Self, P>, b: Val<Self, P>) -> Val<Self, P> {
        if const { !I::ESTIMATES || size_of::<P>() != 4 } {
            return Self::binary::<{ binary::DIV }, P>(a, Self::unary::<{ unary::SQRT }, P>(b));
        }
        let b = b.0;
        let inverse = by_register!(I, |b| {
            P::Class::from_words(super::float::inverse_root(P::Class::to_words::<I>(b)[0]).twice())
        });
        Self::binary::<{ binary::MUL }, P>(a, Val(inverse))
    }

    fn limit<const ABOVE: bool, P: Prim>(
        Val(a): Val<Self, P>,
        Val(bound): Val<Self, P>,
    ) -> Val<Self, P> {
        Val(by_register!(I, |a, bound| super::float::limit::<I, ABOVE, P>(a, bound)))
    }

    fn in_step<P: Prim>(Val(a): Val<Self, P>) -> Val<Self, P> {
        if const { !P::IS_FLOAT } {
            return Val(a);
        }
        Val(I::inlined(move || {
            let words = each::<_, R>(|r| P::Class::to_words::<I>(a[r]));
            let first = I::in_step::<R>(each(|r| words[r][0].0));
            let is_double = const { size_of::<P>() == 8 };
            let second = if is_double { I::in_step(each(|r| words[r][1].0)) } else { first };
            each(|r| P::Class::from_words([Word(first[r]), Word(second[r])]))
        }))
    }

    fn cast<A: Prim, B: Prim>(Val(a): Val<Self, A>) -> Val<Self, B> {
        Val(by_register!(I, |a| cast::cast::<I, A, B>(a)))
    }

    fn bitcast<A: Prim, B: Prim>(Val(a): Val<Self, A>) -> Val<Self, B> {
        Val(by_register!(I, |a| cast::bitcast::<I, A, B>(a)))
    }

    fn select<T: Element>(test: Val<Self, bool>, a: Val<Self, T>, b: Val<Self, T>) -> Val<Self, T> {
        T::zip(&mut Select(test.0), 0, &a, &b)
    }
}

#[inline_all(optimised)]
impl<I: Isa, const R: usize> Exec for Lanes<I, R> {
    type Index = Lines<I, R>;
    type Mask = Active<I, R>;
    type Operand = ();
    const LANES: usize = {
        assert!(R * I::LANES <= MAX_WARP);
        R * I::LANES
    };

    fn dense<T: Element>(value: Indexed<Self, T>) -> Val<Self, T> {
        Lines::dense(value)
    }

    fn opaque<T: Element>(value: Val<Self, T>) -> Indexed<Self, T> {
        Lines::opaque(value)
    }

    fn consecutive(first: Val<Single, usize>) -> Indexed<Self, usize> {
        Val(Line::consecutive(first.0))
    }

    fn helper<const SEPARABLE: bool, T>(body: impl FnOnce() -> T) -> T {
        if const { SEPARABLE } { I::inlined(body) } else { body() }
    }

    fn branch(mask: Self::Mask, test: Val<Self, bool>) -> (Self::Mask, Self::Mask) {
        (mask.and(test.0), mask.without(test.0))
    }

    fn branch_index(mask: Self::Mask, Val(test): Indexed<Self, bool>) -> (Self::Mask, Self::Mask) {
        match test.common() {
            Some(true) => (mask, Active::none()),
            Some(false) => (Active::none(), mask),
            None => {
                std::hint::cold_path();
                Self::branch(mask, Self::dense(Val(test)))
            }
        }
    }

    fn blend<T: Element>(mask: Self::Mask, place: &mut Val<Self, T>, value: Val<Self, T>) {
        *place = Self::select(Val(mask.lanes), value, *place);
    }

    fn blend_index<T: Element>(
        mask: Self::Mask,
        place: &mut Indexed<Self, T>,
        new: Indexed<Self, T>,
    ) {
        *place = Lines::select(Lines::opaque(Val(mask.lanes)), new, *place);
    }

    fn agreeing(
        pending: &mut Self::Mask,
        index: Val<Self, usize>,
    ) -> (Self::Mask, Val<Single, usize>) {
        let chosen = Self::spill(index).get(pending.bits().trailing_zeros() as usize);
        let agree = Self::compare::<{ compare::EQ }, usize>(index, Self::splat_scalar(chosen));
        let taken;
        (taken, *pending) = Self::branch(*pending, agree);
        (taken, Val(chosen))
    }

    fn more(pending: Self::Mask) -> bool {
        pending.any()
    }

    fn pick<T: Element, const N: usize>(
        mask: Self::Mask,
        array: &Val<Single, [T; N]>,
        index: Val<Self, usize>,
    ) -> Val<Self, T> {
        Self::fetch_each(mask, index, |at| Single::plain(array.0[at]))
    }

    fn operand<P: Prim>(_: Val<Self, P>) {}

    fn check<const N: usize>(
        mask: Self::Mask,
        ok: Val<Self, bool>,
        _: Message,
        _: [(); N],
    ) -> Step<()> {
        if mask.without(ok.0).any() { Err(stop_somewhere()) } else { Ok(()) }
    }

    fn load<const LIKELY_LINE: bool, T: Element, K: Readable>(
        mask: Self::Mask,
        memory: Memory<'_, Self::Index, T, K>,
        index: Indexed<Self, usize>,
    ) -> Step<Val<Self, T>> {
        if const { LIKELY_LINE } {
            Self::load_line(mask, memory, index)
        } else {
            Self::gather(mask, memory, index)
        }
    }

    unsafe fn apply<F: Effect>(
        mask: Self::Mask,
        address: *mut u8,
        index: Val<Self, usize>,
        input: Val<Self, F::In>,
    ) -> Val<Self, F::Out> {
        let inputs = Self::spill(input);
        Self::for_each_active(mask, index, |lane, at| {
            // SAFETY: as the caller promises.
            unsafe { F::apply(address.cast::<F::Target>().add(at), inputs.get(lane)) }
        })
    }

    unsafe fn load_own<T: Element>(address: *mut u8, span: Span) -> Val<Self, T> {
        let first = address.cast::<T>().wrapping_add(span.first);
        if span.reads_ahead {
            super::read_ahead(first.cast(), Self::LANES * size_of::<T>());
        }
        // SAFETY: as the caller promises.
        unsafe { Self::load_some(first, span.count) }
    }

    unsafe fn store_own<T: Element>(address: *mut u8, span: Span, value: Val<Self, T>) {
        // SAFETY: as the caller promises.
        unsafe { Self::store_some(address.cast::<T>().wrapping_add(span.first), span, value) }
    }
}

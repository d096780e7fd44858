//! The executor of one item, which is also the domain of what a warp's lanes share.

use outboard_macros::inline_all;

use super::failure::stop;
use crate::kernel::Slot;
use crate::kernel::element::{Domain, Element, Nothing, Val, zeroed, zip};
use crate::kernel::ir::{Constant, Position};
use crate::kernel::lang::{
    Alone, Effect, Exec, Launch, Memory, Message, Ops, Readable, Span, Step, Stop, Uniform,
    out_of_bounds,
};
use crate::kernel::number::Prim;

/// Holds each scalar as itself.
#[derive(Clone, Copy)]
pub struct Single;

impl Domain for Single {
    type Leaf<P: Prim> = P;
}

struct Read(*const u8);

zip!(#[inline(always)] impl[] Read: (Nothing, Nothing) -> Single, |self, P, offset, _, _| {
    // SAFETY: `read_at` is given a value that has this scalar.
    Val(unsafe { *self.0.add(offset).cast::<P>() })
});

struct Write(*mut u8);

zip!(#[inline(always)] impl[] Write: (Single, Nothing) -> Nothing, |self, P, offset, value, _| {
    // SAFETY: `write_at` is given room for a value that has this scalar.
    unsafe { *self.0.add(offset).cast::<P>() = value.0 };
    Val(())
});

#[inline_all]
impl Single {
    /// # Safety
    /// The pointer is valid for a read.
    pub(crate) unsafe fn read_at<T: Element>(source: *const T) -> Val<Self, T> {
        if const { T::IS_SCALAR } {
            // SAFETY: the parts of a scalar are that scalar.
            unsafe { *(source as *const Val<Self, T>) }
        } else {
            Val::build(Read(source.cast()))
        }
    }

    /// # Safety
    /// The pointer is valid for a write.
    pub(crate) unsafe fn write_at<T: Element>(target: *mut T, value: Val<Self, T>) {
        if const { T::IS_SCALAR } {
            // SAFETY: the parts of a scalar are that scalar.
            unsafe { *(target as *mut Val<Self, T>) = value };
        } else {
            value.map(Write(target.cast()));
        }
    }

    /// The value as plain Rust holds it.
    pub fn plain<T: Element>(value: Val<Self, T>) -> T {
        let mut plain = zeroed();
        // SAFETY: it is a local.
        unsafe { Self::write_at(&raw mut plain, value) };
        plain
    }

    /// # Safety
    /// For `'a`, the slot holds `T`s that are usable as `K` says.
    pub unsafe fn memory<'a, T, K>(slot: Slot) -> Memory<'a, Self, T, K> {
        // SAFETY: as the caller promises.
        unsafe { Memory::new((slot.ptr, Val(slot.len))) }
    }
}

#[inline_all]
impl Ops for Single {
    type Uniform = Self;
    const FUSES: bool = false;
    const IS_PLAIN: bool = true;

    fn splat<T: Element>(value: Val<Self, T>) -> Val<Self, T> {
        value
    }

    fn unary<const OP: u8, P: Prim>(a: Val<Self, P>) -> Val<Self, P> {
        Val(const { P::UNARY[OP as usize] }(a.0))
    }

    fn binary<const OP: u8, P: Prim>(a: Val<Self, P>, b: Val<Self, P>) -> Val<Self, P> {
        Val(const { P::BINARY[OP as usize] }(a.0, b.0))
    }

    fn compare<const OP: u8, P: Prim>(a: Val<Self, P>, b: Val<Self, P>) -> Val<Self, bool> {
        Val(const { P::COMPARE[OP as usize] }(a.0, b.0))
    }

    fn fused<P: Prim>(a: Val<Self, P>, b: Val<Self, P>, c: Val<Self, P>) -> Val<Self, P> {
        Val(P::fused(a.0, b.0, c.0))
    }

    fn cast<A: Prim, B: Prim>(a: Val<Self, A>) -> Val<Self, B> {
        Val(A::cast_to(a.0))
    }

    fn bitcast<A: Prim, B: Prim>(a: Val<Self, A>) -> Val<Self, B> {
        Val(B::from_raw(A::to_raw(a.0)))
    }

    fn select<T: Element>(test: Val<Self, bool>, a: Val<Self, T>, b: Val<Self, T>) -> Val<Self, T> {
        if test.0 { a } else { b }
    }
}

#[inline_all]
impl Exec for Single {
    type Index = Self;
    type Mask = Alone;
    type Operand = Constant;

    fn dense<T: Element>(value: Val<Self, T>) -> Val<Self, T> {
        value
    }

    fn opaque<T: Element>(value: Val<Self, T>) -> Val<Self, T> {
        value
    }

    fn takes(test: Val<Self, bool>) -> bool {
        test.0
    }

    fn agreeing(_: &mut Alone, index: Val<Self, usize>) -> (Alone, Val<Self, usize>) {
        (Alone, index)
    }

    fn operand<P: Prim>(value: Val<Self, P>) -> Constant {
        P::to_constant(value.0)
    }

    fn check<const N: usize>(
        _: Alone,
        ok: Val<Self, bool>,
        message: Message,
        operands: [Constant; N],
    ) -> Step<()> {
        if ok.0 { Ok(()) } else { Err(stop(message, operands)) }
    }

    fn locate<T: Element, K>(
        _: Alone,
        memory: Memory<'_, Self, T, K>,
        index: Val<Self, usize>,
    ) -> Step<Val<Self, usize>> {
        if index.0 < memory.len.0 {
            Ok(Val(memory.start.0.wrapping_add(index.0)))
        } else {
            Err(out_of_range(index, memory.len))
        }
    }

    fn load<const LIKELY_LINE: bool, T: Element, K: Readable>(
        _: Alone,
        memory: Memory<'_, Self, T, K>,
        index: Val<Self, usize>,
    ) -> Step<Val<Self, T>> {
        if index.0 >= memory.len.0 {
            return Err(out_of_range(index, memory.len));
        }
        // SAFETY: it is in bounds.
        Ok(unsafe {
            Self::read_at(
                (memory.address as *const T).wrapping_add(memory.start.0.wrapping_add(index.0)),
            )
        })
    }

    unsafe fn apply<F: Effect>(
        _: Alone,
        address: *mut u8,
        index: Val<Self, usize>,
        input: Val<Self, F::In>,
    ) -> Val<Self, F::Out> {
        // SAFETY: as the caller promises.
        Self::constant(unsafe {
            F::apply(address.cast::<F::Target>().add(index.0), Self::plain(input))
        })
    }

    unsafe fn load_own<T: Element>(address: *mut u8, span: Span) -> Val<Self, T> {
        if span.count == 0 {
            return Val::blank();
        }
        // SAFETY: as the caller promises.
        unsafe { Self::read_at((address as *mut T).wrapping_add(span.first)) }
    }

    unsafe fn store_own<T: Element>(address: *mut u8, span: Span, value: Val<Self, T>) {
        if span.count != 0 {
            // SAFETY: as the caller promises.
            unsafe { Self::write_at((address as *mut T).wrapping_add(span.first), value) }
        }
    }
}

#[inline_all]
impl Uniform for Single {
    type Address = *mut u8;
    type Storage<A> = A;

    fn constant<T: Element>(value: T) -> Val<Self, T> {
        if const { T::IS_SCALAR } {
            // SAFETY: the parts of a scalar are that scalar.
            unsafe { Either { plain: value }.parts }
        } else {
            Val::build(Read((&raw const value).cast()))
        }
    }

    fn position_of(index: Val<Self, usize>) -> usize {
        index.0
    }

    fn position(_: Position, on_host: usize) -> Val<Self, usize> {
        Val(on_host)
    }

    unsafe fn argument<T: Element>(launch: &Launch<'_>, param: usize) -> Val<Self, T> {
        // SAFETY: as the caller promises.
        unsafe { Self::read_at(launch.slots[param].ptr.cast()) }
    }

    fn buffer(launch: &Launch<'_>, param: usize) -> (*mut u8, Val<Self, usize>) {
        let slot = launch.slots[param];
        (slot.ptr, Val(slot.len))
    }

    fn table<T: Element>(elements: &[T]) -> *mut u8 {
        elements.as_ptr().cast_mut().cast()
    }

    fn tile<T: Element>(_name: &'static str, storage: *mut T, _shared: bool) -> *mut u8 {
        storage.cast()
    }

    unsafe fn clear_rows<T: Element>(address: *mut u8, len: Val<Self, usize>, span: Span) {
        // SAFETY: as the caller promises; the rows of a span follow one another.
        unsafe { address.cast::<T>().add(span.first * len.0).write_bytes(0, span.count * len.0) }
    }
}

#[inline(always)]
#[track_caller]
fn out_of_range(index: Val<Single, usize>, len: Val<Single, usize>) -> Stop {
    stop(out_of_bounds, [Single::operand(index), Single::operand(len)])
}

union Either<T: Element> {
    plain: T,
    parts: Val<Single, T>,
}

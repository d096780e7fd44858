//! Slices, rows and the shared outputs, as a lowered body sees them.

use std::marker::PhantomData;

use bytemuck::Pod;
use outboard_macros::inline_all;

use super::exec::attempt;
use super::ops::{lt, mul};
use super::{Address, Alone, Exec, Indexed, Ops, Same, Step, Uniform};
use crate::kernel::element::{Element, Val};
use crate::kernel::ir::{AtomicOp, Constant};
use crate::kernel::shared::{self, Atomic, Summand};

/// A run of `len` elements that begins `start` elements after `address`. `K` says what it allows.
pub struct Memory<'a, D: Ops, T, K> {
    pub(crate) address: Address<D>,
    pub(crate) start: Val<D, usize>,
    pub len: Same<D, usize>,
    /// How many elements lie at `address`, in this run and those of other items.
    pub(crate) extent: Same<D, usize>,
    pub(crate) marker: PhantomData<(&'a (), *mut T, *mut K)>,
}

impl<D: Ops, T, K> Copy for Memory<'_, D, T, K> {}

impl<D: Ops, T, K> Clone for Memory<'_, D, T, K> {
    fn clone(&self) -> Self {
        *self
    }
}

/// What a [`Memory`] allows.
pub mod kind {
    /// `&[T]`
    pub enum Slice {}
    /// `&mut [T]`
    pub enum SliceMut {}
    pub enum Scatter {}
    pub enum Tally {}
    /// `&[A]`
    pub struct Atomics<A>(A);
}

#[diagnostic::on_unimplemented(message = "this cannot be read as a slice")]
pub trait Readable {
    /// Whether the elements outside a lane's own run may be read too.
    const FROZEN: bool;
}

impl Readable for kind::Slice {
    const FROZEN: bool = true;
}

impl Readable for kind::SliceMut {
    const FROZEN: bool = false;
}

/// A write to one element.
pub trait Effect {
    type Target: Element;
    type In: Element;
    type Out: Element;
    const KIND: EffectKind;

    /// # Safety
    /// `target` is valid, and other threads use it only as this kind of memory allows.
    unsafe fn apply(target: *mut Self::Target, input: Self::In) -> Self::Out;
}

#[derive(Clone, Copy)]
pub enum EffectKind {
    Store,
    Scatter,
    Tally,
    Atomic(AtomicOp),
}

macro_rules! plain_effects {
    ($($name:ident[$($bounds:tt)*] = $kind:ident, $write:path;)*) => {$(
        struct $name<T>(T);

        impl<T: $($bounds)*> Effect for $name<T> {
            type Target = T;
            type In = T;
            type Out = ();
            const KIND: EffectKind = EffectKind::$kind;

            #[inline(always)]
            unsafe fn apply(target: *mut T, input: T) {
                // SAFETY: as the caller promises.
                unsafe { $write(target, input) }
            }
        }
    )*};
}

plain_effects! {
    Store[Element] = Store, std::ptr::write;
    Set[Element + Pod] = Scatter, shared::write_whole;
    AddTo[Summand] = Tally, shared::add_to;
}

struct Update<A, const OP: u8>(A);

impl<A: Atomic, const OP: u8> Effect for Update<A, OP> {
    type Target = A::Value;
    type In = [A::Value; 2];
    type Out = A::Value;
    const KIND: EffectKind = EffectKind::Atomic(AtomicOp::from_code(OP));

    #[inline(always)]
    unsafe fn apply(target: *mut A::Value, [value, expected]: Self::In) -> A::Value {
        // SAFETY: the memory was lent as a slice of `A`.
        unsafe { &*target.cast::<A>() }.apply::<OP>(value, expected)
    }
}

pub type AtomicValue<A> = <A as Atomic>::Value;

pub(crate) fn out_of_bounds(operands: &[Constant]) -> String {
    format!("index out of bounds: the len is {} but the index is {}", operands[1], operands[0])
}

#[inline_all]
impl<'a, U: Uniform, T, K> Memory<'a, U, T, K> {
    /// # Safety
    /// For `'a`, there are `len` elements of `T` at the address, usable as `K` says.
    pub unsafe fn new((address, len): (U::Address, Val<U, usize>)) -> Self {
        Self { address, start: U::constant(0), len, extent: len, marker: PhantomData }
    }

    pub fn lift<E: Exec<Uniform = U>>(self) -> Memory<'a, E::Index, T, K> {
        let Self { address, start, len, extent, marker } = self;
        Memory { address, start: E::Index::splat(start), len, extent, marker }
    }
}

#[inline_all]
mod access {
    use super::*;

    pub fn zero_of<D: Ops, T: Element, K>(_: Memory<'_, D, T, K>) -> T {
        crate::kernel::element::zeroed()
    }

    pub fn table<U: Uniform, T: Element>(elements: &[T]) -> Memory<'_, U, T, kind::Slice> {
        // SAFETY: the elements are borrowed for as long.
        unsafe { Memory::new((U::table(elements), U::constant(elements.len()))) }
    }

    #[track_caller]
    pub fn check_index<E: Exec>(
        mask: E::Mask,
        index: Val<E, usize>,
        len: Same<E, usize>,
    ) -> Step<()> {
        let len = E::splat(len);
        E::check(mask, lt(index, len), out_of_bounds, [E::operand(index), E::operand(len)])
    }

    /// `memory[outer][inner]`, without reading the rest of `memory[outer]`.
    #[track_caller]
    pub fn load_inner<E: Exec, T: Element, const N: usize, K: Readable>(
        mask: E::Mask,
        memory: Memory<'_, E::Index, [T; N], K>,
        outer: Indexed<E, usize>,
        inner: Indexed<E, usize>,
    ) -> Step<Val<E, T>> {
        let len = E::Uniform::constant(N);
        let start = mul(attempt!(E::locate(mask, memory, outer)), E::Index::splat(len));
        let (address, extent) = (memory.address, mul(memory.extent, len));
        let array = Memory::<_, T, K> { address, start, len, extent, marker: PhantomData };
        E::load::<true, T, K>(mask, array, inner)
    }

    /// The same where the lanes agree on `inner`, as they do on a channel of a pixel.
    #[track_caller]
    pub fn load_channel<E: Exec, T: Element, const N: usize, K: Readable>(
        mask: E::Mask,
        memory: Memory<'_, E::Index, [T; N], K>,
        outer: Indexed<E, usize>,
        inner: Same<E, usize>,
    ) -> Step<Val<E, T>> {
        if const { E::LANES > 1 && size_of::<[T; N]>() <= 32 } {
            let whole = attempt!(E::load::<true, [T; N], K>(mask, memory, outer));

            attempt!(check_index::<E::Uniform>(Alone, inner, E::Uniform::constant(N)));
            Ok(*E::at(&whole, inner))
        } else {
            load_inner::<E, T, N, K>(mask, memory, outer, E::Index::splat(inner))
        }
    }

    /// # Safety
    /// `K` allows the effect.
    #[track_caller]
    unsafe fn effect<E: Exec, F: Effect, K>(
        mask: E::Mask,
        memory: Memory<'_, E::Index, F::Target, K>,
        index: Indexed<E, usize>,
        input: Val<E, F::In>,
    ) -> Step<Val<E, F::Out>> {
        let index = E::dense(attempt!(E::locate(mask, memory, index)));
        // SAFETY: `locate` has checked the bounds.
        Ok(unsafe { E::apply::<F>(mask, memory.address, index, input) })
    }

    #[track_caller]
    pub fn store<E: Exec, T: Element>(
        mask: E::Mask,
        row: Memory<'_, E::Index, T, kind::SliceMut>,
        index: Indexed<E, usize>,
        value: Val<E, T>,
    ) -> Step<Val<E, ()>> {
        // SAFETY: each lane's row is its own.
        unsafe { effect::<E, Store<T>, _>(mask, row, index, value) }
    }

    #[track_caller]
    pub fn scatter<E: Exec, T: Element + Pod>(
        mask: E::Mask,
        output: Memory<'_, E::Index, T, kind::Scatter>,
        index: Indexed<E, usize>,
        value: Val<E, T>,
    ) -> Step<Val<E, ()>> {
        // SAFETY: the memory is a scatter's.
        unsafe { effect::<E, Set<T>, _>(mask, output, index, value) }
    }

    #[track_caller]
    pub fn tally<E: Exec, T: Summand>(
        mask: E::Mask,
        output: Memory<'_, E::Index, T, kind::Tally>,
        index: Indexed<E, usize>,
        value: Val<E, T>,
    ) -> Step<Val<E, ()>> {
        // SAFETY: the memory is this thread's copy of a tally.
        unsafe { effect::<E, AddTo<T>, _>(mask, output, index, value) }
    }

    #[track_caller]
    pub fn update<E: Exec, const OP: u8, A: Atomic>(
        mask: E::Mask,
        atomics: Memory<'_, E::Index, A::Value, kind::Atomics<A>>,
        index: Indexed<E, usize>,
        value: Val<E, A::Value>,
        expected: Val<E, A::Value>,
    ) -> Step<Val<E, A::Value>> {
        // SAFETY: the memory holds `A`s.
        unsafe { effect::<E, Update<A, OP>, _>(mask, atomics, index, Val([value, expected])) }
    }
}
pub use access::*;

//! What an executor provides. The defaults suit those that run one item at a time.

use outboard_macros::inline_all;

use super::memory::{Effect, Memory, Readable, check_index};
use super::{Launch, Span};
use crate::kernel::element::{Domain, Element, Val};
use crate::kernel::ir::{Constant, Position, binary, compare, unary};
use crate::kernel::number::Prim;

/// An item has failed. The executor keeps the details.
pub struct Stop(pub(crate) ());

/// The result of a step that can fail.
pub type Step<T> = Result<T, Stop>;

/// Words a fault, given the operands of its check.
pub type Message = fn(&[Constant]) -> String;

pub type Same<D, T> = Val<<D as Ops>::Uniform, T>;
pub type Indexed<E, T> = Val<<E as Exec>::Index, T>;
pub type Address<D> = <<D as Ops>::Uniform as Uniform>::Address;

/// Arithmetic and variables in one domain. `OP` is the code of an operation of the IR.
#[inline_all]
pub trait Ops: Domain {
    type Uniform: Uniform;
    /// Whether a fused multiply-add is as cheap as a multiplication.
    const FUSES: bool;
    /// Whether it holds each scalar as itself. Only [`Single`](super::Single) does.
    const IS_PLAIN: bool = false;

    fn splat<T: Element>(value: Same<Self, T>) -> Val<Self, T>;
    fn unary<const OP: u8, P: Prim>(a: Val<Self, P>) -> Val<Self, P>;
    fn binary<const OP: u8, P: Prim>(a: Val<Self, P>, b: Val<Self, P>) -> Val<Self, P>;
    fn compare<const OP: u8, P: Prim>(a: Val<Self, P>, b: Val<Self, P>) -> Val<Self, bool>;
    fn fused<P: Prim>(a: Val<Self, P>, b: Val<Self, P>, c: Val<Self, P>) -> Val<Self, P>;
    fn cast<A: Prim, B: Prim>(a: Val<Self, A>) -> Val<Self, B>;
    fn bitcast<A: Prim, B: Prim>(a: Val<Self, A>) -> Val<Self, B>;
    fn select<T: Element>(test: Val<Self, bool>, a: Val<Self, T>, b: Val<Self, T>) -> Val<Self, T>;

    /// `a / √b`, under `fast_math`.
    fn over_root<P: Prim>(a: Val<Self, P>, b: Val<Self, P>) -> Val<Self, P> {
        Self::binary::<{ binary::DIV }, P>(a, Self::unary::<{ unary::SQRT }, P>(b))
    }

    /// `bound` if it is below the float `a`, or with `ABOVE` above it. Otherwise `a`, even a NaN.
    fn limit<const ABOVE: bool, P: Prim>(a: Val<Self, P>, bound: Val<Self, P>) -> Val<Self, P> {
        let (low, high) = if const { ABOVE } { (a, bound) } else { (bound, a) };
        Self::select(Self::compare::<{ compare::LT }, P>(low, high), bound, a)
    }

    /// Gives a link of a long chain of operations back, keeping a warp's registers abreast.
    fn in_step<P: Prim>(a: Val<Self, P>) -> Val<Self, P> {
        a
    }

    /// Selects by a test that is the same in every lane.
    fn choose<T: Element>(
        test: Same<Self, bool>,
        a: Val<Self, T>,
        b: Val<Self, T>,
    ) -> Val<Self, T> {
        if Self::Uniform::takes(test) { a } else { b }
    }

    /// Tells the recorder of a condition that stands at the caller's place.
    #[track_caller]
    fn mark(_mark: Mark, _condition: Val<Self, bool>) {}

    /// Makes a variable, to be used only through `read`, `assign` and `at`.
    fn declare<T: Element>(_name: &'static str, value: Val<Self, T>) -> Val<Self, T> {
        value
    }

    fn read<T: Element>(place: &Val<Self, T>) -> Val<Self, T> {
        *place
    }

    /// Overwrites every lane.
    fn assign<T: Element>(place: &mut Val<Self, T>, value: Val<Self, T>) {
        *place = value;
    }

    /// The index has been checked.
    fn at<T: Element, const N: usize>(
        array: &Val<Self, [T; N]>,
        index: Same<Self, usize>,
    ) -> &Val<Self, T> {
        &array.0[Self::Uniform::position_of(index)]
    }

    fn at_mut<T: Element, const N: usize>(
        array: &mut Val<Self, [T; N]>,
        index: Same<Self, usize>,
    ) -> &mut Val<Self, T> {
        &mut array.0[Self::Uniform::position_of(index)]
    }
}

/// The set of lanes that are running.
pub trait Mask: Copy {
    fn first(count: usize) -> Self;
    fn none() -> Self;
    fn or(self, other: Self) -> Self;
    fn any(self) -> bool;
}

/// The mask of an executor of one item.
#[derive(Clone, Copy)]
pub struct Alone;

#[inline_all]
impl Mask for Alone {
    fn first(_count: usize) -> Self {
        Self
    }

    fn none() -> Self {
        Self
    }

    fn or(self, _other: Self) -> Self {
        Self
    }

    fn any(self) -> bool {
        true
    }
}

/// Runs a warp of items. As a domain, it holds the values that differ from item to item.
#[inline_all]
pub trait Exec: Ops {
    type Index: Ops<Uniform = Self::Uniform>;
    type Mask: Mask;
    /// A scalar of any type, kept for a fault's message.
    type Operand: Copy;
    const LANES: usize = 1;
    /// If not, the body leaves its mask alone, and branches and jumps as plain Rust does.
    const MASKS: bool = Self::LANES > 1;

    fn dense<T: Element>(value: Indexed<Self, T>) -> Val<Self, T>;
    fn opaque<T: Element>(value: Val<Self, T>) -> Indexed<Self, T>;
    /// `first`, `first + 1` and so on.
    fn consecutive(first: Same<Self, usize>) -> Indexed<Self, usize> {
        Self::Index::splat(first)
    }

    /// Runs the body of a helper. One that is `SEPARABLE` needs to know nothing of its caller's
    /// indexes, so it may be compiled once and left to the optimiser to inline.
    fn helper<const SEPARABLE: bool, T>(body: impl FnOnce() -> T) -> T {
        body()
    }

    /// With one lane: opens an `if`, and says whether to run its first arm.
    fn takes(_test: Val<Self, bool>) -> bool {
        unreachable!("a warp branches")
    }

    /// With more: gives the lanes that take each arm.
    fn branch(mask: Self::Mask, _test: Val<Self, bool>) -> (Self::Mask, Self::Mask) {
        (mask, mask)
    }

    fn branch_index(mask: Self::Mask, _test: Indexed<Self, bool>) -> (Self::Mask, Self::Mask) {
        (mask, mask)
    }

    /// Overwrites the active lanes.
    fn blend<T: Element>(_mask: Self::Mask, place: &mut Val<Self, T>, value: Val<Self, T>) {
        Self::assign(place, value);
    }

    fn blend_index<T: Element>(_: Self::Mask, place: &mut Indexed<Self, T>, new: Indexed<Self, T>) {
        Self::Index::assign(place, new);
    }

    /// Takes from `pending` some lanes that agree on `index`. Call it until `more` says to stop.
    fn agreeing(
        pending: &mut Self::Mask,
        index: Val<Self, usize>,
    ) -> (Self::Mask, Same<Self, usize>);

    fn more(_pending: Self::Mask) -> bool {
        false
    }

    /// Indexes an array that is the same in every lane. The index has been checked.
    fn pick<T: Element, const N: usize>(
        mut mask: Self::Mask,
        array: &Same<Self, [T; N]>,
        index: Val<Self, usize>,
    ) -> Val<Self, T> {
        let (_, index) = Self::agreeing(&mut mask, index);
        Self::splat(Self::Uniform::read(Self::Uniform::at(array, index)))
    }

    fn operand<P: Prim>(value: Val<Self, P>) -> Self::Operand;

    /// Stops unless `ok` holds in every active lane.
    #[track_caller]
    fn check<const N: usize>(
        mask: Self::Mask,
        ok: Val<Self, bool>,
        message: Message,
        operands: [Self::Operand; N],
    ) -> Step<()>;

    /// Checks the index against the length, and gives its distance from the memory's address.
    #[track_caller]
    fn locate<T: Element, K>(
        mask: Self::Mask,
        memory: Memory<'_, Self::Index, T, K>,
        index: Indexed<Self, usize>,
    ) -> Step<Indexed<Self, usize>> {
        attempt!(check_index::<Self>(mask, Self::dense(index), memory.len));
        Ok(Self::Index::binary::<{ binary::ADD }, usize>(memory.start, index))
    }

    /// Reads `memory[index]`, where `LIKELY_LINE` says that the lanes' indexes are evenly spaced.
    #[track_caller]
    fn load<const LIKELY_LINE: bool, T: Element, K: Readable>(
        mask: Self::Mask,
        memory: Memory<'_, Self::Index, T, K>,
        index: Indexed<Self, usize>,
    ) -> Step<Val<Self, T>>;

    /// # Safety
    /// In each active lane, `index` is in bounds of memory that allows the effect.
    unsafe fn apply<F: Effect>(
        mask: Self::Mask,
        address: Address<Self>,
        index: Val<Self, usize>,
        input: Val<Self, F::In>,
    ) -> Val<Self, F::Out>;

    /// Reads one element for each item of the span, and zero for the other lanes.
    ///
    /// # Safety
    /// The span is in bounds, and no other thread writes it.
    unsafe fn load_own<T: Element>(address: Address<Self>, span: Span) -> Val<Self, T>;

    /// # Safety
    /// The span is in bounds, and no other thread touches it.
    unsafe fn store_own<T: Element>(address: Address<Self>, span: Span, value: Val<Self, T>);
}

/// A construct of the body, as the recorder is told of it.
#[derive(Clone, Copy)]
pub enum Opening {
    Block(u32),
    Loop(u32),
    Phase,
}

/// What a branch trace counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    If,
    Select,
    /// The top of a loop.
    Round,
    /// A loop's own test, which holds in the lanes that leave without running the round after all.
    NoRound,
}

/// An executor of one item at a time, and so the domain of what a whole warp shares.
#[inline_all]
pub trait Uniform: Exec<Uniform = Self, Index = Self, Mask = Alone> {
    type Address: Copy;
    /// What it needs on its stack to hold an `A`.
    type Storage<A>;
    /// Whether it writes the body down, passing once through every arm and loop.
    const RECORDS: bool = false;

    fn constant<T: Element>(value: T) -> Val<Self, T>;
    /// For the defaults of [`Ops`], which the recorder overrides.
    fn position_of(index: Val<Self, usize>) -> usize;

    /// `on_host` is the answer for an executor that runs.
    fn position(which: Position, on_host: usize) -> Val<Self, usize>;

    /// # Safety
    /// The parameter is a `T`.
    unsafe fn argument<T: Element>(launch: &Launch<'_>, param: usize) -> Val<Self, T>;
    fn buffer(launch: &Launch<'_>, param: usize) -> (Self::Address, Val<Self, usize>);
    fn table<T: Element>(elements: &[T]) -> Self::Address;
    /// One element for each item of a group. Unless it is `shared`, each item reads only its own.
    fn tile<T: Element>(name: &'static str, storage: *mut T, shared: bool) -> Self::Address;

    /// Zeroes one row of `len` elements for each item of the span.
    ///
    /// # Safety
    /// The rows are in bounds, and no other thread touches them.
    unsafe fn clear_rows<T: Element>(address: Self::Address, len: Val<Self, usize>, span: Span);

    /// Ends the first arm of an `if`.
    fn otherwise() {}

    fn open(_construct: Opening) {}
    fn close() {}

    fn jump(_label: u32) {}
}

/// Passes on a failure, at less cost than `?` in an unoptimised build.
macro_rules! attempt {
    ($step:expr) => {
        match $step {
            Ok(value) => value,
            Err(stop) => return Err(stop),
        }
    };
}
pub(crate) use attempt;

/// Gives a helper its executor, its mask and its caller's `fast_math`.
pub struct Caller<E: Exec, const FAST_MATH: bool>(pub E::Mask);

/// The type of a helper's argument, so that a mismatch names the user's own types.
#[diagnostic::on_unimplemented(
    message = "mismatched types",
    label = "expected `{T}`, found `{Self}`"
)]
pub trait Is<T: Element>: Element {
    fn same<D: Domain>(value: Val<D, Self>) -> Val<D, T>;
}

#[inline_all]
#[diagnostic::do_not_recommend]
impl<T: Element> Is<T> for T {
    fn same<D: Domain>(value: Val<D, T>) -> Val<D, T> {
        value
    }
}

/// What a helper's `&T` parameter takes: a value, or a `&mut` that its caller passes on.
#[diagnostic::on_unimplemented(message = "the helper takes a `&{T}` here")]
pub trait Borrowed<E: Exec, T: Element> {
    fn value(self) -> Indexed<E, T>;
}

#[inline_all]
impl<E: Exec<Index = D>, D: Ops, T: Element> Borrowed<E, T> for Val<D, T> {
    fn value(self) -> Self {
        self
    }
}

#[inline_all]
impl<E: Exec, T: Element> Borrowed<E, T> for &mut Val<E, T> {
    fn value(self) -> Indexed<E, T> {
        E::opaque(E::read(self))
    }
}

/// What is left of a `&mut` that another argument of the call may borrow too.
pub struct LentTwice<V>(pub V);

#[inline_all]
impl<E: Exec<Index = D>, D: Ops, T: Element> Borrowed<E, T> for LentTwice<Val<D, T>> {
    fn value(self) -> Val<D, T> {
        self.0
    }
}

/// Stands in for a function that is called as a helper and is not one.
pub mod not_a_helper {
    pub type __Callee = super::PlainFunction<()>;
}

pub struct PlainFunction<T>(T);

#[diagnostic::on_unimplemented(
    message = "a kernel can call only a function that has `#[offload(helper)]`",
    label = "not a helper",
    note = "put `#[offload(helper)]` on it, or use `#[offload(parallel)]`, which runs any Rust"
)]
pub trait Helper {}

impl<T> PlainFunction<T>
where
    Self: Helper,
{
    pub fn __lowered() {}
}

impl<T> PlainFunction<T> {
    pub const fn __cost(_: u64) -> super::Cost {
        super::Cost::NONE
    }
}

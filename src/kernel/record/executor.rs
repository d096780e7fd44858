//! The recorder's side of each operation. The generic code only takes values apart.

use std::panic::Location;

use super::steps::*;
use super::tape::{Tape, with_tape};
use super::variables::Handle;
use crate::kernel::element::{Domain, Element, Nothing, Val, layout, zip};
use crate::kernel::host::Single;
use crate::kernel::ir::{
    self, BinaryOp, CompareOp, Constant, Field, Op, Position, Site, Table, UnaryOp, Value,
};
use crate::kernel::lang::{
    Alone, Effect, Exec, Launch, Mark, Memory, Message, Opening, Ops, Readable, Span, Step, Uniform,
};
use crate::kernel::number::Prim;

#[derive(Clone, Copy)]
pub struct Recorder;

impl Domain for Recorder {
    type Leaf<P: Prim> = Handle;
}

struct List<'a>(&'a mut Vec<Handle>);

zip!(impl[] List<'_>: (Recorder, Nothing) -> Nothing, |self, P, _, value, _| {
    self.0.push(value.0);
    Val(())
});

struct Unlist(std::vec::IntoIter<Handle>);

zip!(impl[] Unlist: (Nothing, Nothing) -> Recorder, |self, P, _, _, _| {
    Val(self.0.next().expect("there is a handle for each scalar"))
});

struct ListConstants<'a>(&'a mut Vec<Constant>);

zip!(impl[] ListConstants<'_>: (Single, Nothing) -> Nothing, |self, P, _, value, _| {
    self.0.push(P::to_constant(value.0));
    Val(())
});

pub fn constants<T: Element>(value: T) -> Vec<Constant> {
    let mut constants = Vec::new();
    Single::constant(value).map(ListConstants(&mut constants));
    constants
}

impl Recorder {
    #[inline(never)]
    fn handles<T: Element>(value: &Val<Self, T>) -> Vec<Handle> {
        let mut handles = Vec::new();
        value.map(List(&mut handles));
        handles
    }

    #[inline(never)]
    fn from_handles<T: Element>(handles: Vec<Handle>) -> Val<Self, T> {
        Val::build(Unlist(handles.into_iter()))
    }

    #[inline(never)]
    pub fn values<T: Element>(value: Val<Self, T>) -> Vec<Value> {
        get_all(Self::handles(&value))
    }

    /// Builds a value from a function of each field's number and layout.
    pub fn from_fields<T: Element>(
        field: impl Fn(&mut Tape, usize, Field) -> Value,
    ) -> Val<Self, T> {
        Self::from_handles(define_fields(layout::<T>(), &field))
    }

    fn scalar<P: Prim>(op: Op) -> Val<Self, P> {
        Val(define(P::TYPE, op))
    }

    /// Records the operation, or its result if the operands are constants.
    #[inline(never)]
    fn operation<A: Prim, B: Prim>(
        a: Val<Self, A>,
        b: Val<Self, A>,
        compute: fn(A, A) -> B,
        op: fn(Value, Value) -> Op,
    ) -> Val<Self, B> {
        let (a, b) = (get(a.0), get(b.0));
        if let Some(watched) = super::watch::define(B::TYPE, op(a, b)) {
            return Val(Handle::Value(watched));
        }
        Self::scalar(match (bits_of(a), bits_of(b)) {
            (Some(a), Some(b)) => {
                Op::Constant(B::to_constant(compute(A::from_raw(a), A::from_raw(b))))
            }
            _ => op(a, b),
        })
    }

    /// The body wants a reference, as it gets from the executors that run.
    #[inline(never)]
    fn lend<T: Element, const N: usize>(
        array: &Val<Self, [T; N]>,
        index: Handle,
    ) -> *mut Val<Self, T> {
        let element = match N {
            0 => Self::declare("none", Self::constant(crate::kernel::element::zeroed::<T>())),
            _ => Self::from_handles(element(Self::handles(array), N, index)),
        };
        with_tape(|tape| {
            tape.lent.push(Box::new(element));
            let lent = tape.lent.last_mut().and_then(|last| last.downcast_mut::<Val<Self, T>>());
            std::ptr::from_mut(lent.expect("it was just pushed"))
        })
    }
}

impl Ops for Recorder {
    type Uniform = Self;
    // A compiler contracts by itself under `fast_math`.
    const FUSES: bool = false;

    fn splat<T: Element>(value: Val<Self, T>) -> Val<Self, T> {
        value
    }

    fn unary<const OP: u8, P: Prim>(a: Val<Self, P>) -> Val<Self, P> {
        Self::operation(a, a, |a, _| P::unary::<OP>(a), |a, _| Op::Unary(UnaryOp::from_code(OP), a))
    }

    fn binary<const OP: u8, P: Prim>(a: Val<Self, P>, b: Val<Self, P>) -> Val<Self, P> {
        Self::operation(a, b, P::binary::<OP>, |a, b| Op::Binary(BinaryOp::from_code(OP), a, b))
    }

    fn compare<const OP: u8, P: Prim>(a: Val<Self, P>, b: Val<Self, P>) -> Val<Self, bool> {
        Self::operation(a, b, P::compare::<OP>, |a, b| Op::Compare(CompareOp::from_code(OP), a, b))
    }

    fn fused<P: Prim>(a: Val<Self, P>, b: Val<Self, P>, c: Val<Self, P>) -> Val<Self, P> {
        Self::scalar(Op::MulAdd(get(a.0), get(b.0), get(c.0)))
    }

    fn cast<A: Prim, B: Prim>(a: Val<Self, A>) -> Val<Self, B> {
        Self::operation(a, a, |a, _| A::cast_to(a), |a, _| Op::Cast(a))
    }

    fn bitcast<A: Prim, B: Prim>(a: Val<Self, A>) -> Val<Self, B> {
        Self::operation(a, a, |a, _| B::from_raw(A::to_raw(a)), |a, _| Op::Bitcast(a))
    }

    #[inline(never)]
    fn select<T: Element>(test: Val<Self, bool>, a: Val<Self, T>, b: Val<Self, T>) -> Val<Self, T> {
        let (test, a, b) = (get(test.0), Self::values(a), Self::values(b));
        Self::from_fields(|tape, i, field| tape.define(field.ty, Op::Select(test, a[i], b[i])))
    }

    fn mark(mark: Mark, condition: Val<Self, bool>) {
        super::marks::note(mark, Some(condition.0));
    }

    fn choose<T: Element>(test: Val<Self, bool>, a: Val<Self, T>, b: Val<Self, T>) -> Val<Self, T> {
        Self::select(test, a, b)
    }

    #[inline(never)]
    fn declare<T: Element>(name: &'static str, value: Val<Self, T>) -> Val<Self, T> {
        Self::from_handles(with_tape(|tape| tape.store_in_new(name, &Self::handles(&value))))
    }

    #[inline(never)]
    fn read<T: Element>(place: &Val<Self, T>) -> Val<Self, T> {
        Self::from_handles(Self::values(*place).into_iter().map(Handle::Value).collect())
    }

    #[inline(never)]
    fn assign<T: Element>(place: &mut Val<Self, T>, value: Val<Self, T>) {
        set_all(Self::handles(place), Self::values(value));
    }

    fn at<T: Element, const N: usize>(
        array: &Val<Self, [T; N]>,
        index: Val<Self, usize>,
    ) -> &Val<Self, T> {
        // SAFETY: the tape keeps it until the body has returned, and lends it once.
        unsafe { &*Self::lend(array, index.0) }
    }

    fn at_mut<T: Element, const N: usize>(
        array: &mut Val<Self, [T; N]>,
        index: Val<Self, usize>,
    ) -> &mut Val<Self, T> {
        // SAFETY: as above.
        unsafe { &mut *Self::lend(array, index.0) }
    }
}

impl Exec for Recorder {
    type Index = Self;
    type Mask = Alone;
    type Operand = Handle;

    fn dense<T: Element>(value: Val<Self, T>) -> Val<Self, T> {
        value
    }

    fn opaque<T: Element>(value: Val<Self, T>) -> Val<Self, T> {
        value
    }

    #[inline(never)]
    fn helper<const SEPARABLE: bool, T>(body: impl FnOnce() -> T) -> T {
        with_tape(Tape::enter_call);
        let result = body();
        with_tape(|tape| tape.calls -= 1);
        result
    }

    fn takes(test: Val<Self, bool>) -> bool {
        let condition = get(test.0);
        with_tape(|tape| tape.then(condition));
        true
    }

    fn agreeing(_: &mut Alone, index: Val<Self, usize>) -> (Alone, Val<Self, usize>) {
        (Alone, index)
    }

    fn operand<P: Prim>(value: Val<Self, P>) -> Handle {
        value.0
    }

    fn check<const N: usize>(
        _: Alone,
        ok: Val<Self, bool>,
        message: Message,
        operands: [Handle; N],
    ) -> Step<()> {
        const { assert!(N <= ir::MAX_OPERANDS) };
        check(get(ok.0), Site { location: Location::caller(), message }, &operands);
        Ok(())
    }

    #[inline(never)]
    fn load<const LIKELY_LINE: bool, T: Element, K: Readable>(
        _: Alone,
        memory: Memory<'_, Self, T, K>,
        index: Val<Self, usize>,
    ) -> Step<Val<Self, T>> {
        let index = get(Self::locate(Alone, memory, index)?.0);
        Ok(Self::from_handles(load(memory.address, index, layout::<T>())))
    }

    #[inline(never)]
    unsafe fn apply<F: Effect>(
        _: Alone,
        storage: Storage,
        index: Val<Self, usize>,
        input: Val<Self, F::In>,
    ) -> Val<Self, F::Out> {
        Self::from_handles(apply(
            F::KIND,
            storage,
            get(index.0),
            layout::<F::Target>(),
            Self::values(input),
        ))
    }

    #[inline(never)]
    unsafe fn load_own<T: Element>(storage: Storage, _: Span) -> Val<Self, T> {
        Self::from_handles(load_own(storage, layout::<T>()))
    }

    #[inline(never)]
    unsafe fn store_own<T: Element>(storage: Storage, _: Span, value: Val<Self, T>) {
        store_own(storage, layout::<T>(), Self::values(value));
    }
}

impl Uniform for Recorder {
    type Address = Storage;
    type Storage<A> = ();
    const RECORDS: bool = true;

    #[inline(never)]
    fn constant<T: Element>(value: T) -> Val<Self, T> {
        let constants = constants(value);
        Self::from_fields(|tape, i, _| tape.constant(constants[i]))
    }

    fn position_of(_: Val<Self, usize>) -> usize {
        unreachable!("the recorder knows no values")
    }

    fn position(which: Position, _: usize) -> Val<Self, usize> {
        Self::scalar(Op::Position(which))
    }

    #[inline(never)]
    unsafe fn argument<T: Element>(_: &Launch<'_>, param: usize) -> Val<Self, T> {
        Self::from_fields(|tape, field, Field { ty, .. }| {
            tape.define(ty, Op::Argument { param, field })
        })
    }

    fn buffer(_: &Launch<'_>, param: usize) -> (Storage, Val<Self, usize>) {
        (Storage::Memory(ir::Memory::Param(param)), Self::scalar(Op::Len(param)))
    }

    #[inline(never)]
    fn table<T: Element>(elements: &[T]) -> Storage {
        add_table(Table {
            layout: layout::<T>(),
            elements: elements.iter().copied().map(constants).collect(),
        })
    }

    fn tile<T: Element>(name: &'static str, _: *mut T, shared: bool) -> Storage {
        add_tile(name, layout::<T>(), shared)
    }

    unsafe fn clear_rows<T: Element>(storage: Storage, len: Val<Self, usize>, _: Span) {
        clear_row(storage, get(len.0), layout::<T>());
    }

    fn otherwise() {
        with_tape(Tape::otherwise);
    }

    fn open(construct: Opening) {
        with_tape(|tape| tape.open(construct));
    }

    fn close() {
        with_tape(Tape::close);
    }

    fn jump(label: u32) {
        with_tape(|tape| tape.jump(label));
    }
}

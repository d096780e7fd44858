//! `reduce = sum`, `min` and `max`, which fold each scalar of the result on its own.

use std::marker::PhantomData;

use super::{Ops, Single};
use crate::kernel::element::{Element, Nothing, Val, zip};
use crate::kernel::ir::binary;

pub const SUM: u8 = binary::ADD;
pub const MIN: u8 = binary::MIN;
pub const MAX: u8 = binary::MAX;

struct Combine<D, const OP: u8>(PhantomData<D>);

zip!(#[inline(always)] impl[D: Ops, const OP: u8] Combine<D, OP>: (D, D) -> D, |self, P, _, a, b| {
    if const { P::IS_FLOAT || P::IS_INTEGER } {
        D::binary::<OP, P>(*a, *b)
    } else if const { OP == MIN } {
        D::binary::<{ binary::AND }, P>(*a, *b)
    } else {
        const { assert!(OP != SUM || P::IS_FLOAT || P::IS_INTEGER, "to count `bool`s, return `b as u32`") };
        D::binary::<{ binary::OR }, P>(*a, *b)
    }
});

#[inline(always)]
pub fn combine<const OP: u8, D: Ops, T: Element>(left: Val<D, T>, right: Val<D, T>) -> Val<D, T> {
    T::zip(&mut Combine::<D, OP>(PhantomData), 0, &left, &right)
}

struct Identity<const OP: u8>;

zip!(impl[const OP: u8] Identity<OP>: (Nothing, Nothing) -> Single, |self, P, _, _, _| {
    Val(match OP {
        MIN => P::GREATEST,
        MAX => P::LEAST,
        _ => P::from_raw(0),
    })
});

pub fn identity<const OP: u8, T: Element>() -> T {
    Single::plain(Val::build(Identity::<OP>))
}

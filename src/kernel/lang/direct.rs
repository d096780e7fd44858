//! The commonest operations, as functions that a constant picks.
//!
//! An unoptimised build stores each argument of each inlined call, for the debugger. So on one
//! item, these skip the calls between an operator and its arithmetic.

#![allow(non_upper_case_globals)]

use std::marker::PhantomData;
use std::mem::transmute;

use super::{Ops, ops};
use crate::kernel::element::Val;
use crate::kernel::ir::{binary, compare, unary};
use crate::kernel::number::{Bits, Integer, Number, Prim};

/// Each constant is the function of that name in `ops`.
pub struct Direct<D, T>(PhantomData<(D, T)>);

macro_rules! direct {
    ($($name:ident: $bound:ident, fn($($arg:ty),+) -> $out:ty = $table:ident[$code:path];)*) => {$(
        impl<D: Ops, T: $bound> Direct<D, T> {
            pub const $name: fn($(Val<D, $arg>),+) -> Val<D, $out> = if D::IS_PLAIN {
                // SAFETY: in such a domain a scalar's `Val` is a transparent wrapper of the scalar.
                unsafe {
                    transmute::<fn($($arg),+) -> $out, fn($(Val<D, $arg>),+) -> Val<D, $out>>(
                        T::$table[$code as usize],
                    )
                }
            } else {
                ops::$name::<D, T>
            };
        }
    )*};
}

direct! {
    not: Bits, fn(T) -> T = UNARY[unary::NOT];
    add: Number, fn(T, T) -> T = BINARY[binary::ADD];
    sub: Number, fn(T, T) -> T = BINARY[binary::SUB];
    mul: Number, fn(T, T) -> T = BINARY[binary::MUL];
    wrapping_add: Integer, fn(T, T) -> T = BINARY[binary::ADD];
    and: Bits, fn(T, T) -> T = BINARY[binary::AND];
    or: Bits, fn(T, T) -> T = BINARY[binary::OR];
    xor: Bits, fn(T, T) -> T = BINARY[binary::XOR];
    eq: Prim, fn(T, T) -> bool = COMPARE[compare::EQ];
    ne: Prim, fn(T, T) -> bool = COMPARE[compare::NE];
    lt: Prim, fn(T, T) -> bool = COMPARE[compare::LT];
    le: Prim, fn(T, T) -> bool = COMPARE[compare::LE];
}

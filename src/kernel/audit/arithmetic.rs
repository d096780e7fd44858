//! The language's operations on values whose type is known only at run time.

use crate::kernel::ir::{BinaryOp, CompareOp, Constant, Scalar, UnaryOp};
use crate::kernel::number::Prim;

/// Evaluates the expression with `$name` as the Rust type of a [`Scalar`].
macro_rules! with_type {
    ($scalar:expr, $name:ident => $body:expr) => {
        with_type!($scalar, $name, $body, Bool bool U8 u8 U16 u16 U32 u32 U64 u64 I8 i8 I16 i16 I32 i32 I64 i64 F32 f32 F64 f64)
    };
    ($scalar:expr, $name:ident, $body:expr, $($variant:ident $ty:ident)*) => {
        match $scalar {
            $(Scalar::$variant => {
                type $name = $ty;
                $body
            })*
        }
    };
}

fn plain<P: Prim>(value: Constant) -> P {
    P::from_raw(value.bits())
}

pub fn unary(op: UnaryOp, a: Constant) -> Constant {
    with_type!(a.ty(), P => P::to_constant(P::UNARY[op as usize](plain(a))))
}

pub fn binary(op: BinaryOp, a: Constant, b: Constant) -> Constant {
    with_type!(a.ty(), P => P::to_constant(P::BINARY[op as usize](plain(a), plain(b))))
}

pub fn compare(op: CompareOp, a: Constant, b: Constant) -> Constant {
    with_type!(a.ty(), P => bool::to_constant(P::COMPARE[op as usize](plain(a), plain(b))))
}

pub fn fused(a: Constant, b: Constant, c: Constant) -> Constant {
    with_type!(a.ty(), P => P::to_constant(P::fused(plain(a), plain(b), plain(c))))
}

pub fn cast(a: Constant, to: Scalar) -> Constant {
    with_type!(a.ty(), A => with_type!(to, B => B::to_constant(A::cast_to(plain(a)))))
}

fn exact(integer: Constant) -> i128 {
    if integer.ty().is_signed() { integer.signed().into() } else { integer.bits().into() }
}

fn name(ty: Scalar) -> String {
    format!("{ty:?}").to_lowercase()
}

/// What plain Rust would say of this operation on an integer, if it would panic.
pub fn unary_overflow(op: UnaryOp, a: Constant) -> Option<String> {
    let is_least = exact(a) < 0 && unary(UnaryOp::Neg, a) == a;
    (is_least && matches!(op, UnaryOp::Neg | UnaryOp::Abs))
        .then(|| format!("attempt to negate with overflow: {a} in `{}`", name(a.ty())))
}

/// The same for one on two integers.
pub fn binary_overflow(op: BinaryOp, a: Constant, b: Constant) -> Option<String> {
    let (x, y, result) = (exact(a), exact(b), Some(exact(binary(op, a, b))));
    let is_short = (0..8 * a.ty().size() as i128).contains(&y);
    let (verb, sign, fits) = match op {
        BinaryOp::Add => ("add", "+", x.checked_add(y) == result),
        BinaryOp::Sub => ("subtract", "-", x.checked_sub(y) == result),
        BinaryOp::Mul => ("multiply", "*", x.checked_mul(y) == result),
        BinaryOp::Div => ("divide", "/", y == 0 || x.checked_div(y) == result),
        BinaryOp::Shl => ("shift left", "<<", is_short),
        BinaryOp::Shr => ("shift right", ">>", is_short),
        _ => return None,
    };
    (!fits)
        .then(|| format!("attempt to {verb} with overflow: {a} {sign} {b} in `{}`", name(a.ty())))
}

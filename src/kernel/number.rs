//! The scalar types of the kernel language, and what each operation means on them.

use std::fmt::{Debug, Display};
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Sub};

use bytemuck::Pod;
use outboard_macros::inline_all;

use super::ir::{Constant, Scalar, binary, compare, unary};
use super::lanes::class::{Class, Flag, Floats, Narrow, Wide};

/// A number or a `bool`. Its functions define the operations: every executor must agree with them.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a number or a `bool`")]
pub trait Prim: Copy + PartialOrd + Send + Sync + 'static {
    const TYPE: Scalar;
    const IS_FLOAT: bool = Self::TYPE.is_float();
    const IS_INTEGER: bool = Self::TYPE.is_integer();
    const IS_SIGNED: bool = Self::TYPE.is_signed();
    /// The bounds of the order, which for floats are the infinities.
    const LEAST: Self;
    const GREATEST: Self;

    /// How it is held in vector registers.
    type Class: Class;

    /// An integer extended to 64 bits as its sign requires, or a float's bits.
    fn to_raw(value: Self) -> u64;
    fn from_raw(raw: u64) -> Self;

    fn cast_to<B: Prim>(value: Self) -> B;
    fn cast_u64(value: u64) -> Self;
    fn cast_i64(value: i64) -> Self;
    fn cast_f32(value: f32) -> Self;
    fn cast_f64(value: f64) -> Self;

    /// Indexed by an operation's code. A function that a constant picks from a table costs an
    /// unoptimised build far less than a `match` does.
    const UNARY: [fn(Self) -> Self; unary::COUNT];
    /// Total: an integer divided by zero gives zero, for the sake of inactive lanes.
    const BINARY: [fn(Self, Self) -> Self; binary::COUNT];
    const COMPARE: [fn(Self, Self) -> bool; compare::COUNT];

    #[inline(always)]
    fn unary<const OP: u8>(a: Self) -> Self {
        (const { Self::UNARY[OP as usize] })(a)
    }

    #[inline(always)]
    fn binary<const OP: u8>(a: Self, b: Self) -> Self {
        (const { Self::BINARY[OP as usize] })(a, b)
    }

    #[inline(always)]
    fn compare<const OP: u8>(a: Self, b: Self) -> bool {
        (const { Self::COMPARE[OP as usize] })(a, b)
    }

    fn fused(_a: Self, _b: Self, _c: Self) -> Self {
        unreachable!("only floats are fused")
    }

    #[inline(always)]
    fn to_constant(value: Self) -> Constant {
        Constant::new(Self::TYPE, Self::to_raw(value))
    }
}

/// A built-in integer of up to 64 bits, `f32` or `f64`: the bound of a generic kernel.
///
/// Inside a kernel or helper, `as` converts to and from any `Number`: `2 as T`, `x as f32`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a number",
    note = "to join a number and a constant struct by `+` or `-`, give the constant a typed `let`; \
            to add up structs, use `fold`; for an array, work on each element"
)]
pub trait Number:
    Prim
    + Pod
    + Default
    + Debug
    + Display
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
{
    /// 0
    const ZERO: Self;
    /// 1
    const ONE: Self;
    /// The least finite value.
    const MIN: Self;
    /// The greatest finite value.
    const MAX: Self;
    /// The size in bits.
    const BITS: u32 = 8 * size_of::<Self>() as u32;
}

/// An integer or a `bool`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an integer or a `bool`")]
pub trait Bits:
    Prim + Not<Output = Self> + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self>
{
}

/// A [`Number`] that has bit operations and shifts.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an integer")]
pub trait Integer: Number + Bits + Ord {
    /// The unsigned integer of the same size.
    type Unsigned: Integer;
}

/// A [`Number`] that can be negated.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a signed integer or a float")]
pub trait Signed: Number + Neg<Output = Self> {}

/// `f32` or `f64`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a float")]
pub trait Float: Signed {
    /// What `to_bits` gives.
    type Bits: Integer;
    /// ∞
    const INFINITY: Self;
    /// −∞
    const NEG_INFINITY: Self;
    /// Not a number.
    const NAN: Self;
    /// The gap between 1 and the next float.
    const EPSILON: Self;
    /// The least positive normal value.
    const MIN_POSITIVE: Self;
}

/// A table of the functions that a type has, out of those of a module of codes.
macro_rules! table {
    ($codes:ident, fn $params:tt -> $out:ty { $($code:ident => $body:expr,)* }) => {{
        #[allow(unused_variables)]
        fn unset $params -> $out {
            unreachable!("the type has no such operation")
        }
        let mut table = [unset as _; $codes::COUNT];
        $(table[$codes::$code as usize] = {
            #[inline(always)]
            fn operation $params -> $out {
                $body
            }
            operation as _
        };)*
        table
    }};
}

macro_rules! comparisons {
    ($t:ty) => {
        #[allow(clippy::bool_comparison)]
        const COMPARE: [fn($t, $t) -> bool; compare::COUNT] = table!(compare, fn(a: $t, b: $t) -> bool {
            EQ => a == b,
            NE => a != b,
            LT => a < b,
            LE => a <= b,
        });
    };
}

macro_rules! casts {
    ($($name:ident($from:ty)),*) => {$(
        #[inline(always)]
        fn $name(value: $from) -> Self {
            value as Self
        }
    )*};
}

macro_rules! number {
    ($t:ty) => {
        impl Number for $t {
            const ZERO: Self = 0 as $t;
            const ONE: Self = 1 as $t;
            const MIN: Self = <$t>::MIN;
            const MAX: Self = <$t>::MAX;
        }
    };
}

macro_rules! integers {
    ($($t:ty: $scalar:ident, $class:ty, $unsigned:ty;)*) => {$(
        #[inline_all]
        impl Prim for $t {
            const TYPE: Scalar = Scalar::$scalar;
            const LEAST: Self = <$t>::MIN;
            const GREATEST: Self = <$t>::MAX;
            type Class = $class;

            fn to_raw(value: Self) -> u64 {
                value as u64
            }

            fn cast_to<B: Prim>(value: Self) -> B {
                if Self::IS_SIGNED { B::cast_i64(value as i64) } else { B::cast_u64(value as u64) }
            }

            casts!(from_raw(u64), cast_u64(u64), cast_i64(i64), cast_f32(f32), cast_f64(f64));
            comparisons!($t);

            const UNARY: [fn($t) -> $t; unary::COUNT] = table!(unary, fn(a: $t) -> $t {
                NEG => a.wrapping_neg(),
                NOT => !a,
                ABS => a.max(a.wrapping_neg()),
                COUNT_ONES => a.count_ones() as $t,
                LEADING_ZEROS => a.leading_zeros() as $t,
                TRAILING_ZEROS => a.trailing_zeros() as $t,
                REVERSE_BITS => a.reverse_bits(),
                SWAP_BYTES => a.swap_bytes(),
            });

            const BINARY: [fn($t, $t) -> $t; binary::COUNT] = table!(binary, fn(a: $t, b: $t) -> $t {
                ADD => a.wrapping_add(b),
                SUB => a.wrapping_sub(b),
                MUL => a.wrapping_mul(b),
                DIV => if b == 0 { 0 } else { a.wrapping_div(b) },
                REM => if b == 0 { 0 } else { a.wrapping_rem(b) },
                AND => a & b,
                OR => a | b,
                XOR => a ^ b,
                SHL => a.wrapping_shl(b as u32),
                SHR => a.wrapping_shr(b as u32),
                MIN => if a < b { a } else { b },
                MAX => if a > b { a } else { b },
            });
        }

        number!($t);
        impl Bits for $t {}
        impl Integer for $t {
            type Unsigned = $unsigned;
        }
    )*};
}

integers! {
    u8: U8, Narrow, u8;
    u16: U16, Narrow, u16;
    u32: U32, Narrow, u32;
    u64: U64, Wide, u64;
    usize: U64, Wide, usize;
    i8: I8, Narrow, u8;
    i16: I16, Narrow, u16;
    i32: I32, Narrow, u32;
    i64: I64, Wide, u64;
    isize: I64, Wide, usize;
}

const _: () = assert!(usize::BITS == 64, "Outboard needs a 64-bit target");

impl Signed for i8 {}
impl Signed for i16 {}
impl Signed for i32 {}
impl Signed for i64 {}
impl Signed for isize {}

macro_rules! floats {
    ($($t:ident: $scalar:ident, $words:literal, $bits:ty, $cast:ident;)*) => {$(
        #[inline_all]
        impl Prim for $t {
            const TYPE: Scalar = Scalar::$scalar;
            const LEAST: Self = $t::NEG_INFINITY;
            const GREATEST: Self = $t::INFINITY;
            type Class = Floats<$words>;

            fn to_raw(value: Self) -> u64 {
                value.to_bits() as u64
            }

            fn from_raw(raw: u64) -> Self {
                Self::from_bits(raw as $bits)
            }

            fn cast_to<B: Prim>(value: Self) -> B {
                B::$cast(value)
            }

            casts!(cast_u64(u64), cast_i64(i64), cast_f32(f32), cast_f64(f64));
            comparisons!($t);

            const UNARY: [fn($t) -> $t; unary::COUNT] = table!(unary, fn(a: $t) -> $t {
                NEG => -a,
                ABS => a.abs(),
                SQRT => a.sqrt(),
                FLOOR => a.floor(),
                CEIL => a.ceil(),
                TRUNC => a.trunc(),
                ROUND_EVEN => a.round_ties_even(),
            });

            const BINARY: [fn($t, $t) -> $t; binary::COUNT] = table!(binary, fn(a: $t, b: $t) -> $t {
                ADD => a + b,
                SUB => a - b,
                MUL => a * b,
                DIV => a / b,
                REM => a % b,
                // Equal floats differ only in the sign of zero.
                MIN => match a == b {
                    true => $t::from_bits(a.to_bits() | b.to_bits()),
                    false => if (a < b) | b.is_nan() { a } else { b },
                },
                MAX => match a == b {
                    true => $t::from_bits(a.to_bits() & b.to_bits()),
                    false => if (a > b) | b.is_nan() { a } else { b },
                },
                COPY_SIGN => a.copysign(b),
            });

            fn fused(a: Self, b: Self, c: Self) -> Self {
                a.mul_add(b, c)
            }
        }

        number!($t);
        impl Signed for $t {}
        impl Float for $t {
            type Bits = $bits;
            const INFINITY: Self = $t::INFINITY;
            const NEG_INFINITY: Self = $t::NEG_INFINITY;
            const NAN: Self = $t::NAN;
            const EPSILON: Self = $t::EPSILON;
            const MIN_POSITIVE: Self = $t::MIN_POSITIVE;
        }
    )*};
}

floats! {
    f32: F32, 1, u32, cast_f32;
    f64: F64, 2, u64, cast_f64;
}

#[inline_all]
impl Prim for bool {
    const TYPE: Scalar = Scalar::Bool;
    const LEAST: Self = false;
    const GREATEST: Self = true;
    type Class = Flag;

    fn to_raw(value: Self) -> u64 {
        value as u64
    }

    fn from_raw(raw: u64) -> Self {
        raw != 0
    }

    fn cast_to<B: Prim>(value: Self) -> B {
        B::cast_u64(value as u64)
    }

    fn cast_u64(value: u64) -> Self {
        value != 0
    }

    fn cast_i64(value: i64) -> Self {
        value != 0
    }

    fn cast_f32(value: f32) -> Self {
        value != 0.0
    }

    fn cast_f64(value: f64) -> Self {
        value != 0.0
    }

    comparisons!(bool);

    const UNARY: [fn(bool) -> bool; unary::COUNT] = table!(unary, fn(a: bool) -> bool {
        NOT => !a,
    });

    const BINARY: [fn(bool, bool) -> bool; binary::COUNT] = table!(binary, fn(a: bool, b: bool) -> bool {
        AND => a & b,
        OR => a | b,
        XOR => a ^ b,
    });
}

impl Bits for bool {}

//! The operators and numeric methods, with the types that each accepts.

use outboard_macros::inline_all;

use super::exec::attempt;
use super::{Direct, Exec, Indexed, Message, Ops, Same, Step, Uniform};
use crate::kernel::element::{Domain, Element, Val};
use crate::kernel::ir::{Constant, binary, compare, unary};
use crate::kernel::number::{Bits, Float, Integer, Number, Prim, Signed};

macro_rules! unary_ops {
    ($($name:ident: $bound:ident = $op:ident;)*) => {$(
        #[inline(always)]
        pub fn $name<D: Ops, T: $bound>(a: Val<D, T>) -> Val<D, T> {
            D::unary::<{ unary::$op }, T>(a)
        }
    )*};
}

unary_ops! {
    neg: Signed = NEG;
    wrapping_neg: Integer = NEG;
    not: Bits = NOT;
    abs: Signed = ABS;
    sqrt: Float = SQRT;
    floor: Float = FLOOR;
    ceil: Float = CEIL;
    trunc: Float = TRUNC;
    round_ties_even: Float = ROUND_EVEN;
    reverse_bits: Integer = REVERSE_BITS;
    swap_bytes: Integer = SWAP_BYTES;
}

macro_rules! bit_counts {
    ($($name:ident = $op:ident;)*) => {$(
        #[inline(always)]
        pub fn $name<D: Ops, T: Integer>(a: Val<D, T>) -> Val<D, u32> {
            D::cast(D::unary::<{ unary::$op }, T>(a))
        }
    )*};
}

bit_counts! {
    count_ones = COUNT_ONES;
    leading_zeros = LEADING_ZEROS;
    trailing_zeros = TRAILING_ZEROS;
}

macro_rules! binary_ops {
    ($($name:ident: $bound:ident = $op:ident;)*) => {$(
        #[inline(always)]
        pub fn $name<D: Ops, T: $bound>(a: Val<D, T>, b: Val<D, T>) -> Val<D, T> {
            D::binary::<{ binary::$op }, T>(a, b)
        }
    )*};
}

binary_ops! {
    add: Number = ADD;
    sub: Number = SUB;
    mul: Number = MUL;
    div: Number = DIV;
    rem: Number = REM;
    wrapping_add: Integer = ADD;
    wrapping_sub: Integer = SUB;
    wrapping_mul: Integer = MUL;
    and: Bits = AND;
    or: Bits = OR;
    xor: Bits = XOR;
    min: Number = MIN;
    max: Number = MAX;
    copysign: Float = COPY_SIGN;
}

macro_rules! comparisons {
    ($($name:ident($a:ident, $b:ident) = $op:ident($left:ident, $right:ident);)*) => {$(
        #[inline(always)]
        pub fn $name<D: Ops, T: Prim>($a: Val<D, T>, $b: Val<D, T>) -> Val<D, bool> {
            D::compare::<{ compare::$op }, T>($left, $right)
        }
    )*};
}

comparisons! {
    eq(a, b) = EQ(a, b);
    ne(a, b) = NE(a, b);
    lt(a, b) = LT(a, b);
    le(a, b) = LE(a, b);
    gt(a, b) = LT(b, a);
    ge(a, b) = LE(b, a);
}

#[inline_all]
mod composite {
    use super::*;

    fn literal<D: Ops, T: Element>(value: T) -> Val<D, T> {
        D::splat(D::Uniform::constant(value))
    }

    pub fn shl<D: Ops, T: Integer, N: Integer>(a: Val<D, T>, by: Val<D, N>) -> Val<D, T> {
        D::binary::<{ binary::SHL }, T>(a, D::cast(by))
    }

    pub fn shr<D: Ops, T: Integer, N: Integer>(a: Val<D, T>, by: Val<D, N>) -> Val<D, T> {
        D::binary::<{ binary::SHR }, T>(a, D::cast(by))
    }

    pub fn rotate_left<D: Ops, T: Integer>(a: Val<D, T>, by: Val<D, u32>) -> Val<D, T> {
        let bits = unsigned(a);
        D::cast(or(shl(bits, by), shr(bits, wrapping_neg(by))))
    }

    pub fn rotate_right<D: Ops, T: Integer>(a: Val<D, T>, by: Val<D, u32>) -> Val<D, T> {
        rotate_left(a, wrapping_neg(by))
    }

    pub fn unsigned<D: Ops, T: Integer>(a: Val<D, T>) -> Val<D, T::Unsigned> {
        D::cast(a)
    }

    pub fn cast<B: Number, D: Ops, A: Prim>(a: Val<D, A>) -> Val<D, B> {
        D::cast(a)
    }

    /// `B::from(a)`
    pub fn widen<B: Number + From<A>, D: Ops, A: Prim>(a: Val<D, A>) -> Val<D, B> {
        D::cast(a)
    }

    /// Converts to the type of `_like`.
    pub fn cast_like<D: Ops, A: Prim, B: Number>(a: Val<D, A>, _like: Val<D, B>) -> Val<D, B> {
        D::cast(a)
    }

    pub fn to_bits<D: Ops, T: Float>(a: Val<D, T>) -> Val<D, T::Bits> {
        D::bitcast(a)
    }

    pub fn from_bits<T: Float, D: Ops>(bits: Val<D, T::Bits>) -> Val<D, T> {
        D::bitcast(bits)
    }

    pub fn mul_add<D: Ops, T: Float>(a: Val<D, T>, b: Val<D, T>, c: Val<D, T>) -> Val<D, T> {
        D::fused(a, b, c)
    }

    /// `a * b + c`, fused if that is allowed and faster.
    pub fn contract<const FAST_MATH: bool, D: Ops, T: Number>(
        a: Val<D, T>,
        b: Val<D, T>,
        c: Val<D, T>,
    ) -> Val<D, T> {
        if const { FAST_MATH && D::FUSES && T::IS_FLOAT } {
            D::fused(a, b, c)
        } else {
            Direct::add(Direct::mul(a, b), c)
        }
    }

    /// `a * b - c`
    pub fn contract_sub<const FAST_MATH: bool, D: Ops, T: Number>(
        a: Val<D, T>,
        b: Val<D, T>,
        c: Val<D, T>,
    ) -> Val<D, T> {
        if const { FAST_MATH && D::FUSES && T::IS_FLOAT } {
            D::fused(a, b, D::unary::<{ unary::NEG }, T>(c))
        } else {
            Direct::sub(Direct::mul(a, b), c)
        }
    }

    /// `c - a * b`
    pub fn contract_from<const FAST_MATH: bool, D: Ops, T: Number>(
        a: Val<D, T>,
        b: Val<D, T>,
        c: Val<D, T>,
    ) -> Val<D, T> {
        if const { FAST_MATH && D::FUSES && T::IS_FLOAT } {
            D::fused(D::unary::<{ unary::NEG }, T>(a), b, c)
        } else {
            Direct::sub(c, Direct::mul(a, b))
        }
    }

    /// `a / b.sqrt()`
    pub fn over_root<const FAST_MATH: bool, D: Ops, T: Float>(
        a: Val<D, T>,
        b: Val<D, T>,
    ) -> Val<D, T> {
        if const { FAST_MATH } { D::over_root(a, b) } else { div(a, sqrt(b)) }
    }

    /// Halves go away from zero.
    pub fn round<D: Ops, T: Float>(a: Val<D, T>) -> Val<D, T> {
        let just_under_half = literal(T::from_raw(T::to_raw(T::cast_f32(0.5)) - 1));
        trunc(add(a, copysign(just_under_half, a)))
    }

    pub fn signum<D: Ops, T: Signed>(a: Val<D, T>) -> Val<D, T> {
        let one = literal(T::ONE);
        if const { T::IS_FLOAT } {
            D::select(eq(a, a), D::binary::<{ binary::COPY_SIGN }, T>(one, a), a)
        } else {
            min(max(a, neg(one)), one)
        }
    }

    /// The bounds have been checked. A NaN stays.
    pub fn clamp<D: Ops, T: Number>(a: Val<D, T>, low: Val<D, T>, high: Val<D, T>) -> Val<D, T> {
        if const { T::IS_FLOAT } {
            D::limit::<false, T>(D::limit::<true, T>(a, low), high)
        } else {
            min(max(a, low), high)
        }
    }

    pub fn saturating_add<D: Ops, T: Integer>(a: Val<D, T>, b: Val<D, T>) -> Val<D, T> {
        if const { T::IS_SIGNED } {
            let sum = add(a, b);
            saturate(a, sum, and(xor(a, sum), xor(b, sum)))
        } else {
            add(min(a, sub(literal(T::MAX), b)), b)
        }
    }

    pub fn saturating_sub<D: Ops, T: Integer>(a: Val<D, T>, b: Val<D, T>) -> Val<D, T> {
        if const { T::IS_SIGNED } {
            let difference = sub(a, b);
            saturate(a, difference, and(xor(a, b), xor(a, difference)))
        } else {
            sub(max(a, b), b)
        }
    }

    /// `wrapped`, or where `overflow` is negative the bound on the side of `a`.
    fn saturate<D: Ops, T: Integer>(
        a: Val<D, T>,
        wrapped: Val<D, T>,
        overflow: Val<D, T>,
    ) -> Val<D, T> {
        let zero = literal(T::ZERO);
        let bound = D::select(lt(a, zero), literal(T::MIN), literal(T::MAX));
        D::select(lt(overflow, zero), bound, wrapped)
    }

    pub fn saturating_mul<D: Ops, T: Integer>(a: Val<D, T>, b: Val<D, T>) -> Val<D, T> {
        let (zero, one) = (literal(T::ZERO), literal(T::ONE));
        let negative = lt(xor(a, b), zero);
        let bound = D::select(negative, literal(T::MIN), literal(T::MAX));
        let room = div(magnitude(bound), max(magnitude(b), unsigned(one)));
        D::select(and(gt(magnitude(a), room), ne(b, zero)), bound, mul(a, b))
    }

    /// `unsigned_abs`
    pub fn magnitude<D: Ops, T: Integer>(a: Val<D, T>) -> Val<D, T::Unsigned> {
        unsigned(absolute(a))
    }

    /// `abs`, for unsigned types too.
    pub fn absolute<D: Ops, T: Number>(a: Val<D, T>) -> Val<D, T> {
        if const { T::IS_SIGNED || T::IS_FLOAT } { D::unary::<{ unary::ABS }, T>(a) } else { a }
    }

    pub fn abs_diff<D: Ops, T: Integer>(a: Val<D, T>, b: Val<D, T>) -> Val<D, T::Unsigned> {
        unsigned(sub(max(a, b), min(a, b)))
    }

    /// The quotient, truncated for floats as it already is for integers.
    pub fn whole<D: Ops, T: Number>(a: Val<D, T>) -> Val<D, T> {
        if const { T::IS_FLOAT } { D::unary::<{ unary::TRUNC }, T>(a) } else { a }
    }

    /// Passes a value through, to name its type in an error.
    pub fn float<D: Domain, T: Float>(a: Val<D, T>) -> Val<D, T> {
        a
    }

    pub fn integer<D: Domain, T: Integer>(a: Val<D, T>) -> Val<D, T> {
        a
    }

    /// Tells the macro that a value is not evenly spaced.
    pub fn unspaced<D: Domain, T: Element>(a: Val<D, T>) -> Val<D, T> {
        a
    }

    pub fn one<T: Number>() -> T {
        T::ONE
    }

    #[track_caller]
    pub fn check_divisor<E: Exec, T: Number>(
        mask: E::Mask,
        b: Val<E, T>,
        message: Message,
    ) -> Step<()> {
        if const { T::IS_INTEGER } {
            attempt!(E::check(mask, ne(b, literal(T::ZERO)), message, []));
        }
        Ok(())
    }

    pub fn tuple<D: Domain, T: Element>(parts: impl TupleOf<D, T>) -> Val<D, T> {
        parts.into_val()
    }

    pub fn array<D: Domain, T: Element, const N: usize>(parts: [Val<D, T>; N]) -> Val<D, [T; N]> {
        const { <[T; N]>::CENSUS.assert_holdable() };
        Val(parts)
    }

    pub fn array_len<D: Ops, T: Element, const N: usize>(_: &Val<D, [T; N]>) -> Same<D, usize> {
        D::Uniform::constant(N)
    }

    /// A struct whose fields are all about to be set. The closure only names its type.
    pub fn blank<D: Domain, T: Element>(_literal: impl FnOnce() -> T) -> Val<D, T> {
        Val::blank()
    }

    /// Lets the compiler check a pattern or a struct literal, in code that never runs.
    pub fn plain<D: Domain, T: Element>(_: &Val<D, T>) -> T {
        crate::kernel::element::zeroed()
    }

    /// The reverse of [`plain`].
    pub fn typed<D: Domain, T: Element>(_: T) -> Val<D, T> {
        Val::blank()
    }

    pub fn lift<E: Exec, T: Element>(value: Same<E, T>) -> Indexed<E, T> {
        E::Index::splat(value)
    }
}
pub use composite::*;

pub fn division_by_zero(_: &[Constant]) -> String {
    "attempt to divide by zero".into()
}

pub fn remainder_of_zero(_: &[Constant]) -> String {
    "attempt to calculate the remainder with a divisor of zero".into()
}

/// A tuple of values in one domain.
pub trait TupleOf<D: Domain, T: Element> {
    fn into_val(self) -> Val<D, T>;
}

macro_rules! tuples {
    () => { tuples!(@one); };
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($t:ident)*) => {
        impl<D: Domain, $($t: Element),*> TupleOf<D, ($($t,)*)> for ($(Val<D, $t>,)*) {
            #[inline(always)]
            fn into_val(self) -> Val<D, ($($t,)*)> {
                Val(self)
            }
        }
    };
}
tuples!(T0 T1 T2 T3 T4 T5 T6 T7);

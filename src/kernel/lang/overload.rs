//! Operators and methods whose operands may be structs.
//!
//! The macro sees no types. Where it cannot tell that the operands are numbers, it writes one of
//! these calls, and the compiler picks either the arithmetic or what `#[offload(helper)] impl` made.

use std::marker::PhantomData;

use outboard_macros::inline_all;

use super::exec::attempt;
use super::{Borrowed, Caller, Direct, Exec, Indexed, Ops, Step, Uniform, ops, written};
use crate::kernel::element::{Element, Nothing, Val, zip};
use crate::kernel::ir::unary;
use crate::kernel::number::{Bits, Integer, Number, Prim, Signed};

/// `Self` is a type of [`operator`]. A unary operator's `B` is `()`, and an assigning one gives the
/// new value.
#[inline_all]
#[diagnostic::on_unimplemented(
    message = "a kernel cannot use this operator on `{A}` and `{B}`",
    note = "for numbers, convert one with `as`; for a struct, put `#[offload(helper)]` on the \
            operator's `impl`; for an array, work on each element"
)]
pub trait Operator<A: Element, B: Element> {
    type Output: Element;

    #[track_caller]
    fn indexed<E: Exec, const FAST_MATH: bool>(
        caller: Caller<E, FAST_MATH>,
        operands: (Indexed<E, A>, Indexed<E, B>),
    ) -> Step<Indexed<E, Self::Output>>;

    #[track_caller]
    fn dense<E: Exec, const FAST_MATH: bool>(
        caller: Caller<E, FAST_MATH>,
        (a, b): (Val<E, A>, Val<E, B>),
    ) -> Step<Val<E, Self::Output>> {
        Ok(E::dense(attempt!(Self::indexed(caller, (E::opaque(a), E::opaque(b))))))
    }
}

/// What an operator on numbers does first: `zero` words a division by zero.
macro_rules! prelude {
    ($executor:ident, $mask:expr, $b:expr, $overflows:literal $(, $zero:ident)?) => {
        $(attempt!(ops::check_divisor::<$executor, _>($mask, $b, ops::$zero));)?
        if const { $overflows && cfg!(feature = "test-util") && $executor::Uniform::RECORDS } {
            written(1);
        }
    };
}

macro_rules! operators {
    ($(
        $($name:ident)/+ [$($generics:tt)*] $right:ty,
        |$a:ident, $b:ident| $result:expr, overflows: $overflows:literal $(, $zero:ident)?;
    )*) => {
        /// Each has the name of its trait in `std::ops`.
        pub mod operator {
            $($(pub enum $name {})+)*
        }

        $(operators!(@each [$($name)+] {
            [$($generics)*] $right, |$a, $b| $result, $overflows $(, $zero)?
        });)*
    };
    (@each [$($name:ident)+] $rest:tt) => { $(operators!(@one $name $rest);)+ };
    (@one $name:ident {
        [$($generics:tt)*] $right:ty, |$a:ident, $b:ident| $result:expr, $($prelude:tt)*
    }) => {
        // With one `impl`, the compiler would take it before it had seen the operands' types, and
        // report a mismatch of `Val`s in place of the trait's message.
        #[diagnostic::do_not_recommend]
        impl Operator<[(); 0], [(); 0]> for operator::$name {
            type Output = [(); 0];

            fn indexed<E: Exec, const FAST_MATH: bool>(
                _: Caller<E, FAST_MATH>,
                (nothing, _): (Indexed<E, [(); 0]>, Indexed<E, [(); 0]>),
            ) -> Step<Indexed<E, [(); 0]>> {
                Ok(nothing)
            }
        }

        #[diagnostic::do_not_recommend]
        #[allow(unused_variables)]
        impl<$($generics)*> Operator<T, $right> for operator::$name {
            type Output = T;

            #[inline(always)]
            fn indexed<E: Exec, const FAST_MATH: bool>(
                caller: Caller<E, FAST_MATH>,
                ($a, $b): (Indexed<E, T>, Indexed<E, $right>),
            ) -> Step<Indexed<E, T>> {
                prelude!(E, caller.0, E::dense($b), $($prelude)*);
                Ok($result)
            }

            #[inline(always)]
            fn dense<E: Exec, const FAST_MATH: bool>(
                caller: Caller<E, FAST_MATH>,
                ($a, $b): (Val<E, T>, Val<E, $right>),
            ) -> Step<Val<E, T>> {
                prelude!(E, caller.0, $b, $($prelude)*);
                Ok($result)
            }
        }
    };
}

operators! {
    Neg [T: Signed] (), |a, b| ops::neg(a), overflows: true;
    Not [T: Bits] (), |a, b| Direct::not(a), overflows: false;
    Add / AddAssign [T: Number] T, |a, b| Direct::add(a, b), overflows: true;
    Sub / SubAssign [T: Number] T, |a, b| Direct::sub(a, b), overflows: true;
    Mul / MulAssign [T: Number] T, |a, b| Direct::mul(a, b), overflows: true;
    Div / DivAssign [T: Number] T, |a, b| ops::div(a, b), overflows: true, division_by_zero;
    Rem / RemAssign [T: Number] T, |a, b| ops::rem(a, b), overflows: false, remainder_of_zero;
    BitAnd / BitAndAssign [T: Bits] T, |a, b| Direct::and(a, b), overflows: false;
    BitOr / BitOrAssign [T: Bits] T, |a, b| Direct::or(a, b), overflows: false;
    BitXor / BitXorAssign [T: Bits] T, |a, b| Direct::xor(a, b), overflows: false;
    Shl / ShlAssign [T: Integer, N: Integer] N, |a, b| ops::shl(a, b), overflows: true;
    Shr / ShrAssign [T: Integer, N: Integer] N, |a, b| ops::shr(a, b), overflows: true;
}

/// Whether Rust evaluates the right side of `a += b` before the left.
#[inline(always)]
pub fn are_scalars<D: Ops, A: Element, B: Element>(_: Val<D, A>, _: Val<D, B>) -> Val<D, bool> {
    D::splat(D::Uniform::constant(A::IS_SCALAR && B::IS_SCALAR))
}

/// What a method that numbers have too is called on. The method of numbers is lowered in place
/// either way. For a struct it is given harmless constants, and its result is dropped.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a number or a struct")]
pub trait Receiver: Element {
    type Operand<Given: Element, Harmless: Element>: Element;

    fn operand<D: Ops, Given: Element, Harmless: Element>(
        given: Val<D, Given>,
        harmless: Val<D, Harmless>,
    ) -> Val<D, Self::Operand<Given, Harmless>>;
}

#[inline_all]
#[diagnostic::do_not_recommend]
impl<P: Prim> Receiver for P {
    type Operand<Given: Element, Harmless: Element> = Given;

    fn operand<D: Ops, G: Element, H: Element>(given: Val<D, G>, _: Val<D, H>) -> Val<D, G> {
        given
    }
}

pub struct StandIn<R>(PhantomData<R>);

#[inline_all]
impl<R: Receiver> StandIn<R> {
    pub fn on<D: Ops>(_receiver: &Val<D, R>) -> Self {
        Self(PhantomData)
    }

    pub fn operand<D: Ops, G: Element, H: Element>(
        self,
        given: Val<D, G>,
        harmless: Val<D, H>,
    ) -> Val<D, R::Operand<G, H>> {
        R::operand(given, harmless)
    }
}

/// Bounds what is called where a type has no lowered method of the name. Numbers meet it with
/// `IS_NUMERIC`, which says that the name is that of one of their methods.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot call this function of `{Self}`",
    label = "not in an `#[offload(helper)] impl`",
    note = "put `#[offload(helper)]` on its `impl` block, or use `#[offload(parallel)]`, which \
            runs any Rust"
)]
pub trait HasMethod<const IS_NUMERIC: bool> {}

#[diagnostic::do_not_recommend]
impl<P: Prim> HasMethod<true> for P {}

/// A receiver that may be written, for a method of which the macro does not know whether it does:
/// its value before the arguments were evaluated, and the place.
pub struct Writable<'a, V, P>(pub V, pub &'a mut P);

#[inline_all]
impl<E: Exec<Index = D>, D: Ops, T: Element> Borrowed<E, T> for Writable<'_, Val<D, T>, Val<E, T>> {
    fn value(self) -> Val<D, T> {
        self.0
    }
}

/// What `&mut self` takes.
#[diagnostic::on_unimplemented(
    message = "this method takes `&mut self`, and this `{T}` is not mutable here"
)]
pub trait Lent<E: Exec, T: Element> {
    fn place(&mut self) -> &mut Val<E, T>;
}

#[inline_all]
#[diagnostic::do_not_recommend]
impl<E: Exec, T: Element> Lent<E, T> for &mut Val<E, T> {
    fn place(&mut self) -> &mut Val<E, T> {
        self
    }
}

#[inline_all]
#[diagnostic::do_not_recommend]
impl<E: Exec, T: Element, V> Lent<E, T> for Writable<'_, V, Val<E, T>> {
    fn place(&mut self) -> &mut Val<E, T> {
        self.1
    }
}

struct AsScalar<'a, D: Ops, To: Prim>(&'a mut Val<D, To>);

zip!(#[inline(always)] impl[D: Ops, To: Prim] AsScalar<'_, D, To>: (D, Nothing) -> Nothing,
|self, P, _, value, _| {
    *self.0 = D::cast::<P, To>(*value);
    Val(())
});

/// A value that is known to be a scalar, though not to the compiler.
#[inline(always)]
fn scalar<D: Ops, T: Element, P: Prim>(value: &Val<D, T>) -> Val<D, P> {
    let mut scalar = Val::blank();
    value.map(AsScalar(&mut scalar));
    scalar
}

/// The forms that `fast_math` allows for numbers.
pub mod shortcut {
    /// `a * b + c`
    pub const ADD: u8 = 0;
    /// `a * b - c`
    pub const PRODUCT_FIRST: u8 = 1;
    /// `c - a * b`
    pub const PRODUCT_LAST: u8 = 2;
    /// `a / b.sqrt()`
    pub const OVER_ROOT: u8 = 3;
}

struct Shortcut<const FORM: u8, D: Ops, A: Element, B: Element, C: Element>(
    Val<D, A>,
    Val<D, B>,
    Val<D, C>,
);

zip!(
    #[inline(always)]
    impl[const FORM: u8, D: Ops, A: Element, B: Element, C: Element] Shortcut<FORM, D, A, B, C>:
    (Nothing, Nothing) -> D,
    |self, P, _, _, _| {
        let (a, b, c) = (scalar::<D, A, P>(&self.0), scalar(&self.1), scalar(&self.2));
        match FORM {
            shortcut::ADD => D::fused(a, b, c),
            shortcut::PRODUCT_FIRST => D::fused(a, b, D::unary::<{ unary::NEG }, P>(c)),
            shortcut::PRODUCT_LAST => D::fused(D::unary::<{ unary::NEG }, P>(a), b, c),
            _ => D::over_root(a, b),
        }
    }
);

/// The shortcut if it is allowed and the operands are floats. Otherwise `exact`.
#[inline(always)]
pub fn shortcut_or<const FAST_MATH: bool, const FORM: u8, D: Ops, T: Element>(
    a: Val<D, impl Element>,
    b: Val<D, impl Element>,
    c: Val<D, impl Element>,
    exact: Val<D, T>,
) -> Val<D, T> {
    Shortcut::<FORM, _, _, _, _>(a, b, c).or::<FAST_MATH, T>(exact)
}

#[inline_all]
impl<const FORM: u8, D: Ops, A: Element, B: Element, C: Element> Shortcut<FORM, D, A, B, C> {
    fn or<const FAST_MATH: bool, T: Element>(self, exact: Val<D, T>) -> Val<D, T> {
        if const {
            let scalars = A::IS_SCALAR && B::IS_SCALAR && C::IS_SCALAR;
            FAST_MATH && scalars && T::CENSUS.floats && (D::FUSES || FORM == shortcut::OVER_ROOT)
        } {
            Val::build(self)
        } else {
            exact
        }
    }
}

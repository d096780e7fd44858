//! The types that a kernel can hold, each as a tree of scalars.

use std::mem::{MaybeUninit, offset_of};

use outboard_macros::inline_all;

use super::ir::{Field, Layout};
use super::number::Prim;

/// A type that kernels can hold: a number, a `bool`, an array or tuple of elements, or a struct of
/// them with `#[derive(Element)]`.
///
/// A struct that goes in a buffer must be [`bytemuck::Pod`] as well.
///
/// # Safety
/// Derive it. The type consists of nothing but the scalars that `zip` visits, each aligned and at
/// the offset that it is given, and padding; any values of those scalars make a valid whole.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot hold a `{Self}`",
    note = "kernels hold numbers, `bool`, arrays, tuples and `#[derive(Element)]` structs; \
            `#[offload(parallel)]` takes any type"
)]
pub unsafe trait Element: Copy + Send + Sync + 'static {
    /// The same fields, each as a [`Val`].
    #[doc(hidden)]
    type Parts<D: Domain>: Copy;

    #[doc(hidden)]
    const CENSUS: Census;

    /// Whether it is a number or a `bool`.
    #[doc(hidden)]
    const IS_SCALAR: bool = false;

    /// Builds a value scalar by scalar, in source order, from those of two others.
    #[doc(hidden)]
    fn zip<Z: Zip>(
        zip: &mut Z,
        offset: usize,
        a: &Val<Z::A, Self>,
        b: &Val<Z::B, Self>,
    ) -> Val<Z::Out, Self>;
}

/// What scalars a type has.
#[derive(Clone, Copy)]
pub struct Census {
    /// The size without padding.
    pub(crate) bytes: usize,
    scalars: usize,
    pub(crate) integers: bool,
    pub(crate) floats: bool,
}

impl Census {
    /// That of `()`.
    pub const NONE: Self = Self { bytes: 0, scalars: 0, integers: false, floats: false };

    /// Fails the build for a value that could overflow a thread's stack (rule 6).
    pub(crate) const fn assert_holdable(self) {
        assert!(
            self.scalars <= 8192,
            "a kernel's value holds at most 8,192 numbers; take a slice or a `#[row]`"
        );
    }

    /// That of a type with one more field.
    pub const fn and(self, field: Self) -> Self {
        Self {
            bytes: self.bytes + field.bytes,
            scalars: self.scalars + field.scalars,
            integers: self.integers | field.integers,
            floats: self.floats | field.floats,
        }
    }
}

/// A `T` whose padding is known to have been written, so that vector loads may cover it.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Filled<T>(T);

#[inline_all]
// SAFETY: it is laid out as `T` is.
unsafe impl<T: Element> Element for Filled<T> {
    type Parts<D: Domain> = Val<D, T>;
    const CENSUS: Census = Census { bytes: size_of::<T>(), ..T::CENSUS };

    fn zip<Z: Zip>(
        zip: &mut Z,
        offset: usize,
        a: &Val<Z::A, Self>,
        b: &Val<Z::B, Self>,
    ) -> Val<Z::Out, Self> {
        Val(T::zip(zip, offset, &a.0, &b.0))
    }
}

/// A way to represent scalars: as themselves, in vector registers, or as nodes of a recording.
pub trait Domain: Copy + 'static {
    /// All bits zero must be valid for it.
    type Leaf<P: Prim>: Copy;
}

/// A `T` in the domain `D`. Unlike its parts, it lets the compiler infer `T`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Val<D: Domain, T: Element>(pub T::Parts<D>);

/// What [`Element::zip`] does with each scalar.
#[allow(missing_docs)]
pub trait Zip {
    type A: Domain;
    type B: Domain;
    type Out: Domain;

    fn scalar<P: Prim>(
        &mut self,
        offset: usize,
        a: &Val<Self::A, P>,
        b: &Val<Self::B, P>,
    ) -> Val<Self::Out, P>;
}

/// The domain of an operand or result that a [`Zip`] does not have.
#[derive(Clone, Copy)]
pub struct Nothing;

impl Domain for Nothing {
    type Leaf<P: Prim> = ();
}

#[inline_all]
impl<D: Domain, T: Element> Val<D, T> {
    /// A value whose parts are all about to be overwritten.
    pub(crate) fn blank() -> Self {
        // SAFETY: it consists of leaves, and `Domain` makes zero valid for each.
        const { unsafe { MaybeUninit::zeroed().assume_init() } }
    }

    pub(crate) fn map<Z: Zip<A = D, B = Nothing>>(&self, mut zip: Z) -> Val<Z::Out, T> {
        T::zip(&mut zip, 0, self, &Val::blank())
    }

    pub(crate) fn build(mut zip: impl Zip<A = Nothing, B = Nothing, Out = D>) -> Self {
        T::zip(&mut zip, 0, &Val::blank(), &Val::blank())
    }
}

/// Implements [`Zip`] from the body of `scalar`.
macro_rules! zip {
    (
        $(#[$attr:meta])* impl[$($generics:tt)*] $name:ty: ($a:ty, $b:ty) -> $out:ty,
        |$this:ident, $p:ident, $offset:pat, $x:pat, $y:pat_param| $body:expr
    ) => {
        impl<$($generics)*> $crate::kernel::element::Zip for $name {
            type A = $a;
            type B = $b;
            type Out = $out;

            $(#[$attr])*
            fn scalar<$p: $crate::kernel::number::Prim>(
                &mut $this,
                $offset: usize,
                $x: &Val<$a, $p>,
                $y: &Val<$b, $p>,
            ) -> Val<$out, $p> {
                $body
            }
        }
    };
}
pub(crate) use zip;

struct ListFields<'a>(&'a mut Vec<Field>);

zip!(impl[] ListFields<'_>: (Nothing, Nothing) -> Nothing, |self, P, offset, _, _| {
    self.0.push(Field { offset, ty: P::TYPE });
    Val(())
});

/// How `T` lies in memory.
pub fn layout<T: Element>() -> Layout {
    let mut fields = Vec::new();
    Val::<Nothing, T>::build(ListFields(&mut fields));
    Layout { size: size_of::<T>(), align: align_of::<T>(), fields }
}

/// The `T` whose every scalar is zero.
#[inline(always)]
pub fn zeroed<T: Element>() -> T {
    // SAFETY: zero is valid for every scalar, and so for an `Element`.
    const { unsafe { MaybeUninit::zeroed().assume_init() } }
}

#[inline_all]
#[diagnostic::do_not_recommend]
// SAFETY: it is one scalar.
unsafe impl<P: Prim> Element for P {
    type Parts<D: Domain> = D::Leaf<P>;
    const CENSUS: Census =
        Census { bytes: size_of::<P>(), scalars: 1, integers: P::IS_INTEGER, floats: P::IS_FLOAT };
    const IS_SCALAR: bool = true;

    fn zip<Z: Zip>(zip: &mut Z, at: usize, a: &Val<Z::A, P>, b: &Val<Z::B, P>) -> Val<Z::Out, P> {
        zip.scalar(at, a, b)
    }
}

#[inline_all]
// SAFETY: the elements of an array follow one another.
unsafe impl<T: Element, const N: usize> Element for [T; N] {
    type Parts<D: Domain> = [Val<D, T>; N];
    const CENSUS: Census =
        Census { bytes: N * T::CENSUS.bytes, scalars: N * T::CENSUS.scalars, ..T::CENSUS };

    fn zip<Z: Zip>(
        zip: &mut Z,
        offset: usize,
        a: &Val<Z::A, Self>,
        b: &Val<Z::B, Self>,
    ) -> Val<Z::Out, Self> {
        let mut out = MaybeUninit::<[Val<Z::Out, T>; N]>::uninit();
        let first = out.as_mut_ptr().cast::<Val<Z::Out, T>>();
        // The optimiser will not unroll a loop this large, and short arrays belong in registers.
        macro_rules! step {
            ($i:expr) => {{
                let part = T::zip(zip, offset + $i * size_of::<T>(), &a.0[$i], &b.0[$i]);
                // SAFETY: the index is below `N`, as reading `a` has shown.
                unsafe { first.add($i).write(part) }
            }};
            (each $($i:literal)*) => { $(if const { $i < N } { step!($i) })* };
        }
        if const { N <= 8 } {
            step!(each 0 1 2 3 4 5 6 7);
        } else {
            for i in 0..N {
                step!(i);
            }
        }
        // SAFETY: all `N` were written.
        Val(unsafe { out.assume_init() })
    }
}

macro_rules! tuples {
    ($(($($t:ident $i:tt),*))*) => {$(
        #[inline_all]
        #[allow(unused_variables, clippy::unused_unit)]
        // SAFETY: each field is visited at its offset.
        unsafe impl<$($t: Element),*> Element for ($($t,)*) {
            type Parts<D: Domain> = ($(Val<D, $t>,)*);
            const CENSUS: Census = Census::NONE $(.and($t::CENSUS))*;

            fn zip<Z: Zip>(
                zip: &mut Z,
                offset: usize,
                a: &Val<Z::A, Self>,
                b: &Val<Z::B, Self>,
            ) -> Val<Z::Out, Self> {
                Val(($($t::zip(zip, offset + offset_of!(Self, $i), &a.0.$i, &b.0.$i),)*))
            }
        }
    )*};
}

tuples! {
    ()
    (T0 0)
    (T0 0, T1 1)
    (T0 0, T1 1, T2 2)
    (T0 0, T1 1, T2 2, T3 3)
    (T0 0, T1 1, T2 2, T3 3, T4 4)
    (T0 0, T1 1, T2 2, T3 3, T4 4, T5 5)
    (T0 0, T1 1, T2 2, T3 3, T4 4, T5 5, T6 6)
    (T0 0, T1 1, T2 2, T3 3, T4 4, T5 5, T6 6, T7 7)
}

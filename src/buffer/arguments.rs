//! What may be passed for each kind of parameter.
//!
//! The traits are sealed by their hidden methods, whose type only Outboard can make.

use std::sync::{Arc, LazyLock};

use bytemuck::Pod;
use bytes::Bytes;

use super::{Buffer, Data, Mapped, MappedMut, Origin, View, ViewMut};
use crate::Mirror;
use crate::backend::host::Foreign;

/// What a `&[T]` or per-item `&T` parameter takes.
///
/// | Argument | Copied? |
/// |---|---|
/// | `&Buffer<T>`, a view, or a buffer by value | no |
/// | `&Mirror<T>`, or a view of one | only what is stale on the device |
/// | `&[T]`, `&Vec<T>`, `&[T; N]`, of `Copy` elements | yes |
/// | `Vec<T>`, `Box<[T]>`, `Arc<[T]>`, `Bytes` | not if the device shares the host's memory |
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an input of an offload",
    note = "pass a `&Buffer`, a view, a borrowed slice of `Copy` elements, or by value a `Vec`, `Arc<[T]>` or `Bytes`",
    note = "collect an iterator into a `Vec`; for one value that all items share, mark the parameter `#[shared]` and pass an `Arc`"
)]
pub trait Input<'a> {
    /// The type of its elements.
    type Element: Send + Sync + 'static;

    #[doc(hidden)]
    fn into_data(self) -> Data<'a, Self::Element>;
}

/// What can be an [`Input`] by reference.
#[diagnostic::on_unimplemented(
    message = "`&{Self}` cannot be an input of an offload",
    note = "pass a `&Buffer`, a view, a borrowed slice of `Copy` elements, or by value a `Vec`, `Arc<[T]>` or `Bytes`"
)]
pub trait Source {
    /// The type of its elements.
    type Element: Send + Sync + 'static;

    #[doc(hidden)]
    fn data(&self) -> Data<'_, Self::Element>;
}

/// What a `&mut [T]`, per-item `&mut T`, `Scatter`, `Tally` or atomic parameter takes a `&mut` of:
/// a `Buffer`, a `Mirror`, a `ViewMut`, or host memory, which is written back whole on success
/// (rule 1).
///
/// # Safety
/// Only Outboard implements this: the elements that it gives must be its alone.
#[diagnostic::on_unimplemented(
    message = "`&mut {Self}` cannot be an output of an offload",
    note = "pass `&mut` of a `Buffer`, a `ViewMut`, or a slice or `Vec` of `Copy` elements"
)]
pub unsafe trait Output {
    /// The type of its elements.
    type Element: Send + Sync + 'static;

    #[doc(hidden)]
    fn data_mut(&mut self) -> Data<'_, Self::Element>;
}

#[diagnostic::do_not_recommend]
impl<'a, S: Source + ?Sized> Input<'a> for &'a S {
    type Element = S::Element;

    #[inline]
    fn into_data(self) -> Data<'a, S::Element> {
        self.data()
    }
}

impl<'a, S: Source + ?Sized> Input<'a> for &'a mut S {
    type Element = S::Element;

    #[inline]
    fn into_data(self) -> Data<'a, S::Element> {
        (*self).data()
    }
}

/// One line for each type: its generics, its element, and how it becomes `Data`.
macro_rules! implement {
    (Input: $([$($generics:tt)*] $ty:ty => $element:ty, |$it:ident| $data:expr;)*) => {$(
        impl<'a, $($generics)*> Input<'a> for $ty {
            type Element = $element;

            #[inline]
            fn into_data(self) -> Data<'a, $element> {
                let $it = self;
                $data
            }
        }
    )*};
    (Source: $([$($generics:tt)*] $ty:ty => $element:ty, |$it:ident| $data:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Source for $ty {
            type Element = $element;

            #[inline]
            fn data(&self) -> Data<'_, $element> {
                let $it = self;
                $data
            }
        }
    )*};
    (Output: $([$($generics:tt)*] $ty:ty => $element:ty, |$it:ident| $data:expr;)*) => {$(
        // SAFETY: the elements are reached through the `&mut`.
        #[diagnostic::do_not_recommend]
        unsafe impl<$($generics)*> Output for $ty {
            type Element = $element;

            #[inline]
            fn data_mut(&mut self) -> Data<'_, $element> {
                let $it = self;
                $data
            }
        }
    )*};
}

implement! { Input:
    [T: Pod + Send + Sync] Buffer<T> => T, |it| Data::new(Origin::Moved(it.held), it.len);
    [T: Pod + Send + Sync] View<'a, T> => T, |it| it.0.into_data();
    [T: Pod + Send + Sync] ViewMut<'a, T> => T, |it| it.0.into_data();
    [T: Send + Sync + 'static] Vec<T> => T, |it| owned_vec(it);
    [T: Send + Sync + 'static] Box<[T]> => T, |it| owned_vec(it.into());
    [T: Send + Sync + 'static, const N: usize] [T; N] => T, |it| owned_vec(it.into());
    [T: Send + Sync + 'static] Arc<[T]> => T, |it| foreign(it, Arc::get_mut, |it| it);
    [T: Send + Sync + 'static] Arc<Vec<T>> => T, |it| foreign(it, |_| None, |it| it);
    [] String => u8, |it| owned_vec(it.into());
    [] Bytes => u8, |it| match it.try_into_mut() {
        Ok(unique) => foreign(unique, |it| Some(it), |it| it),
        Err(shared) => foreign(shared, |_| None, |it| it),
    };
}

implement! { Source:
    [T: Pod + Send + Sync] Buffer<T> => T, |it| it.span().into_data();
    [T: Pod + Send + Sync] Arc<Buffer<T>> => T, |it| it.span().into_data();
    [T: Pod + Send + Sync] Mirror<T> => T, |it| it.span().into_data();
    [T: Pod + Send + Sync] Arc<Mirror<T>> => T, |it| it.span().into_data();
    [T: Pod + Send + Sync, F: FnOnce() -> Mirror<T>] LazyLock<Mirror<T>, F> => T, |it| it.span().into_data();
    [T: Pod + Send + Sync] View<'_, T> => T, |it| it.0.clone().into_data();
    [T: Pod + Send + Sync] ViewMut<'_, T> => T, |it| it.0.clone().into_data();
    [T: Copy + Send + Sync + 'static] [T] => T, |it| Data::borrowed(it);
    [T: Copy + Send + Sync + 'static] Vec<T> => T, |it| Data::borrowed(it);
    [T: Copy + Send + Sync + 'static] Box<[T]> => T, |it| Data::borrowed(it);
    [T: Copy + Send + Sync + 'static, const N: usize] [T; N] => T, |it| Data::borrowed(it);
    [T: Send + Sync + 'static] Arc<[T]> => T, |it| it.clone().into_data();
    [T: Send + Sync + 'static] Arc<Vec<T>> => T, |it| it.clone().into_data();
    [T: Pod + Send + Sync] Mapped<T> => T, |it| Data::borrowed(it);
    [T: Pod + Send + Sync] MappedMut<T> => T, |it| Data::borrowed(it);
    [] Bytes => u8, |it| it.clone().into_data();
    [] str => u8, |it| Data::borrowed(it.as_bytes());
    [] String => u8, |it| Data::borrowed(it.as_bytes());
    [S: Source + ?Sized] &S => S::Element, |it| (**it).data();
    [S: Source + ?Sized] &mut S => S::Element, |it| (**it).data();
}

implement! { Output:
    [T: Pod + Send + Sync] Buffer<T> => T, |it| it.span_mut().into_data();
    [T: Pod + Send + Sync] Mirror<T> => T, |it| it.span_mut().into_data();
    [T: Pod + Send + Sync] ViewMut<'_, T> => T, |it| it.0.clone().into_data();
    [T: Copy + Send + Sync + 'static] [T] => T, |it| Data::borrowed_mut(it);
    [T: Copy + Send + Sync + 'static] Vec<T> => T, |it| Data::borrowed_mut(it);
    [T: Copy + Send + Sync + 'static] Box<[T]> => T, |it| Data::borrowed_mut(it);
    [T: Copy + Send + Sync + 'static, const N: usize] [T; N] => T, |it| Data::borrowed_mut(it);
    [T: Pod + Send + Sync] MappedMut<T> => T, |it| Data::borrowed_mut(it);
    [O: Output + ?Sized] &mut O => O::Element, |it| (**it).data_mut();
}

fn owned_vec<'a, T>(vec: Vec<T>) -> Data<'a, T> {
    let len = vec.len();
    Data::new(Origin::Vec(vec), len)
}

fn foreign<'a, Owner: Send + Sync + 'static, T>(
    owner: Owner,
    unique: fn(&mut Owner) -> Option<&mut [T]>,
    shared: fn(&Owner) -> &[T],
) -> Data<'a, T> {
    let len = shared(&owner).len();
    Data::new(Origin::Foreign(Foreign::new(owner, unique, shared)), len)
}

/// An element type of which `Whole` is made: itself, or for `[T; N]` also `T`. This is how a
/// buffer of bytes is passed for a parameter `&[u8; 3]`.
///
/// # Safety
/// `COUNT` of `Self` in a row are one `Whole`.
#[diagnostic::on_unimplemented(message = "elements of type `{Self}` do not make up `{Whole}`")]
pub unsafe trait Part<Whole> {
    /// How many make one `Whole`.
    const COUNT: usize;
}

// SAFETY: it is the same type.
unsafe impl<T> Part<T> for T {
    const COUNT: usize = 1;
}

// SAFETY: an array is its elements in a row.
unsafe impl<T, const N: usize> Part<[T; N]> for T {
    const COUNT: usize = N;
}

/// What a `&str` parameter takes: a `&str` or `&String`, which is copied, or a `String` or
/// `Arc<str>`, which is not.
///
/// # Safety
/// Only Outboard implements this: the bytes that it gives must be UTF-8.
#[diagnostic::on_unimplemented(
    message = "a `&str` parameter takes one whole text, not a `{Self}`",
    note = "pass a `&str`, `String` or `Arc<str>`; for one string an item, take `&String` and pass a `Vec<String>`"
)]
pub unsafe trait Text<'a> {
    #[doc(hidden)]
    fn into_text(self) -> Data<'a, u8>;
}

// SAFETY: the bytes are a `str`'s.
#[diagnostic::do_not_recommend]
unsafe impl<'a, S: AsRef<str> + ?Sized> Text<'a> for &'a S {
    fn into_text(self) -> Data<'a, u8> {
        Data::borrowed(self.as_ref().as_bytes())
    }
}

// SAFETY: the bytes are a `str`'s.
unsafe impl<'a> Text<'a> for String {
    fn into_text(self) -> Data<'a, u8> {
        self.into_data()
    }
}

// SAFETY: the bytes are a `str`'s.
unsafe impl<'a> Text<'a> for Arc<str> {
    fn into_text(self) -> Data<'a, u8> {
        foreign(self, |_| None, |text| text.as_bytes())
    }
}

/// An input cut into rows, one for each item: the argument of a `#[row] &[T]` parameter.
///
/// ```
/// # use outboard::{Rows, offload};
/// #[offload(kernel)]
/// fn add_up(#[row] row: &[u32], #[out] total: &mut u32) {
///     for x in row {
///         *total += x;
///     }
/// }
/// # futures::executor::block_on(async {
/// let mut totals = [0; 2];
/// add_up(Rows::new(&[1, 2, 3, 4, 5, 6], 3), &mut totals).await?;
/// assert_eq!(totals, [6, 15]);
/// # outboard::Result::<()>::Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Rows<I>(I, usize);

impl<I> Rows<I> {
    /// Rows of `len` elements of any [`Input`]. For a buffer, write `buffer.rows(len)`.
    pub fn new(input: I, len: usize) -> Self {
        Self(input, len)
    }
}

/// An output cut into rows, one for each item: the argument of a `#[row] &mut [T]` parameter.
#[must_use]
pub struct RowsMut<'a, T>(Data<'a, T>, usize);

impl<T> std::fmt::Debug for RowsMut<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RowsMut").field("len", &self.1).finish_non_exhaustive()
    }
}

impl<'a, T> RowsMut<'a, T> {
    /// Rows of `len` elements of any [`Output`]. For a buffer, write `buffer.rows_mut(len)`.
    pub fn new(output: &'a mut (impl Output<Element = T> + ?Sized), len: usize) -> Self {
        Self(output.data_mut(), len)
    }
}

/// What a `#[row] &[T]` parameter takes: [`Rows`], or a reference to them.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not cut into rows",
    note = "pass `buffer.rows(len)` or `Rows::new(&data, len)`"
)]
pub trait RowInput<'a> {
    /// The type of the elements in a row.
    type Element: Send + Sync + 'static;

    #[doc(hidden)]
    fn into_rows(self) -> (Data<'a, Self::Element>, usize);
}

impl<'a, I: Input<'a>> RowInput<'a> for Rows<I> {
    type Element = I::Element;

    fn into_rows(self) -> (Data<'a, I::Element>, usize) {
        (self.0.into_data(), self.1)
    }
}

impl<'a, S: Source> RowInput<'a> for &'a Rows<S> {
    type Element = S::Element;

    fn into_rows(self) -> (Data<'a, S::Element>, usize) {
        (self.0.data(), self.1)
    }
}

/// What a `#[row] &mut [T]` parameter takes: [`RowsMut`], or a `&mut` of them.
///
/// # Safety
/// Only Outboard implements this: the elements that it gives must be its alone.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not cut into mutable rows",
    note = "pass `buffer.rows_mut(len)` or `RowsMut::new(&mut data, len)`"
)]
pub unsafe trait RowOutput<'a> {
    /// The type of the elements in a row.
    type Element: Send + Sync + 'static;

    #[doc(hidden)]
    fn into_rows(self) -> (Data<'a, Self::Element>, usize);
}

// SAFETY: it was made from an `Output`.
unsafe impl<'a, T: Send + Sync + 'static> RowOutput<'a> for RowsMut<'a, T> {
    type Element = T;

    fn into_rows(self) -> (Data<'a, T>, usize) {
        (self.0, self.1)
    }
}

// SAFETY: it was made from an `Output`, and is borrowed exclusively for as long.
unsafe impl<'a, T: Send + Sync + 'static> RowOutput<'a> for &'a mut RowsMut<'_, T> {
    type Element = T;

    fn into_rows(self) -> (Data<'a, T>, usize) {
        let RowsMut(Data { origin, len, error }, row) = self;
        let origin = match origin {
            Origin::Buffer(held, start) => Origin::Buffer(held, *start),
            Origin::Borrowed(host) => Origin::Borrowed(*host),
            Origin::Spread(spread) => Origin::Spread(spread.reborrow()),
            _ => unreachable!("an output is borrowed"),
        };
        (Data { origin, len: *len, error: error.clone() }, *row)
    }
}

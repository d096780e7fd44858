//! What crosses between a host and a module by value. A type is known by its scalars, and a value
//! goes as those in the order of the source, so neither side's layout matters to the other.

use std::fmt::Display;
use std::mem::MaybeUninit;

use crate::function::travel::{Decoder, Encoder};
use crate::kernel::ir::{Field, Layout, Scalar};
use crate::kernel::{Element, layout};
use crate::{Error, ErrorKind, Result};

/// What can be given to a module's function by value, or be returned by one: a [`Value`], a
/// `&str` for a `String`, a `&[T]` for a `Vec<T>`, or a `Result` whose error is `Display`, which
/// arrives as a `String`.
#[diagnostic::on_unimplemented(
    message = "a `{Self}` cannot go to or from a module",
    note = "that takes numbers, `bool`, arrays, tuples and `#[derive(Element)]` structs of those, \
            `String`, and a `Vec`, `Option` or `Result` of any of these"
)]
pub trait Portable: Sized {
    #[doc(hidden)]
    fn name() -> String;

    #[doc(hidden)]
    fn encode(&self, to: &mut Encoder<'_>) -> Result<()>;

    #[doc(hidden)]
    fn encode_all(values: &[Self], to: &mut Encoder<'_>) -> Result<()> {
        values.iter().try_for_each(|value| value.encode(to))
    }
}

/// What a module's function can take by value, and its caller can receive: an [`Element`], a
/// `String`, or a `Vec`, `Option` or `Result<_, String>` of these.
#[diagnostic::on_unimplemented(
    message = "a `{Self}` cannot go to or from a module",
    note = "that takes numbers, `bool`, arrays, tuples and `#[derive(Element)]` structs of those, \
            `String`, and a `Vec`, `Option` or `Result<_, String>` of any of these"
)]
pub trait Value: Portable + Send + 'static {
    /// The bytes may be any at all.
    #[doc(hidden)]
    fn decode(from: &mut Decoder<'_>) -> Result<Self>;

    #[doc(hidden)]
    fn decode_all(count: usize, from: &mut Decoder<'_>) -> Result<Vec<Self>> {
        (0..count).map(|_| Self::decode(from)).collect()
    }
}

pub fn bytes_of(write: impl FnOnce(&mut Encoder<'_>) -> Result<()>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write(&mut Encoder::new(&mut bytes, usize::MAX, 0)).map(|()| bytes)
}

pub fn from_bytes<T: Value>(bytes: &[u8]) -> Result<T> {
    let from = &mut Decoder::new(bytes, None);
    T::decode(from).and_then(|value| from.finish().map(|()| value))
}

/// The name of `[T; count]`: `f32`, `[u8; 3]` or `(f32, u32)`, whatever the nesting.
pub fn name_of_scalars<T: Element>(count: usize) -> String {
    let fields = layout::<T>().fields;
    let name = |field: &Field| format!("{:?}", field.ty).to_lowercase();
    match (fields.len().saturating_mul(count), fields.first()) {
        (1, Some(only)) => name(only),
        (all @ 2.., Some(first)) if fields.iter().all(|it| it.ty == first.ty) => {
            format!("[{}; {all}]", name(first))
        }
        _ => {
            let once = fields.iter().map(name).collect::<Vec<_>>().join(", ");
            if count == 1 { format!("({once})") } else { format!("[({once}); {count}]") }
        }
    }
}

/// Whether its memory is its encoding, and any bytes are a value.
fn is_plain(layout: &Layout) -> bool {
    let next = |end: usize, field: &Field| {
        (field.offset == end && field.ty != Scalar::Bool).then_some(end + field.ty.size())
    };
    layout.fields.iter().try_fold(0, next) == Some(layout.size)
}

#[diagnostic::do_not_recommend]
impl<T: Element> Portable for T {
    fn name() -> String {
        name_of_scalars::<T>(1)
    }

    fn encode(&self, to: &mut Encoder<'_>) -> Result<()> {
        Self::encode_all(std::slice::from_ref(self), to)
    }

    fn encode_all(values: &[T], to: &mut Encoder<'_>) -> Result<()> {
        let layout = layout::<T>();
        let mut copy = |offset: usize, len| {
            // SAFETY: each range that is asked for holds only scalars of the values.
            to.raw(unsafe {
                std::slice::from_raw_parts(values.as_ptr().byte_add(offset).cast(), len)
            })
        };
        if is_plain(&layout) {
            return copy(0, size_of_val(values));
        }
        (0..values.len()).try_for_each(|at| {
            layout.fields.iter().try_for_each(|it| copy(at * layout.size + it.offset, it.ty.size()))
        })
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element> Value for T {
    fn decode(from: &mut Decoder<'_>) -> Result<T> {
        decode_scalars(&layout::<T>(), from)
    }

    fn decode_all(count: usize, from: &mut Decoder<'_>) -> Result<Vec<T>> {
        let layout = layout::<T>();
        if !is_plain(&layout) {
            return (0..count).map(|_| decode_scalars(&layout, from)).collect();
        }
        let (bytes, mut values) = (from.raw(count.saturating_mul(layout.size))?, Vec::<T>::new());
        let no_room = |_| Error::new(ErrorKind::OutOfMemory, "there is no memory for a list");
        values.try_reserve_exact(count).map_err(no_room)?;
        // SAFETY: there is room for so many, and any bytes are valid ones.
        unsafe {
            bytes.as_ptr().copy_to_nonoverlapping(values.as_mut_ptr().cast(), bytes.len());
            values.set_len(count);
        }
        Ok(values)
    }
}

/// `layout` is that of `T`.
fn decode_scalars<T: Element>(layout: &Layout, from: &mut Decoder<'_>) -> Result<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    for &Field { offset, ty } in &layout.fields {
        let bytes = match ty {
            Scalar::Bool => &[u8::from(from.flag()?)],
            _ => from.raw(ty.size())?,
        };
        let field = value.as_mut_ptr().cast::<u8>().wrapping_add(offset);
        // SAFETY: the field lies within the value.
        unsafe { field.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }
    // SAFETY: an element is nothing but its scalars, and each is valid.
    Ok(unsafe { value.assume_init() })
}

/// Each is given its generics, and then its name and how it is written, or else how it is read.
macro_rules! portable {
    ($([$($generics:tt)*] $ty:ty, $name:expr, |$it:ident, $to:ident| $encode:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Portable for $ty {
            fn name() -> String {
                $name
            }

            fn encode(&self, $to: &mut Encoder<'_>) -> Result<()> {
                let $it = self;
                $encode
            }
        }
    )*};
    ($([$($generics:tt)*] $ty:ty, |$from:ident| $decode:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Value for $ty {
            fn decode($from: &mut Decoder<'_>) -> Result<Self> {
                $decode
            }
        }
    )*};
}

portable! {
    [] String, "String".to_owned(), |text, to| to.text(text);
    [] &str, String::name(), |text, to| to.text(text);
    [T: Portable] Vec<T>, format!("Vec<{}>", T::name()), |list, to| list.as_slice().encode(to);
    [T: Portable] &[T], Vec::<T>::name(),
        |list, to| to.count(list.len()).and_then(|()| T::encode_all(list, to));
    [T: Portable] Option<T>, format!("Option<{}>", T::name()),
        |value, to| to.flag(value.is_some()).and_then(|()| T::encode_all(value.as_slice(), to));
    [T: Portable, E: Display] Result<T, E>, format!("Result<{}, String>", T::name()),
        |result, to| to.flag(result.is_ok()).and_then(|()| match result {
            Ok(value) => value.encode(to),
            Err(error) => to.text(&error.to_string()),
        });
}

portable! {
    [] String, |from| from.text().map(str::to_owned);
    [T: Value] Vec<T>, |from| T::decode_all(from.count()?, from);
    [T: Value] Option<T>, |from| from.flag()?.then(|| T::decode(from)).transpose();
    [T: Value] Result<T, String>,
        |from| if from.flag()? { T::decode(from).map(Ok) } else { String::decode(from).map(Err) };
}

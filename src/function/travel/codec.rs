//! What each outcome of probing a type does with its values.

use std::any::{Any, type_name};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytemuck::Pod;
use serde::{Deserialize, Serialize};

use super::bytes::{malformed, no_memory};
use super::known::Known;
use super::{Decoder, Encoder, read, receipt, write};
use crate::function::kept::Lender;
use crate::function::probe::{Bits, Either, KeptMut, LentBits, LentKept, LentSerde};
use crate::function::probe::{Many, Opaque, OsPath, Serde};
use crate::function::{Kept, Lent, LentMut};
use crate::support::advise_huge_pages;
use crate::{Error, ErrorKind, Result};

/// # Safety
/// If `is_plain`, any bytes are a valid `T`, and it has no padding.
pub unsafe trait Codec<T>: Copy + Send + Sync + 'static {
    fn is_plain() -> bool {
        false
    }

    /// Whether values of the type can travel.
    fn check() -> Result<()> {
        Ok(())
    }

    fn encode(value: &T, to: &mut Encoder<'_>) -> Result<()>;
    fn decode(from: &mut Decoder<'_>) -> Result<T>;

    /// Whether an `Err` can travel.
    fn check_failure() -> Result<()> {
        let message = "`try_keep` in another process needs the return type declared as a `Result`";
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    /// Takes what is in an `Ok`.
    fn keep_success(_: &mut Option<T>) -> Option<Arc<Kept>> {
        None
    }
}

#[cold]
pub(super) fn cannot_travel(name: &str) -> Error {
    let hint = match name {
        _ if name.contains("sync::Arc<") => "; a `&T` or `&[T]` takes an `Arc`",
        _ if name.contains("fn(") => "; a function goes only to a parameter written as `fn(..)`",
        _ => "",
    };
    let message = format!(
        "a `{name}` cannot go to or from another process; that takes `Serialize + Deserialize` \
         or `Pod` (in a generic function, as a declared bound), or `.keep()` for a result{hint}"
    );
    Error::new(ErrorKind::Unsupported, message)
}

// SAFETY: that is what `Pod` promises.
unsafe impl<T: Pod> Codec<T> for Bits {
    fn is_plain() -> bool {
        true
    }

    fn encode(value: &T, to: &mut Encoder<'_>) -> Result<()> {
        to.raw(bytemuck::bytes_of(value))
    }

    fn decode(from: &mut Decoder<'_>) -> Result<T> {
        from.get()
    }
}

// SAFETY: it is not plain.
unsafe impl<T: Serialize + Deserialize<'static>> Codec<T> for Serde {
    fn encode(value: &T, to: &mut Encoder<'_>) -> Result<()> {
        write::value(value, to)
    }

    fn decode(from: &mut Decoder<'_>) -> Result<T> {
        read::value(from)
    }
}

// SAFETY: it is not plain.
unsafe impl Codec<PathBuf> for OsPath {
    fn encode(path: &PathBuf, to: &mut Encoder<'_>) -> Result<()> {
        write::value(path.as_os_str(), to)
    }

    fn decode(from: &mut Decoder<'_>) -> Result<PathBuf> {
        read::value::<OsString>(from).map(PathBuf::from)
    }
}

// SAFETY: a known type is plain only if its own codec says so.
unsafe impl<T: Any> Codec<T> for Opaque {
    fn is_plain() -> bool {
        Known::of::<T>().is_ok_and(|known| known.is_plain)
    }

    fn check() -> Result<()> {
        Known::of::<T>().map(drop)
    }

    fn encode(value: &T, to: &mut Encoder<'_>) -> Result<()> {
        (Known::of::<T>()?.encode)(value, to)
    }

    fn decode(from: &mut Decoder<'_>) -> Result<T> {
        let mut value = None::<T>;
        (Known::of::<T>()?.decode)(from, &mut value)?;
        Ok(value.expect("it was looked up by its type"))
    }
}

// SAFETY: it is not plain.
unsafe impl<T: Send + 'static, E, S: Codec<T>, F: Codec<E>> Codec<Result<T, E>> for Either<S, F> {
    fn check() -> Result<()> {
        S::check().and_then(|()| F::check())
    }

    fn encode(value: &Result<T, E>, to: &mut Encoder<'_>) -> Result<()> {
        to.flag(value.is_ok())?;
        match value {
            Ok(success) => S::encode(success, to),
            Err(failure) => F::encode(failure, to),
        }
    }

    fn decode(from: &mut Decoder<'_>) -> Result<Result<T, E>> {
        if from.flag()? { S::decode(from).map(Ok) } else { F::decode(from).map(Err) }
    }

    fn check_failure() -> Result<()> {
        F::check()
    }

    fn keep_success(output: &mut Option<Result<T, E>>) -> Option<Arc<Kept>> {
        output.take_if(|output| output.is_ok())?.ok().map(Kept::new)
    }
}

impl<C> Many<C> {
    pub(super) fn encode_slice<T>(values: &[T], to: &mut Encoder<'_>) -> Result<()>
    where
        C: Codec<T>,
    {
        to.count(values.len())?;
        if !C::is_plain() {
            return values.iter().try_for_each(|value| C::encode(value, to));
        }
        // SAFETY: a plain type has no padding.
        to.raw(unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) })
    }
}

// SAFETY: it is not plain.
unsafe impl<T, C: Codec<T>> Codec<Vec<T>> for Many<C> {
    fn check() -> Result<()> {
        C::check()
    }

    fn encode(values: &Vec<T>, to: &mut Encoder<'_>) -> Result<()> {
        Self::encode_slice(values, to)
    }

    fn decode(from: &mut Decoder<'_>) -> Result<Vec<T>> {
        let (len, mut values) = (from.count()?, Vec::<T>::new());
        if C::is_plain() {
            let bytes = from.raw(len.saturating_mul(size_of::<T>()))?;
            values.try_reserve_exact(len).map_err(|_| no_memory())?;
            advise_huge_pages(values.as_mut_ptr().cast(), bytes.len());
            // SAFETY: there is room for `len` elements, and any bytes are valid ones.
            unsafe {
                bytes.as_ptr().copy_to_nonoverlapping(values.as_mut_ptr().cast(), bytes.len());
                values.set_len(len);
            }
            return Ok(values);
        }
        // A value that is not plain takes at least a byte.
        if len > from.rest().len() {
            return Err(malformed("a list is longer than the message"));
        }
        values.try_reserve_exact(len).map_err(|_| no_memory())?;
        (0..len).try_for_each(|_| C::decode(from).map(|value| values.push(value)))?;
        Ok(values)
    }
}

// SAFETY: it is not plain.
unsafe impl Codec<()> for () {
    fn encode((): &(), _: &mut Encoder<'_>) -> Result<()> {
        Ok(())
    }

    fn decode(_: &mut Decoder<'_>) -> Result<()> {
        Ok(())
    }
}

// SAFETY: it is not plain.
unsafe impl<First, Rest, F: Codec<First>, R: Codec<Rest>> Codec<(First, Rest)> for (F, R) {
    fn encode((first, rest): &(First, Rest), to: &mut Encoder<'_>) -> Result<()> {
        F::encode(first, to).and_then(|()| R::encode(rest, to))
    }

    fn decode(from: &mut Decoder<'_>) -> Result<(First, Rest)> {
        Ok((F::decode(from)?, R::decode(from)?))
    }
}

/// Each is given how to write and read what is in an `Arc`.
macro_rules! lent {
    ($([$($generics:tt)*] $codec:ty: $of:ty, [$($bounds:tt)*], $encode:expr, $decode:expr;)*) => {$(
        // SAFETY: it is not plain.
        unsafe impl<$($generics)*> Codec<Lent<$of>> for $codec where $($bounds)* {
            fn encode(lent: &Lent<$of>, to: &mut Encoder<'_>) -> Result<()> {
                let encode: fn(&$of, &mut Encoder<'_>) -> Result<()> = $encode;
                match &lent.lender {
                    Lender::Shared(value) => to.flag(false).and_then(|()| encode(value, to)),
                    Lender::Resident(kept) => to.flag(true).and_then(|()| receipt::encode(kept, to)),
                }
            }

            fn decode(from: &mut Decoder<'_>) -> Result<Lent<$of>> {
                let decode: fn(&mut Decoder<'_>) -> Result<Arc<$of>> = $decode;
                if !from.flag()? {
                    return decode(from).map(Lent::shared);
                }
                // SAFETY: the host has ordered the call as a reader.
                receipt::decode(from).map(|kept| unsafe { Lent::resident(kept) })
            }
        }
    )*};
}

lent! {
    [T: Serialize + ?Sized + 'static] LentSerde: T, [Box<T>: Deserialize<'static>],
        write::value, |from| read::value::<Box<T>>(from).map(Arc::from);
    [] OsPath: Path, [],
        |path, to| write::value(path.as_os_str(), to),
        |from| read::value::<OsString>(from).map(|path| Path::new(&path).into());
    [T: Pod] LentBits: T, [], Bits::encode, |from| from.get().map(Arc::new);
    [T: ?Sized + 'static] LentKept: T, [],
        |_, _| Err(cannot_travel(type_name::<T>())), |_| Err(cannot_travel(type_name::<T>()));
}

// SAFETY: it is not plain.
unsafe impl<T: 'static> Codec<LentMut<T>> for KeptMut {
    fn encode(lent: &LentMut<T>, to: &mut Encoder<'_>) -> Result<()> {
        LentKept::encode(&lent.0, to)
    }

    fn decode(from: &mut Decoder<'_>) -> Result<LentMut<T>> {
        LentKept::decode(from).map(LentMut)
    }
}

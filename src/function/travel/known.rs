//! Types that travel although no bound says so: those of a generic function's commonest callers,
//! and the standard errors, which are not `Serialize`.

use std::any::{Any, TypeId, type_name};
use std::io;
use std::path::PathBuf;

use super::codec::{Codec, cannot_travel};
use super::errors::Io;
use super::{Decoder, Encoder};
use crate::Result;
use crate::function::probe::{Bits, Many, OsPath, Report, Serde};

pub(super) struct Known {
    pub is_plain: bool,
    pub encode: fn(&dyn Any, &mut Encoder<'_>) -> Result<()>,
    /// Into an `Option` of the type.
    pub decode: fn(&mut Decoder<'_>, &mut dyn Any) -> Result<()>,
}

impl Known {
    pub fn of<T: Any>() -> Result<Self> {
        Self::look_up(TypeId::of::<T>()).ok_or_else(|| cannot_travel(type_name::<T>()))
    }

    fn look_up(id: TypeId) -> Option<Self> {
        macro_rules! table {
            ($($codec:ty: $($ty:ty),*;)*) => {$($(
                if id == TypeId::of::<$ty>() {
                    return Some(Self::with::<$ty, $codec>());
                }
            )*)*};
        }
        table! {
            Bits: u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f32, f64, ();
            Serde: bool, char, String, &'static str;
            OsPath: PathBuf;
            Many<Bits>: Vec<u8>;
            Io: io::Error;
            Report: Box<dyn std::error::Error + Send + Sync>;
        }
        None
    }

    fn with<T: Any, C: Codec<T>>() -> Self {
        const FOUND: &str = "it was looked up by its type";
        Self {
            is_plain: C::is_plain(),
            encode: |value, to| C::encode(value.downcast_ref().expect(FOUND), to),
            decode: |from, value| {
                *value.downcast_mut::<Option<T>>().expect(FOUND) = Some(C::decode(from)?);
                Ok(())
            },
        }
    }
}

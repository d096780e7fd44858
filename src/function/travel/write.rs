//! Writes a value that is `Serialize`, in the format that `tag` describes.

use serde::ser::{self, Serialize};

use super::tag::{Depth, Refusal, Tag};
use super::{Encoder, image};

type Written<T = ()> = Result<T, Refusal>;

pub(super) fn value<T: Serialize + ?Sized>(value: &T, to: &mut Encoder<'_>) -> crate::Result<()> {
    value.serialize(&mut Writer { to, depth: Depth::default() }).map_err(|refusal| refusal.0)
}

struct Writer<'a, 'b> {
    to: &'a mut Encoder<'b>,
    depth: Depth,
}

impl Writer<'_, '_> {
    #[inline]
    fn tag(&mut self, tag: Tag) -> Written {
        Ok(self.to.put(tag as u8)?)
    }

    fn open(&mut self, tag: Tag) -> Written<&mut Self> {
        self.depth.enter()?;
        self.tag(tag).map(|()| self)
    }

    fn close(&mut self) -> Written {
        self.depth.leave();
        self.tag(Tag::End)
    }

    /// A variant with contents is a map of one entry.
    fn open_variant(&mut self, variant: &str) -> Written<&mut Self> {
        variant.serialize(self.open(Tag::Map)?).map(|()| self)
    }

    fn nested(&mut self, value: &(impl Serialize + ?Sized)) -> Written {
        self.depth.enter()?;
        value.serialize(&mut *self).map(|()| self.depth.leave())
    }
}

macro_rules! numbers {
    ($($method:ident $ty:ty: $tag:ident,)*) => {$(
        #[inline]
        fn $method(self, number: $ty) -> Written {
            self.tag(Tag::$tag)?;
            Ok(self.to.put(number)?)
        }
    )*};
}

type Name = &'static str;

impl ser::Serializer for &mut Writer<'_, '_> {
    type Ok = ();
    type Error = Refusal;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    numbers! {
        serialize_u8 u8: U8, serialize_u16 u16: U16, serialize_u32 u32: U32,
        serialize_u64 u64: U64, serialize_u128 u128: U128,
        serialize_i8 i8: I8, serialize_i16 i16: I16, serialize_i32 i32: I32,
        serialize_i64 i64: I64, serialize_i128 i128: I128,
        serialize_f32 f32: F32, serialize_f64 f64: F64,
    }

    fn serialize_bool(self, value: bool) -> Written {
        self.tag(if value { Tag::True } else { Tag::False })
    }

    fn serialize_char(self, value: char) -> Written {
        self.tag(Tag::Char)?;
        Ok(self.to.put(u32::from(value))?)
    }

    fn serialize_str(self, text: &str) -> Written {
        let Some(offset) = image::offset_of_literal(text.as_bytes()) else {
            self.tag(Tag::Text)?;
            return Ok(self.to.text(text)?);
        };
        self.tag(Tag::Literal)?;
        self.to.count(offset)?;
        Ok(self.to.count(text.len())?)
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Written {
        self.tag(Tag::Bytes)?;
        Ok(self.to.counted(bytes)?)
    }

    fn serialize_none(self) -> Written {
        self.tag(Tag::None)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        self.tag(Tag::Some).and_then(|()| self.nested(value))
    }

    fn serialize_unit(self) -> Written {
        self.tag(Tag::Unit)
    }

    fn serialize_unit_struct(self, _: Name) -> Written {
        self.tag(Tag::Unit)
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Written {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Written {
        self.nested(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Written {
        value.serialize(self.open_variant(variant)?).and_then(|()| self.close())
    }

    fn serialize_seq(self, _: Option<usize>) -> Written<Self> {
        self.open(Tag::List)
    }

    fn serialize_tuple(self, _: usize) -> Written<Self> {
        self.open(Tag::List)
    }

    fn serialize_tuple_struct(self, _: Name, _: usize) -> Written<Self> {
        self.open(Tag::List)
    }

    fn serialize_tuple_variant(self, _: Name, _: u32, variant: Name, _: usize) -> Written<Self> {
        self.open_variant(variant)?.open(Tag::List)
    }

    fn serialize_map(self, _: Option<usize>) -> Written<Self> {
        self.open(Tag::Map)
    }

    fn serialize_struct(self, _: Name, _: usize) -> Written<Self> {
        self.open(Tag::Map)
    }

    fn serialize_struct_variant(self, _: Name, _: u32, variant: Name, _: usize) -> Written<Self> {
        self.open_variant(variant)?.open(Tag::Map)
    }
}

/// Each is given its methods, with the key that one may take, and how many levels it has opened.
macro_rules! compounds {
    ($($compound:ident: $($method:ident($($key:ident)?))+ $levels:literal;)*) => {$(
        impl ser::$compound for &mut Writer<'_, '_> {
            type Ok = ();
            type Error = Refusal;

            $(#[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($key: Name,)? value: &T) -> Written {
                $($key.serialize(&mut **self)?;)?
                value.serialize(&mut **self)
            })+

            fn end(self) -> Written {
                (0..$levels).try_for_each(|_| self.close())
            }
        }
    )*};
}

compounds! {
    SerializeSeq: serialize_element() 1;
    SerializeTuple: serialize_element() 1;
    SerializeTupleStruct: serialize_field() 1;
    SerializeTupleVariant: serialize_field() 2;
    SerializeMap: serialize_key() serialize_value() 1;
    SerializeStruct: serialize_field(key) 1;
    SerializeStructVariant: serialize_field(key) 2;
}

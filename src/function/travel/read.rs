//! Reads a value that is `Deserialize`, in the format that `tag` describes, from any bytes.

use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeSeed, IntoDeserializer, Visitor};

use super::bytes::malformed;
use super::tag::{Depth, Refusal, TAGS, Tag};
use super::{Decoder, image};

type Read<T> = Result<T, Refusal>;

pub(super) fn value<T: Deserialize<'static>>(from: &mut Decoder<'_>) -> crate::Result<T> {
    T::deserialize(&mut Reader { from, depth: Depth::default() }).map_err(|refusal| refusal.0)
}

struct Reader<'a, 'b> {
    from: &'a mut Decoder<'b>,
    depth: Depth,
}

impl Reader<'_, '_> {
    #[inline]
    fn is_at(&self, tag: Tag) -> bool {
        self.from.rest().first() == Some(&(tag as u8))
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        self.depth.enter()?;
        let value = read(self);
        self.depth.leave();
        value
    }

    /// The contents of a list or a map, and its end.
    fn enclosed<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        let value = self.nested(read)?;
        match self.from.choice(TAGS)? {
            Tag::End => Ok(value),
            _ => Err(malformed("a list is longer than its type").into()),
        }
    }

    fn literal(&mut self) -> crate::Result<&'static str> {
        let bytes = image::literal(self.from.count()?, self.from.count()?);
        str::from_utf8(bytes.ok_or_else(|| malformed("a literal is missing"))?).map_err(malformed)
    }

    #[inline]
    fn next<S: DeserializeSeed<'static>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        if self.is_at(Tag::End) { Ok(None) } else { seed.deserialize(self).map(Some) }
    }
}

impl de::Deserializer<'static> for &mut Reader<'_, '_> {
    type Error = Refusal;

    #[inline]
    fn deserialize_any<V: Visitor<'static>>(self, visitor: V) -> Read<V::Value> {
        let from = &mut *self.from;
        match from.choice(TAGS)? {
            Tag::Unit => visitor.visit_unit(),
            Tag::None => visitor.visit_none(),
            Tag::Some => self.nested(|reader| visitor.visit_some(reader)),
            tag @ (Tag::False | Tag::True) => visitor.visit_bool(tag == Tag::True),
            Tag::U8 => visitor.visit_u8(from.get()?),
            Tag::U16 => visitor.visit_u16(from.get()?),
            Tag::U32 => visitor.visit_u32(from.get()?),
            Tag::U64 => visitor.visit_u64(from.get()?),
            Tag::U128 => visitor.visit_u128(from.get()?),
            Tag::I8 => visitor.visit_i8(from.get()?),
            Tag::I16 => visitor.visit_i16(from.get()?),
            Tag::I32 => visitor.visit_i32(from.get()?),
            Tag::I64 => visitor.visit_i64(from.get()?),
            Tag::I128 => visitor.visit_i128(from.get()?),
            Tag::F32 => visitor.visit_f32(from.get()?),
            Tag::F64 => visitor.visit_f64(from.get()?),
            Tag::Char => visitor.visit_char(from.get::<u32>()?.try_into().map_err(malformed)?),
            Tag::Text => match from.text()? {
                // An empty literal has no place in the executable.
                "" => visitor.visit_borrowed_str(""),
                text => visitor.visit_str(text),
            },
            Tag::Literal => visitor.visit_borrowed_str(self.literal()?),
            Tag::Bytes => visitor.visit_bytes(from.counted()?),
            Tag::List => self.enclosed(|reader| visitor.visit_seq(reader)),
            Tag::Map => self.enclosed(|reader| visitor.visit_map(reader)),
            Tag::End => Err(malformed("a value is missing").into()),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'static>>(
        self,
        _: &str,
        visitor: V,
    ) -> Read<V::Value> {
        self.nested(|reader| visitor.visit_newtype_struct(reader))
    }

    fn deserialize_enum<V: Visitor<'static>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Read<V::Value> {
        match self.from.choice(TAGS)? {
            Tag::Map => self.enclosed(|it| visitor.visit_enum(MapAccessDeserializer::new(it))),
            Tag::Literal => visitor.visit_enum(self.literal()?.into_deserializer()),
            Tag::Text => visitor.visit_enum(self.from.text()?.into_deserializer()),
            _ => Err(malformed("a variant is missing").into()),
        }
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'static>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl de::SeqAccess<'static> for Reader<'_, '_> {
    type Error = Refusal;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'static>>(
        &mut self,
        seed: S,
    ) -> Read<Option<S::Value>> {
        self.next(seed)
    }
}

impl de::MapAccess<'static> for Reader<'_, '_> {
    type Error = Refusal;

    fn next_key_seed<S: DeserializeSeed<'static>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        self.next(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'static>>(&mut self, seed: S) -> Read<S::Value> {
        seed.deserialize(self)
    }
}

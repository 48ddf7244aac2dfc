//! A deserializer that knows the tags. ciborium's own would skip them.

use ciborium::Value;
use serde::{
    Deserializer,
    de::{
        Error as _, IntoDeserializer, Visitor,
        value::{Error, MapAccessDeserializer, MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};

use super::SOME;

/// CBOR's tags for integers of over 64 bits.
const BIG_POSITIVE: u64 = 2;
const BIG_NEGATIVE: u64 = 3;

pub(in crate::idempotency) struct Reader<'a>(pub(in crate::idempotency) &'a Value);

impl<'de> Deserializer<'de> for Reader<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Float(float) => visitor.visit_f64(*float),
            Value::Text(text) => visitor.visit_borrowed_str(text),
            Value::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Value::Integer(integer) => match (u64::try_from(*integer), i64::try_from(*integer)) {
                (Ok(unsigned), _) => visitor.visit_u64(unsigned),
                (_, Ok(signed)) => visitor.visit_i64(signed),
                _ => visitor.visit_i128((*integer).into()),
            },
            Value::Tag(SOME, inner) => visitor.visit_some(Reader(inner)),
            Value::Tag(BIG_POSITIVE, _) => visitor.visit_u128(self.0.deserialized().map_err(Error::custom)?),
            Value::Tag(BIG_NEGATIVE, _) => visitor.visit_i128(self.0.deserialized().map_err(Error::custom)?),
            Value::Array(items) => SeqDeserializer::new(items.iter().map(Reader)).deserialize_any(visitor),
            Value::Map(entries) => map(entries).deserialize_any(visitor),
            _ => Err(Error::custom("a tag that only the type's own code knows")),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Null => visitor.visit_none(),
            Value::Tag(SOME, inner) => visitor.visit_some(Reader(inner)),
            // The field may have become optional since it was stored.
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Text(variant) => visitor.visit_enum(variant.as_str().into_deserializer()),
            Value::Map(entries) => visitor.visit_enum(MapAccessDeserializer::new(map(entries))),
            _ => self.deserialize_any(visitor),
        }
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de> for Reader<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn map(entries: &[(Value, Value)]) -> MapDeserializer<'_, impl Iterator<Item = (Reader<'_>, Reader<'_>)>, Error> {
    MapDeserializer::new(entries.iter().map(|(key, value)| (Reader(key), Reader(value))))
}

//! A serializer that adds the tags, and leaves all else to the one that it wraps.

use ciborium::tag::Required;
use serde::ser::{
    Serialize, SerializeMap, SerializeSeq, SerializeStruct, SerializeStructVariant, SerializeTuple,
    SerializeTupleStruct, SerializeTupleVariant, Serializer,
};

use super::SOME;

/// The value, with a tag on each `Some` in it.
pub(in crate::idempotency) struct Tagged<'a, T: ?Sized>(pub(in crate::idempotency) &'a T);

impl<T: Serialize + ?Sized> Serialize for Tagged<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(Tagging(serializer))
    }
}

/// It wraps a serializer, or one of the compounds that such has begun.
struct Tagging<S>(S);

type Name = &'static str;

macro_rules! forward_leaves {
    ($($method:ident($($argument:ident: $type:ty),*);)*) => {$(
        fn $method(self, $($argument: $type),*) -> Result<S::Ok, S::Error> {
            self.0.$method($($argument),*)
        }
    )*};
}

macro_rules! forward_compounds {
    ($($compound:ident: $method:ident($($argument:ident: $type:ty),*);)*) => {$(
        type $compound = Tagging<S::$compound>;

        fn $method(self, $($argument: $type),*) -> Result<Self::$compound, S::Error> {
            self.0.$method($($argument),*).map(Tagging)
        }
    )*};
}

impl<S: Serializer> Serializer for Tagging<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    forward_leaves! {
        serialize_bool(value: bool); serialize_char(value: char); serialize_str(value: &str); serialize_bytes(value: &[u8]);
        serialize_i8(value: i8); serialize_i16(value: i16); serialize_i32(value: i32); serialize_i64(value: i64);
        serialize_u8(value: u8); serialize_u16(value: u16); serialize_u32(value: u32); serialize_u64(value: u64);
        serialize_i128(value: i128); serialize_u128(value: u128); serialize_f32(value: f32); serialize_f64(value: f64);
        serialize_none(); serialize_unit(); serialize_unit_struct(name: Name);
        serialize_unit_variant(name: Name, index: u32, variant: Name);
    }

    forward_compounds! {
        SerializeSeq: serialize_seq(length: Option<usize>);
        SerializeMap: serialize_map(length: Option<usize>);
        SerializeTuple: serialize_tuple(length: usize);
        SerializeStruct: serialize_struct(name: Name, length: usize);
        SerializeTupleStruct: serialize_tuple_struct(name: Name, length: usize);
        SerializeTupleVariant: serialize_tuple_variant(name: Name, index: u32, variant: Name, length: usize);
        SerializeStructVariant: serialize_struct_variant(name: Name, index: u32, variant: Name, length: usize);
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        Required::<_, SOME>(Tagged(value)).serialize(self.0)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Name, value: &T) -> Result<S::Ok, S::Error> {
        self.0.serialize_newtype_struct(name, &Tagged(value))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        self.0.serialize_newtype_variant(name, index, variant, &Tagged(value))
    }

    fn is_human_readable(&self) -> bool {
        self.0.is_human_readable()
    }
}

macro_rules! forward_members {
    ($($compound:ident: $($method:ident($($name:ident)?))+;)*) => {$(
        impl<S: $compound> $compound for Tagging<S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($name: Name,)? value: &T) -> Result<(), S::Error> {
                self.0.$method($($name,)? &Tagged(value))
            })+

            fn end(self) -> Result<S::Ok, S::Error> {
                self.0.end()
            }
        }
    )*};
}

forward_members! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeStruct: serialize_field(name);
    SerializeStructVariant: serialize_field(name);
    SerializeMap: serialize_key() serialize_value();
}

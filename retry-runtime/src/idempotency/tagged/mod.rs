//! CBOR in which each `Some` has a tag. Without that, `Some(None)` and `Some(Value::Null)` are written as `None` is.

mod read;
mod write;

use ciborium::Value;

pub(super) use self::{read::Reader, write::Tagged};

/// It spells "Some", and is far from any tag that has been registered.
const SOME: u64 = 0x536f_6d65;

/// Whether a value that was written through [`Tagged`] needs its tags.
pub(super) fn has_some_null(value: &Value) -> bool {
    match value {
        Value::Tag(tag, inner) => (*tag == SOME && inner.is_null()) || has_some_null(inner),
        Value::Array(items) => items.iter().any(has_some_null),
        Value::Map(entries) => entries.iter().any(|(key, value)| has_some_null(key) || has_some_null(value)),
        _ => false,
    }
}

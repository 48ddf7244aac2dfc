//! What a request asks for, as a hash.

use ciborium::Value;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{
    record::Fingerprint,
    tagged::{Tagged, has_some_null},
};
use crate::error::{StoreError, StoreErrorKind};

/// SHA-256 of the value's CBOR, which is normalized so that every process gets the same.
pub(crate) fn of<T: Serialize + ?Sized>(value: &T) -> Result<Fingerprint, StoreError> {
    // Only a value that needs its tags is hashed with them, so that all others match the records that are stored.
    let tagged = Value::serialized(&Tagged(value)).ok().filter(has_some_null);
    let mut value = tagged.map_or_else(|| Value::serialized(value), Ok).map_err(|error| {
        StoreError::of(StoreErrorKind::InvalidKey, format_args!("the fingerprint cannot be serialized: {error}"))
    })?;
    normalize(&mut value);
    Ok(Sha256::digest(bytes_of(&value)).into())
}

fn normalize(value: &mut Value) {
    match value {
        // -0.0 equals 0.0.
        Value::Float(float) => *float += 0.0,
        Value::Tag(_, inner) => normalize(inner),
        Value::Array(items) => items.iter_mut().for_each(normalize),
        // A `HashMap` has another order in each process.
        Value::Map(entries) => {
            for (key, value) in entries.iter_mut() {
                normalize(key);
                normalize(value);
            }
            entries.sort_by_cached_key(|(key, _)| bytes_of(key));
        }
        _ => {}
    }
}

fn bytes_of(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).expect("a `Value` can always be written to memory");
    bytes
}

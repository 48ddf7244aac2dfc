//! Results and fingerprints as CBOR, which keeps floats, wide integers and maps with any keys.

use std::io;

use ciborium::Value;
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use super::record::Fingerprint;
use crate::error::StoreError;

const MAX_RESULT_BYTES: usize = 1 << 20;

#[diagnostic::on_unimplemented(
    message = "`idempotent` stores the result, so `{Self}` must implement `Serialize` and `Deserialize`",
    note = "add `#[derive(serde::Serialize, serde::Deserialize)]` to it; it cannot borrow"
)]
pub trait Storable: Serialize + DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> Storable for T {}

/// Carries `T`'s serde bounds to code that is generic over every `T`.
pub struct Codec<T> {
    pub(crate) encode: fn(&T) -> Result<Vec<u8>, StoreError>,
    pub(crate) decode: fn(&[u8]) -> Result<T, StoreError>,
}

impl<T> Clone for Codec<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Codec<T> {}

impl<T> Codec<T> {
    pub fn of() -> Self
    where
        T: Storable,
    {
        Self { encode, decode }
    }
}

pub(super) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, StoreError> {
    let mut bytes = BoundedBuffer(Vec::new());
    match ciborium::into_writer(value, &mut bytes) {
        Ok(()) => Ok(bytes.0),
        Err(ciborium::ser::Error::Io(_)) => {
            Err(StoreError::new(format_args!("the result is over {MAX_RESULT_BYTES} bytes")))
        }
        Err(ciborium::ser::Error::Value(cause)) => {
            Err(StoreError::new(format_args!("the result cannot be serialized: {cause}")))
        }
    }
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, StoreError> {
    // The buffer must have room for the longest string in the result.
    let mut scratch = vec![0; bytes.len()];
    // Serde's own message can quote the stored data, which must stay out of logs.
    ciborium::de::from_reader_with_buffer(bytes, &mut scratch).map_err(|error| match error {
        ciborium::de::Error::RecursionLimitExceeded => {
            StoreError::new("the stored result is nested more than 256 deep")
        }
        _ => StoreError::new(format_args!("the stored result cannot be read as `{}`", std::any::type_name::<T>())),
    })
}

/// A buffer that refuses to grow past [`MAX_RESULT_BYTES`].
struct BoundedBuffer(Vec<u8>);

impl io::Write for BoundedBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_RESULT_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// SHA-256 of the value's CBOR, which is normalized so that every process gets the same.
pub(super) fn fingerprint<T: Serialize + ?Sized>(value: &T) -> Result<Fingerprint, StoreError> {
    let mut value = Value::serialized(value)
        .map_err(|error| StoreError::new(format_args!("the fingerprint cannot be serialized: {error}")))?;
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

//! Results as bytes.
//!
//! CBOR keeps floats, wide integers and maps with any keys. But some types come back only from JSON, such as an
//! `IpAddr` under `#[serde(flatten)]`, so each result is read back before it is saved.

use std::{
    any::type_name,
    fmt, io,
    panic::{AssertUnwindSafe, catch_unwind},
};

use ciborium::Value;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    record::{Encoding, StoredResult},
    tagged::{Reader, Tagged, has_some_null},
};
use crate::error::{StoreError, StoreErrorKind};

pub(super) const MAX_RESULT_BYTES: usize = 1 << 20;
/// A result of up to this size is written without growing its buffer, and read with one on the stack.
const SMALL_RESULT_BYTES: usize = 128;

/// How CBOR writes `None` and `()`.
const NULL: u8 = 0xf6;

/// Carries `T`'s serde bounds to code that is generic over every `T`.
pub struct Codec<T> {
    pub(crate) encode: fn(&T) -> Result<Encoded, StoreError>,
    pub(crate) decode: fn(StoredResult<&[u8]>) -> Result<T, StoreError>,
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
        T: Serialize + DeserializeOwned,
    {
        Self { encode, decode }
    }
}

/// A result that is ready to be saved.
pub(crate) struct Encoded {
    pub(super) result: StoredResult<Vec<u8>>,
    /// The error that each replay of it will end with, if it cannot be read back.
    pub(super) replay_error: Option<StoreError>,
}

impl Encoded {
    pub(super) fn into_replayable(self) -> Result<StoredResult<Vec<u8>>, StoreError> {
        self.replay_error.map_or(Ok(self.result), Err)
    }
}

/// Encodes `value` as CBOR, unless only tags or JSON bring it back as it is.
pub(super) fn encode<T: Serialize + DeserializeOwned>(value: &T) -> Result<Encoded, StoreError> {
    // The body has had its effect by now, so a panic in the type's serde code must not lose the record of that.
    catch_unwind(AssertUnwindSafe(|| choose_encoding(value)))
        .unwrap_or_else(|_| Err(invalid("the result cannot be stored: its `Serialize` or `Deserialize` panicked")))
}

fn choose_encoding<T: Serialize + DeserializeOwned>(value: &T) -> Result<Encoded, StoreError> {
    let mut cbor = encode_as_cbor(value)?;
    let needs_tags =
        cbor.bytes.contains(&NULL) && Value::serialized(&Tagged(value)).is_ok_and(|tree| has_some_null(&tree));
    if needs_tags {
        cbor = StoredResult { encoding: Encoding::TaggedCbor, ..encode_as_cbor(&Tagged(value))? };
    }
    let replayed = decode::<T>(cbor.as_slice());
    // CBOR can also give another value without an error, such as `None` for a flattened `Option`.
    if replayed.as_ref().is_ok_and(|replayed| is_whole(replayed, value)) {
        return Ok(Encoded { result: cbor, replay_error: None });
    }
    match (encode_as_json(value), replayed) {
        (Some(result), _) => Ok(Encoded { result, replay_error: None }),
        (None, Err(error)) => Ok(Encoded { result: cbor, replay_error: Some(error) }),
        (None, Ok(_)) => Err(invalid("the result cannot be stored: it would be read back as another value")),
    }
}

/// Encodes a value that may have no type to be read back with. [`decode`] then chooses as [`encode`] would have.
pub(super) fn encode_unchecked<T: Serialize>(value: &T) -> Result<StoredResult<Vec<u8>>, StoreError> {
    let cbor = encode_as_cbor(&Tagged(value))?.bytes;
    let mut json = BoundedBuffer(Vec::new());
    if serde_json::to_writer(&mut json, value).is_err() {
        json.0.clear();
    }
    let length = u32::try_from(cbor.len()).unwrap_or(u32::MAX).to_be_bytes();
    Ok(StoredResult { encoding: Encoding::TaggedCborAndJson, bytes: [&length, &*cbor, &*json.0].concat() })
}

/// The CBOR and the JSON that [`encode_unchecked`] has joined.
fn split_encodings(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_be_bytes(*length).try_into().ok()?)
}

/// Whether a key has been `settled` with the result that its body has given.
pub(super) fn is_same(settled: StoredResult<&[u8]>, own: StoredResult<&[u8]>) -> bool {
    let plain = |tagged| {
        let tree: Value = decode_tagged(tagged).ok()?;
        encode_as_cbor(&tree).ok().map(|result| result.bytes)
    };
    split_encodings(settled.bytes)
        .is_some_and(|(cbor, json)| own.bytes == cbor || own.bytes == json || plain(cbor).as_deref() == Some(own.bytes))
}

fn encode_as_cbor<T: Serialize + ?Sized>(value: &T) -> Result<StoredResult<Vec<u8>>, StoreError> {
    let mut bytes = BoundedBuffer(Vec::with_capacity(SMALL_RESULT_BYTES));
    match ciborium::into_writer(value, &mut bytes) {
        Ok(()) => Ok(StoredResult { encoding: Encoding::Cbor, bytes: bytes.0 }),
        Err(ciborium::ser::Error::Io(_)) => Err(invalid(format_args!("the result is over {MAX_RESULT_BYTES} bytes"))),
        Err(ciborium::ser::Error::Value(cause)) => {
            Err(invalid(format_args!("the result cannot be serialized: {cause}")))
        }
    }
}

/// The value as JSON, if it comes back from that as it is.
fn encode_as_json<T: Serialize + DeserializeOwned>(value: &T) -> Option<StoredResult<Vec<u8>>> {
    json_of(value).map(|bytes| StoredResult { encoding: Encoding::Json, bytes })
}

pub(crate) fn json_of<T: Serialize + DeserializeOwned>(value: &T) -> Option<Vec<u8>> {
    let mut bytes = BoundedBuffer(Vec::new());
    serde_json::to_writer(&mut bytes, value).ok()?;
    let replayed: T = serde_json::from_slice(&bytes.0).ok()?;
    is_whole(&replayed, value).then_some(bytes.0)
}

/// JSON writes NaN as it writes `None`, which only CBOR can tell apart.
fn is_whole<T: Serialize>(replayed: &T, value: &T) -> bool {
    have_same_bytes(replayed, value, write_json) && have_same_bytes(replayed, value, write_cbor)
}

fn decode<T: Serialize + DeserializeOwned>(result: StoredResult<&[u8]>) -> Result<T, StoreError> {
    match result.encoding {
        Encoding::Cbor => decode_cbor::<T, T>(result.bytes),
        Encoding::Json => serde_json::from_slice(result.bytes).map_err(|_| unreadable::<T>()),
        Encoding::TaggedCbor => decode_tagged(result.bytes),
        Encoding::TaggedCborAndJson => {
            let (cbor, json) = split_encodings(result.bytes).ok_or_else(unreadable::<T>)?;
            let from_cbor = decode_tagged::<T>(cbor);
            let is_whole = |value: &T| {
                encode_as_cbor(&Tagged(value)).is_ok_and(|again| have_same_bytes(&&*again.bytes, &cbor, write_raw))
            };
            if from_cbor.as_ref().is_ok_and(is_whole) {
                return from_cbor;
            }
            serde_json::from_slice(json).ok().filter(is_whole).map_or(from_cbor, Ok)
        }
    }
}

fn decode_tagged<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, StoreError> {
    T::deserialize(Reader(&decode_cbor::<T, Value>(bytes)?)).map_err(|_| unreadable::<T>())
}

/// Serde's own messages can quote the stored data, which must stay out of logs.
fn unreadable<T>() -> StoreError {
    invalid(format_args!("the stored result cannot be read as `{}`", type_name::<T>()))
}

/// Reads a result of type `T` as a `Read`.
fn decode_cbor<T, Read: DeserializeOwned>(bytes: &[u8]) -> Result<Read, StoreError> {
    // The buffer must have room for the longest string in the result.
    let scratch: &mut [u8] =
        if bytes.len() <= SMALL_RESULT_BYTES { &mut [0; SMALL_RESULT_BYTES] } else { &mut vec![0; bytes.len()] };
    ciborium::de::from_reader_with_buffer(bytes, scratch).map_err(|error| match error {
        ciborium::de::Error::RecursionLimitExceeded => invalid("the stored result is nested more than 256 deep"),
        _ => unreadable::<T>(),
    })
}

fn invalid(message: impl fmt::Display) -> StoreError {
    StoreError::of(StoreErrorKind::InvalidRecord, message)
}

/// Whether each byte occurs as often in the encoding of one value as in that of the other, or neither has an encoding.
///
/// It compares a value with its replay, which need not be `PartialEq`, and whose hash maps and sets have another order.
fn have_same_bytes<T>(one: &T, other: &T, write: impl Fn(&T, &mut Tally) -> bool) -> bool {
    let mut tally = Tally { counts: [0; 256], step: 1 };
    let has_encoding = write(one, &mut tally);
    tally.step = -1;
    has_encoding == write(other, &mut tally) && (!has_encoding || tally.counts == [0; 256])
}

fn write_json<T: Serialize>(value: &T, tally: &mut Tally) -> bool {
    serde_json::to_writer(tally, value).is_ok()
}

fn write_cbor<T: Serialize>(value: &T, tally: &mut Tally) -> bool {
    ciborium::into_writer(&Tagged(value), tally).is_ok()
}

fn write_raw(bytes: &&[u8], tally: &mut Tally) -> bool {
    io::Write::write_all(tally, bytes).is_ok()
}

/// It counts each byte of one encoding up, and each byte of another down.
struct Tally {
    counts: [i32; 256],
    step: i32,
}

impl io::Write for Tally {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for &byte in bytes {
            let count = &mut self.counts[usize::from(byte)];
            *count = count.wrapping_add(self.step);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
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

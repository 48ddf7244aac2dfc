//! The bytes that a store holds for a key. Every later release must read formats 1 and 2.
//!
//! Format 2 has the same layout, and is only for a result in JSON. All else is written in format 1.
//!
//! | Bytes | Content |
//! |---|---|
//! | 1 | the format's mark |
//! | 1 | the state |
//! | 16 | the owner's token |
//! | 1 | 1 if there is a fingerprint, else 0 |
//! | 32 | the fingerprint, or zeros |
//! | the rest | the state's payload |

use std::time::Duration;

use crate::error::{StoreError, StoreErrorKind};

const FORMAT_1: u8 = 1;
const FORMAT_2: u8 = b'J';

const HEAD_BYTES: usize = 3 + size_of::<Token>() + size_of::<Fingerprint>();

pub(super) type Token = [u8; 16];
pub(super) type Fingerprint = [u8; 32];

/// The call that wrote a record, and what it asked for.
#[derive(Clone, Copy)]
pub(super) struct Owner {
    pub(super) token: Token,
    pub(super) fingerprint: Option<Fingerprint>,
}

#[derive(Clone, Copy)]
pub(super) enum State<'a> {
    Running,
    Done(StoredResult<&'a [u8]>),
    /// The body succeeded, but its result could not be kept.
    Unstorable {
        cause: &'a str,
    },
    /// `ttl` is how long to keep the result, if the key is settled with one.
    InDoubt {
        ttl: Duration,
    },
}

/// A body's result as a record holds it.
#[derive(Clone, Copy)]
pub struct StoredResult<Bytes> {
    pub(super) encoding: Encoding,
    pub(super) bytes: Bytes,
}

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Cbor,
    Json,
}

impl StoredResult<Vec<u8>> {
    pub(super) fn as_slice(&self) -> StoredResult<&[u8]> {
        StoredResult { encoding: self.encoding, bytes: &self.bytes }
    }
}

impl Owner {
    pub(super) fn record(&self, state: State<'_>) -> Vec<u8> {
        let millis;
        let (tag, payload): (u8, &[u8]) = match state {
            State::Running => (b'R', &[]),
            State::Done(result) => (b'D', result.bytes),
            State::Unstorable { cause } => (b'U', cause.as_bytes()),
            State::InDoubt { ttl } => {
                millis = u64::try_from(ttl.as_millis()).unwrap_or(u64::MAX).to_be_bytes();
                (b'Q', &millis)
            }
        };
        let is_json = matches!(state, State::Done(StoredResult { encoding: Encoding::Json, .. }));
        let mut record = Vec::with_capacity(HEAD_BYTES + payload.len());
        record.extend([if is_json { FORMAT_2 } else { FORMAT_1 }, tag]);
        record.extend(self.token);
        record.push(self.fingerprint.is_some().into());
        record.extend(self.fingerprint.unwrap_or_default());
        record.extend(payload);
        record
    }
}

pub(super) fn read(record: &[u8]) -> Result<(Owner, State<'_>), StoreError> {
    let fields = match record {
        [FORMAT_1, rest @ ..] => read_fields(rest, Encoding::Cbor),
        [FORMAT_2, rest @ ..] => read_fields(rest, Encoding::Json),
        [version, ..] => {
            let message = format!("the key's record has the unknown version {version}");
            return Err(StoreError::of(StoreErrorKind::InvalidRecord, message));
        }
        [] => None,
    };
    fields.ok_or_else(|| StoreError::of(StoreErrorKind::InvalidRecord, "the key's record is unreadable"))
}

fn read_fields(record: &[u8], encoding: Encoding) -> Option<(Owner, State<'_>)> {
    let (&tag, rest) = record.split_first()?;
    let (&token, rest) = rest.split_first_chunk()?;
    let (&has_fingerprint, rest) = rest.split_first()?;
    let (&fingerprint, payload) = rest.split_first_chunk()?;
    let state = match tag {
        b'R' if payload.is_empty() => State::Running,
        b'D' => State::Done(StoredResult { encoding, bytes: payload }),
        b'U' => State::Unstorable { cause: std::str::from_utf8(payload).ok()? },
        b'Q' => State::InDoubt { ttl: Duration::from_millis(u64::from_be_bytes(payload.try_into().ok()?)) },
        _ => return None,
    };
    let fingerprint = (has_fingerprint == 1).then_some(fingerprint);
    (has_fingerprint <= 1).then_some((Owner { token, fingerprint }, state))
}

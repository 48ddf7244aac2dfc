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

const RUNNING: u8 = b'R';
const DONE: u8 = b'D';
const UNSTORABLE: u8 = b'U';
const IN_DOUBT: u8 = b'Q';

/// All that comes before the payload.
pub(super) type Head = [u8; 3 + size_of::<Token>() + size_of::<Fingerprint>()];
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

impl Encoding {
    fn format(self) -> u8 {
        match self {
            Self::Cbor => FORMAT_1,
            Self::Json => FORMAT_2,
        }
    }
}

impl StoredResult<Vec<u8>> {
    pub(crate) fn as_slice(&self) -> StoredResult<&[u8]> {
        StoredResult { encoding: self.encoding, bytes: &self.bytes }
    }
}

impl Owner {
    pub(super) fn record(&self, state: State<'_>) -> Vec<u8> {
        let millis;
        let (tag, payload): (u8, &[u8]) = match state {
            State::Running => (RUNNING, &[]),
            State::Done(result) => (DONE, result.bytes),
            State::Unstorable { cause } => (UNSTORABLE, cause.as_bytes()),
            State::InDoubt { ttl } => {
                millis = u64::try_from(ttl.as_millis()).unwrap_or(u64::MAX).to_be_bytes();
                (IN_DOUBT, &millis)
            }
        };
        let format = if let State::Done(result) = state { result.encoding.format() } else { FORMAT_1 };
        [&self.head(format, tag), payload].concat()
    }

    /// The record of [`State::Done`], in the result's own buffer.
    pub(super) fn record_around(&self, StoredResult { encoding, mut bytes }: StoredResult<Vec<u8>>) -> Vec<u8> {
        let head = self.head(encoding.format(), DONE);
        bytes.extend_from_slice(&head);
        bytes.rotate_right(head.len());
        bytes
    }

    /// The record of [`State::Running`], which has no payload.
    pub(super) fn claim(&self) -> Head {
        self.head(FORMAT_1, RUNNING)
    }

    fn head(&self, format: u8, tag: u8) -> Head {
        let mut head = [0; size_of::<Head>()];
        (head[0], head[1], head[18]) = (format, tag, self.fingerprint.is_some().into());
        head[2..18].copy_from_slice(&self.token);
        head[19..].copy_from_slice(&self.fingerprint.unwrap_or_default());
        head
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
        RUNNING if payload.is_empty() => State::Running,
        DONE => State::Done(StoredResult { encoding, bytes: payload }),
        UNSTORABLE => State::Unstorable { cause: std::str::from_utf8(payload).ok()? },
        IN_DOUBT => State::InDoubt { ttl: Duration::from_millis(u64::from_be_bytes(payload.try_into().ok()?)) },
        _ => return None,
    };
    let fingerprint = (has_fingerprint == 1).then_some(fingerprint);
    (has_fingerprint <= 1).then_some((Owner { token, fingerprint }, state))
}

//! The bytes that a store holds for a key. Every later release must read version 1.
//!
//! | Bytes | Content |
//! |---|---|
//! | 1 | the version |
//! | 1 | the state |
//! | 16 | the owner's token |
//! | 1 | 1 if there is a fingerprint, else 0 |
//! | 32 | the fingerprint, or zeros |
//! | the rest | the state's payload |

use std::time::Duration;

use crate::error::StoreError;

const VERSION: u8 = 1;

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
    Done {
        result: &'a [u8],
    },
    /// The body succeeded, but its result could not be kept.
    Unstorable {
        cause: &'a str,
    },
    /// `ttl` is how long to keep the result, if the key is settled with one.
    InDoubt {
        ttl: Duration,
    },
}

impl Owner {
    pub(super) fn record(&self, state: State<'_>) -> Vec<u8> {
        let millis;
        let (tag, payload): (u8, &[u8]) = match state {
            State::Running => (b'R', &[]),
            State::Done { result } => (b'D', result),
            State::Unstorable { cause } => (b'U', cause.as_bytes()),
            State::InDoubt { ttl } => {
                millis = u64::try_from(ttl.as_millis()).unwrap_or(u64::MAX).to_be_bytes();
                (b'Q', &millis)
            }
        };
        [
            &[VERSION, tag][..],
            &self.token,
            &[self.fingerprint.is_some().into()],
            &self.fingerprint.unwrap_or_default(),
            payload,
        ]
        .concat()
    }
}

pub(super) fn read(record: &[u8]) -> Result<(Owner, State<'_>), StoreError> {
    match record {
        [VERSION, rest @ ..] => read_version_1(rest).ok_or_else(|| StoreError::new("the key's record is unreadable")),
        [version, ..] => Err(StoreError::new(format_args!("the key's record has the unknown version {version}"))),
        [] => Err(StoreError::new("the key's record is unreadable")),
    }
}

fn read_version_1(record: &[u8]) -> Option<(Owner, State<'_>)> {
    let (&tag, rest) = record.split_first()?;
    let (&token, rest) = rest.split_first_chunk()?;
    let (&has_fingerprint, rest) = rest.split_first()?;
    let (&fingerprint, payload) = rest.split_first_chunk()?;
    let state = match tag {
        b'R' if payload.is_empty() => State::Running,
        b'D' => State::Done { result: payload },
        b'U' => State::Unstorable { cause: str::from_utf8(payload).ok()? },
        b'Q' => State::InDoubt { ttl: Duration::from_millis(u64::from_be_bytes(payload.try_into().ok()?)) },
        _ => return None,
    };
    Some((Owner { token, fingerprint: bool::try_from(has_fingerprint).ok()?.then_some(fingerprint) }, state))
}

//! The bytes that a store holds for a key. Every later release must read formats 1, 2 and 3.
//!
//! Each state is written in the earliest format that has it, and a release
//! that does not know a record's format refuses the key. The `records_v*.tsv` in `tests/idempotency` have sample bytes.
//!
//! A record is stored under `{bytes in name}:{name}:{key}`; on Redis that is one string key after the prefix
//! `retry:`, which expires by the server's clock. The parts of a tuple key are joined by `:`, and a `:` or `\`
//! inside a part gets a `\` before it.
//!
//! | Bytes | Content |
//! |---|---|
//! | 1 | the format: the byte 1, `J` for format 2, or the byte 3 |
//! | 1 | the state |
//! | 16 | the owner's token, from the operating system's randomness |
//! | 1 | 1 if there is a fingerprint, else 0 |
//! | 32 | SHA-256 of the fingerprint's CBOR, with map entries sorted by their keys' bytes and −0.0 as 0.0; or zeros |
//! | the rest | the payload |
//!
//! | Format | State | Meaning | Payload |
//! |---|---|---|---|
//! | 1 | `R` | a claim that expires with its lease | none |
//! | 1 | `D` | a result | CBOR |
//! | 1 | `U` | a result that could not be kept | the cause, as UTF-8 |
//! | 1 | `Q` | a doubt of unknown age, which is only read | `ttl` |
//! | 2 | `D` | a result | JSON |
//! | 3 | `R` | a claim that outlasts its lease, and is then a doubt | `ttl`; the lease's end |
//! | 3 | `D` | a result that has a `Some` of a null | tagged CBOR |
//! | 3 | `Q`, or `T` if settling it as failed deletes it | a doubt | `ttl`; since when |
//! | 3 | `S` | settled as done | `ttl`; 4 bytes of length; that much tagged CBOR; then JSON, or nothing |
//! | 3 | `F` | settled as failed, so the key is free | `ttl` |
//!
//! A time is 8 bytes of milliseconds, big-endian, and a moment counts from 1970. The store is told to keep format 3's `R`, `Q` and `T` for
//! 100 years. In *tagged CBOR*, each `Some` has the tag `0x536f6d65`. A fingerprint is hashed with those tags only if it has a `Some` of a
//! null. A record with no fingerprint matches any.

use std::time::Duration;

use crate::{
    error::{StoreError, StoreErrorKind},
    platform,
    time::Clock,
};

const FORMAT_1: u8 = 1;
const FORMAT_2: u8 = b'J';
const FORMAT_3: u8 = 3;

const RUNNING: u8 = b'R';
const DONE: u8 = b'D';
const UNSTORABLE: u8 = b'U';
const IN_DOUBT: u8 = b'Q';
const IN_DOUBT_UNTIL_DELETED: u8 = b'T';
const SETTLED_AS_DONE: u8 = b'S';
const SETTLED_AS_FAILED: u8 = b'F';

const HEAD_BYTES: usize = 3 + size_of::<Token>() + size_of::<Fingerprint>();
/// No record that can be a doubt is longer.
pub(super) const DOUBT_BYTES: usize = HEAD_BYTES + 2 * size_of::<u64>();

pub(super) type Token = [u8; 16];
pub(super) type Fingerprint = [u8; 32];

/// The call that wrote a record, and what it asked for.
#[derive(Clone, Copy)]
pub(super) struct Owner {
    pub(super) token: Token,
    pub(super) fingerprint: Option<Fingerprint>,
}

/// Each `ttl` is how long to keep the settlement, if the key gets one.
#[derive(Clone, Copy)]
pub(super) enum State<'a> {
    /// The store forgets it when its lease ends.
    Running,
    /// The store keeps it, so its holder writes down when the lease ends.
    RunningUntil {
        ttl: Duration,
        lease_ends: Duration,
    },
    Done(StoredResult<&'a [u8]>),
    /// The body succeeded, but its result could not be kept.
    Unstorable {
        cause: &'a str,
    },
    InDoubt {
        ttl: Duration,
        since: Duration,
        is_freed_by_deleting: bool,
    },
    SettledAsDone {
        ttl: Duration,
        result: StoredResult<&'a [u8]>,
    },
    SettledAsFailed {
        ttl: Duration,
    },
}

impl State<'_> {
    /// For how long the key has been in doubt, if it is.
    pub(super) fn age_of_doubt(self, clock: &Clock) -> Option<Duration> {
        match self {
            // Leases run in real time, whatever the caller's clock.
            Self::RunningUntil { lease_ends, .. } => platform::since_unix_epoch().checked_sub(lease_ends),
            Self::InDoubt { since, .. } => Some(moment_on(clock).saturating_sub(since)),
            _ => None,
        }
    }
}

/// The time since 1970, which in a test moves as the virtual or paused `clock` does.
pub(super) fn moment_on(clock: &Clock) -> Duration {
    platform::since_unix_epoch().saturating_add(clock.now()).saturating_sub(platform::now())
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
    TaggedCbor,
    /// Whoever settles a key may have no type to read the result back with, and so cannot choose.
    TaggedCborAndJson,
}

impl StoredResult<Vec<u8>> {
    pub(crate) fn as_slice(&self) -> StoredResult<&[u8]> {
        StoredResult { encoding: self.encoding, bytes: &self.bytes }
    }
}

impl Owner {
    pub(super) fn record(&self, state: State<'_>) -> Vec<u8> {
        let (format, tag, times, rest): (_, _, &[Duration], &[u8]) = match state {
            State::Running => (FORMAT_1, RUNNING, &[], &[]),
            State::RunningUntil { ttl, lease_ends } => (FORMAT_3, RUNNING, &[ttl, lease_ends], &[]),
            State::Done(StoredResult { encoding: Encoding::Cbor, bytes }) => (FORMAT_1, DONE, &[], bytes),
            State::Done(StoredResult { encoding: Encoding::Json, bytes }) => (FORMAT_2, DONE, &[], bytes),
            State::Done(result) => (FORMAT_3, DONE, &[], result.bytes),
            State::Unstorable { cause } => (FORMAT_1, UNSTORABLE, &[], cause.as_bytes()),
            State::InDoubt { ttl, since, is_freed_by_deleting } => {
                (FORMAT_3, if is_freed_by_deleting { IN_DOUBT_UNTIL_DELETED } else { IN_DOUBT }, &[ttl, since], &[])
            }
            State::SettledAsDone { ttl, result } => (FORMAT_3, SETTLED_AS_DONE, &[ttl], result.bytes),
            State::SettledAsFailed { ttl } => (FORMAT_3, SETTLED_AS_FAILED, &[ttl], &[]),
        };
        let mut record = Vec::with_capacity(DOUBT_BYTES + rest.len());
        record.extend([format, tag]);
        record.extend(self.token);
        record.push(self.fingerprint.is_some().into());
        record.extend(self.fingerprint.unwrap_or_default());
        record.extend(times.iter().flat_map(|time| u64::try_from(time.as_millis()).unwrap_or(u64::MAX).to_be_bytes()));
        record.extend_from_slice(rest);
        record
    }
}

/// Whether the record is a doubt, or can become one with no further write.
pub(super) fn may_be_doubt(record: &[u8]) -> bool {
    matches!(record, [FORMAT_1, IN_DOUBT, ..] | [FORMAT_3, RUNNING | IN_DOUBT | IN_DOUBT_UNTIL_DELETED, ..])
}

pub(super) fn read(record: &[u8]) -> Result<(Owner, State<'_>), StoreError> {
    if let Some(version) = record.first().filter(|mark| ![FORMAT_1, FORMAT_2, FORMAT_3].contains(mark)) {
        let message = format!("the key's record has the unknown version {version}");
        return Err(StoreError::of(StoreErrorKind::InvalidRecord, message));
    }
    read_fields(record).ok_or_else(|| StoreError::of(StoreErrorKind::InvalidRecord, "the key's record is unreadable"))
}

fn read_fields(record: &[u8]) -> Option<(Owner, State<'_>)> {
    let (&[format, tag], rest) = record.split_first_chunk()?;
    let (&token, rest) = rest.split_first_chunk()?;
    let (&has_fingerprint, rest) = rest.split_first()?;
    let (&fingerprint, payload) = rest.split_first_chunk()?;
    let state =
        if format == FORMAT_3 { read_format_3(tag, payload) } else { read_earlier_format(format, tag, payload) }?;
    let fingerprint = (has_fingerprint == 1).then_some(fingerprint);
    (has_fingerprint <= 1).then_some((Owner { token, fingerprint }, state))
}

fn read_earlier_format(format: u8, tag: u8, payload: &[u8]) -> Option<State<'_>> {
    let encoding = if format == FORMAT_1 { Encoding::Cbor } else { Encoding::Json };
    Some(match tag {
        RUNNING if payload.is_empty() => State::Running,
        DONE => State::Done(StoredResult { encoding, bytes: payload }),
        UNSTORABLE => State::Unstorable { cause: std::str::from_utf8(payload).ok()? },
        IN_DOUBT => State::InDoubt { ttl: time(payload)?, since: Duration::ZERO, is_freed_by_deleting: false },
        _ => return None,
    })
}

fn read_format_3(tag: u8, payload: &[u8]) -> Option<State<'_>> {
    if tag == DONE {
        return Some(State::Done(StoredResult { encoding: Encoding::TaggedCbor, bytes: payload }));
    }
    let (ttl, rest) = payload.split_at_checked(size_of::<u64>())?;
    let ttl = time(ttl)?;
    Some(match tag {
        RUNNING => State::RunningUntil { ttl, lease_ends: time(rest)? },
        IN_DOUBT | IN_DOUBT_UNTIL_DELETED => {
            State::InDoubt { ttl, since: time(rest)?, is_freed_by_deleting: tag != IN_DOUBT }
        }
        SETTLED_AS_DONE => {
            State::SettledAsDone { ttl, result: StoredResult { encoding: Encoding::TaggedCborAndJson, bytes: rest } }
        }
        SETTLED_AS_FAILED if rest.is_empty() => State::SettledAsFailed { ttl },
        _ => return None,
    })
}

fn time(bytes: &[u8]) -> Option<Duration> {
    Some(Duration::from_millis(u64::from_be_bytes(bytes.try_into().ok()?)))
}

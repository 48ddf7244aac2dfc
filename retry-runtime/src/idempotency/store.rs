//! The trait for stores.

use std::{
    fmt,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use serde::Serialize;

use super::{
    codec,
    key::{self, IdempotencyKey},
    liveness::Liveness,
    record::{self, State},
};
use crate::{error::StoreError, time::Clock};

/// Where idempotency records live: bytes under a key, with one atomic operation.
///
/// The runtime builds claiming, renewing, completing and releasing on [`swap`](Self::swap), and owns
/// the record format. The attribute clones its `store` for each call, so make yours a cheap handle or
/// put it in an `Arc`.
///
/// ```
/// use retry_runtime::{StoreError, idempotency::{IdempotencyStore, Swap, Swapped}};
/// use std::{collections::HashMap, sync::Mutex, time::Instant};
///
/// struct Table(Mutex<HashMap<String, (Vec<u8>, Instant)>>);
///
/// impl IdempotencyStore for Table {
///     fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
///         let mut rows = self.0.lock().map_err(StoreError::new)?;
///         let live = rows.get(swap.key()).filter(|(_, expires)| Instant::now() < *expires);
///         let current = live.map(|(record, _)| record.as_slice());
///         if !swap.accepts(current) {
///             return Ok(Swapped::Refused(current.map(<[u8]>::to_vec)));
///         }
///         match swap.replacement() {
///             Some(record) => rows.insert(swap.key().to_owned(), (record.to_vec(), Instant::now() + swap.ttl())),
///             None => rows.remove(swap.key()),
///         };
///         Ok(Swapped::Done)
///     }
/// }
/// ```
pub trait IdempotencyStore: Send + Sync + 'static {
    /// In one atomic step: if the swap [accepts](Swap::accepts) the key's current record, replaces
    /// it. An expired record counts as absent.
    ///
    /// This may block, since async callers run it on a pool of threads, but it must have a deadline.
    ///
    /// # Errors
    ///
    /// If the store is down or full. The runtime then tries the same swap twice more.
    fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError>;

    /// Whether this is a [`MemoryStore`](super::MemoryStore), which neither blocks nor needs renewals.
    #[doc(hidden)]
    fn is_in_process(&self) -> bool {
        false
    }

    /// Settles a key that is in doubt: the effect did happen, and later calls get `result`,
    /// which must be of the function's success type.
    /// This blocks while the store answers.
    ///
    /// # Errors
    ///
    /// If the store is down, or the key, the record or `result` is not valid.
    fn settle_as_done<Shape>(
        &self,
        name: &str,
        key: impl IdempotencyKey<Shape>,
        result: &impl Serialize,
    ) -> Result<Settlement, StoreError>
    where
        Self: Sized,
    {
        settle(self, &key::scoped(name, &key::text(&key)?)?, Some(&codec::encode(result)?))
    }

    /// Settles a key that is in doubt: the effect did not happen, and the next call runs the body.
    /// This blocks while the store answers.
    ///
    /// # Errors
    ///
    /// If the store is down, or the key or the record is not valid.
    fn settle_as_failed<Shape>(&self, name: &str, key: impl IdempotencyKey<Shape>) -> Result<Settlement, StoreError>
    where
        Self: Sized,
    {
        settle(self, &key::scoped(name, &key::text(&key)?)?, None)
    }
}

macro_rules! forward_store {
    ($($handle:ty),*) => {$(
        impl<S: IdempotencyStore + ?Sized> IdempotencyStore for $handle {
            fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
                S::swap(self, swap)
            }
            fn is_in_process(&self) -> bool {
                S::is_in_process(self)
            }
        }
    )*};
}

forward_store!(Box<S>, Arc<S>);

impl fmt::Debug for dyn IdempotencyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("dyn IdempotencyStore")
    }
}

/// A conditional write of one key.
#[derive(Clone, Copy)]
pub struct Swap<'a> {
    pub(super) key: &'a str,
    pub(super) expected: &'a [u8],
    pub(super) accepts_absent: bool,
    pub(super) replacement: Option<&'a [u8]>,
    pub(super) ttl: Duration,
    /// The caller's clock, by which the memory store's records expire.
    pub(super) now: Duration,
    /// Set when the replacement is a claim that gets no renewals.
    pub(super) holder: Option<&'a Arc<Liveness>>,
}

impl Swap<'_> {
    /// The key, scoped by its name. It is users' text, so bind it as a parameter.
    #[must_use]
    pub fn key(&self) -> &str {
        self.key
    }

    /// Whether the swap goes ahead when the key holds `current`.
    #[must_use]
    pub fn accepts(&self, current: Option<&[u8]>) -> bool {
        current.map_or(self.accepts_absent, |record| record == self.expected)
    }

    /// The one record that it accepts, for a store that compares on its server. With
    /// `accepts(None)`, this is the whole condition.
    #[must_use]
    pub fn expected(&self) -> &[u8] {
        self.expected
    }

    /// The record to write, or `None` to delete the key.
    #[must_use]
    pub fn replacement(&self) -> Option<&[u8]> {
        self.replacement
    }

    /// How long the new record lives, by the store's clock: from 1 ms to 100 years.
    #[must_use]
    pub fn ttl(&self) -> Duration {
        self.ttl.clamp(Duration::from_millis(1), Duration::from_hours(24 * 365 * 100))
    }
}

/// Shows neither the key nor the records, which hold users' data.
impl fmt::Debug for Swap<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Swap").field("ttl", &self.ttl).finish_non_exhaustive()
    }
}

/// What became of a [`Swap`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Swapped {
    /// It was accepted and made.
    Done,
    /// It was not accepted. The key holds this record, or none.
    Refused(Option<Vec<u8>>),
}

/// What became of settling a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a mistyped name or key settles nothing"]
#[non_exhaustive]
pub enum Settlement {
    /// The key was in doubt, and is settled.
    Made,
    /// Nothing was changed: the key is settled already, has expired, or was never in doubt.
    NotInDoubt,
}

/// No try starts later than this after an operation was requested, however long it has queued.
const OPERATION_DEADLINE: Duration = Duration::from_secs(5);
const PAUSES_BETWEEN_TRIES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(250)];

/// Makes a swap, with more tries if the store fails. Every swap can be repeated, since a lost reply
/// leaves the key holding either what was expected or the replacement.
pub(super) fn retry_store_operation(
    store: &(impl IdempotencyStore + ?Sized),
    swap: &Swap<'_>,
    requested_at: Instant,
) -> Result<Swapped, StoreError> {
    let mut answer = Err(StoreError::new("too many operations are waiting for the store"));
    let pauses = if store.is_in_process() { &[][..] } else { &PAUSES_BETWEEN_TRIES };
    for &pause in [Duration::ZERO].iter().chain(pauses) {
        if answer.is_ok() || requested_at.elapsed() + pause > OPERATION_DEADLINE {
            break;
        }
        thread::sleep(pause);
        answer = store.swap(swap);
    }
    match answer {
        Ok(Swapped::Refused(current)) if current.as_deref() == swap.replacement && swap.replacement.is_some() => {
            Ok(Swapped::Done)
        }
        answer => answer,
    }
}

fn settle(store: &impl IdempotencyStore, key: &str, result: Option<&[u8]>) -> Result<Settlement, StoreError> {
    let now = Clock::new(None, false).now();
    // No record is empty, so this swap only reads.
    let read = Swap {
        key,
        expected: &[],
        accepts_absent: false,
        replacement: Some(&[]),
        ttl: Duration::ZERO,
        now,
        holder: None,
    };
    let Swapped::Refused(Some(current)) = retry_store_operation(store, &read, Instant::now())? else {
        return Ok(Settlement::NotInDoubt);
    };
    let (owner, State::InDoubt { ttl }) = record::read(&current)? else { return Ok(Settlement::NotInDoubt) };
    let settled = result.map(|result| owner.record(State::Done { result }));
    let write = Swap { expected: &current, accepts_absent: true, replacement: settled.as_deref(), ttl, ..read };
    Ok(match retry_store_operation(store, &write, Instant::now())? {
        Swapped::Done => Settlement::Made,
        Swapped::Refused(_) => Settlement::NotInDoubt,
    })
}

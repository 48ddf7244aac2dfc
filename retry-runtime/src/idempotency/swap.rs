//! The one operation that a store has.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use super::liveness::Liveness;
use crate::{
    digest::{Digest, Digester},
    error::StoreError,
};

/// No record lives longer, and no deadline lies further off, so that adding a duration to the time cannot overflow.
pub(super) const LONGEST_TIME: Duration = Duration::from_secs(24 * 365 * 100 * 3600);

/// What a store answers to a [`Swap`].
pub(super) type Answer = Result<Swapped, StoreError>;

/// What stands for a key in a memory store. All of those have one secret, so that a call hashes its key only once.
pub(super) fn digest_of(key: &str) -> Digest {
    Digester::shared().digest(key)
}

/// A compare-and-swap of one key's record, which a store is asked to carry out.
///
/// ```
/// use retry_runtime::{StoreError, idempotency::{IdempotencyStore, MemoryStore, Store, Swap, Swapped}, retryable};
/// use std::io;
///
/// struct Logged(MemoryStore);
///
/// impl IdempotencyStore for Logged {
///     fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
///         println!("writing {:?} bytes, for {:?}", swap.replacement().map(<[u8]>::len), swap.ttl());
///         self.0.swap(swap)
///     }
/// }
///
/// #[retryable(idempotent(key = order, store = store, name = "payment"), repeatable = true)]
/// fn pay(store: &Store, order: u64) -> io::Result<u64> {
///     Ok(order)
/// }
///
/// assert_eq!(pay(&Store::new(Logged(MemoryStore::new())), 7)?, 7);
/// # Ok::<(), io::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Swap<'a> {
    pub(super) key: &'a str,
    /// The key's [`digest_of`], if that has been worked out already.
    pub(super) digest: Option<Digest>,
    pub(super) expected: &'a [u8],
    pub(super) accepts_absent: bool,
    pub(super) replacement: Option<&'a [u8]>,
    pub(super) ttl: Duration,
    /// The caller's clock, by which the memory store's records expire.
    pub(super) now: Duration,
    /// Whose share of a memory store the record counts toward.
    pub(super) caller: Option<Digest>,
    /// Set when the replacement is a claim that gets no renewals.
    pub(super) holder: Option<&'a Arc<Liveness>>,
    /// It travels with the swap, so that it holds behind a user's store that wraps one of ours.
    pub(super) priority: Priority,
}

/// Which swaps go first when a store is busy. If a holder's lease ends while it waits, its key can run twice.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Priority {
    Renewal {
        lease_ends: Instant,
    },
    /// A holder's save, or its release.
    Save {
        lease_ends: Instant,
    },
    /// A claim, or anything else that is safe to refuse.
    Newcomer,
}

impl<'a> Swap<'a> {
    /// A swap that changes nothing, and is refused with the key's record. It expects an empty one, which none is.
    pub(super) fn reading(key: &'a str, now: Duration) -> Self {
        Self {
            key,
            digest: None,
            expected: &[],
            accepts_absent: false,
            replacement: Some(&[]),
            ttl: Duration::ZERO,
            now,
            caller: None,
            holder: None,
            priority: Priority::Newcomer,
        }
    }
}

/// For the unit tests of a store, with the `test-util` feature.
#[cfg(feature = "test-util")]
impl<'a> Swap<'a> {
    /// A swap that writes `replacement`, or with `None` deletes, if the key holds `expected`, or with `None` nothing.
    #[must_use]
    pub fn new(key: &'a str, expected: Option<&'a [u8]>, replacement: Option<&'a [u8]>, ttl: Duration) -> Self {
        let now = crate::time::Clock::new(None, true).now();
        let (accepts_absent, expected) = (expected.is_none(), expected.unwrap_or_default());
        Self { expected, accepts_absent, replacement, ttl, ..Self::reading(key, now) }
    }

    /// The same swap, but that it also goes ahead if the key holds nothing.
    #[must_use]
    pub fn or_absent(self) -> Self {
        Self { accepts_absent: true, ..self }
    }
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
        self.ttl.clamp(Duration::from_millis(1), LONGEST_TIME)
    }

    /// Whether it renews a running call's lease. If that waits too long, the call loses its key.
    #[must_use]
    pub fn renews_lease(&self) -> bool {
        matches!(self.priority, Priority::Renewal { .. })
    }

    /// Whether it saves a call's result, or frees its key. Any swap that neither renews nor ends a lease is safe to refuse.
    #[must_use]
    pub fn ends_lease(&self) -> bool {
        matches!(self.priority, Priority::Save { .. })
    }

    /// Counts the swap as made if the key holds its replacement already, as it does when only a reply was lost.
    /// That is what lets every swap be repeated.
    pub(super) fn allowing_repeats(&self, swapped: Swapped) -> Swapped {
        match swapped {
            Swapped::Refused(Some(current)) if self.replacement == Some(&current) => Swapped::Done,
            other => other,
        }
    }
}

/// Shows neither the key nor the records, which hold users' data.
impl fmt::Debug for Swap<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Swap").field("ttl", &self.ttl).finish_non_exhaustive()
    }
}

/// Whether a store has carried out a [`Swap`].
///
/// ```
/// # #[cfg(feature = "test-util")] {
/// use retry_runtime::idempotency::{IdempotencyStore, MemoryStore, Swap, Swapped};
/// use std::time::Duration;
///
/// let store = MemoryStore::new();
/// let if_absent = |record| Swap::new("key", None, Some(record), Duration::from_secs(60));
/// assert_eq!(store.swap(&if_absent(b"first")), Ok(Swapped::Done));
/// assert_eq!(store.swap(&if_absent(b"later")), Ok(Swapped::Refused(Some(b"first".to_vec()))));
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Swapped {
    /// It was accepted and made.
    Done,
    /// It was not accepted. The key holds this record, or none.
    Refused(Option<Vec<u8>>),
}

//! Finding the keys that are in doubt.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    fmt::{self, Write},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    dispatch::Urgency,
    key::{self, IdempotencyKey, KeyText},
    page::Page,
    record::{self, Token},
    store::{Backend, Store},
    tries::{self, START_WITHIN, holder_starts_by},
};
use crate::{
    error::StoreError,
    time::{Clock, Pause, poll_once},
};

/// A key whose effect may or may not have happened, from [`Store::keys_in_doubt`].
///
/// A reference to it is a key for `settle_as_done` and `settle_as_failed`, and settles only this very doubt. So it changes
/// nothing if the key has been settled meanwhile, even if a later call has left that in doubt again.
///
/// ```
/// use retry_runtime::{idempotency::{MemoryStore, Settlement}, retryable};
/// use std::io;
///
/// #[retryable(idempotent(key = order, store = store, name = "payment"), in_doubt = io::ErrorKind::TimedOut)]
/// fn pay(store: &MemoryStore, order: u64) -> io::Result<String> {
///     Err(io::ErrorKind::TimedOut.into())
/// }
///
/// let store = MemoryStore::new();
/// assert!(pay(&store, 7).is_err());
///
/// let doubts = store.keys_in_doubt("payment")?;
/// assert_eq!(doubts[0].key(), "7");
/// assert_eq!(store.settle_as_failed("payment", &doubts[0])?, Settlement::Made);
/// # Ok::<(), retry_runtime::StoreError>(())
/// ```
#[derive(Clone)]
pub struct KeyInDoubt {
    key: String,
    age: Duration,
    token: Token,
}

impl KeyInDoubt {
    /// The key's text, as [`idempotency_key`](crate::RetryContext::idempotency_key) gave it to the body.
    #[must_use]
    pub fn key(&self) -> &str {
        &self.key
    }

    /// For how long it had been in doubt when it was listed. A record that does not say counts from 1970.
    #[must_use]
    pub fn age(&self) -> Duration {
        self.age
    }
}

/// Leaves out the key, which comes from a call's arguments.
impl fmt::Debug for KeyInDoubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyInDoubt").field("age", &self.age).finish_non_exhaustive()
    }
}

/// The `Shape` of a key that has been listed.
pub struct Listed;

#[diagnostic::do_not_recommend]
impl IdempotencyKey<Listed> for &KeyInDoubt {
    fn write(&self, text: &mut KeyText) -> fmt::Result {
        text.doubt = Some(self.token);
        text.write_str(&self.key)
    }
}

impl Store {
    /// The keys under `name` that are in doubt, the oldest first. This blocks while the store answers.
    ///
    /// It reads the store a page at a time, so other calls go on meanwhile. A key that falls into doubt during that may be
    /// missed, and is found by the next listing.
    ///
    /// # Errors
    ///
    /// If the store is down or cannot list its keys, or `name` is not valid.
    pub fn keys_in_doubt(&self, name: &str) -> Result<Vec<KeyInDoubt>, StoreError> {
        poll_once(self.list_doubts(name, Clock::new(None, true)))
    }

    /// As [`keys_in_doubt`](Self::keys_in_doubt), for async code.
    #[allow(clippy::missing_errors_doc)]
    pub async fn keys_in_doubt_async(&self, name: &str) -> Result<Vec<KeyInDoubt>, StoreError> {
        self.list_doubts(name, Clock::new(None, false)).await
    }

    async fn list_doubts(&self, name: &str, clock: Clock) -> Result<Vec<KeyInDoubt>, StoreError> {
        let prefix = key::scoped(name, "")?;
        // A store may give a key on several pages.
        let (mut found, mut cursor) = (BTreeMap::new(), None);
        loop {
            let pause = |duration| Pause::new(&clock, duration, None);
            let try_scan = || self.try_scan(&prefix, cursor.as_deref(), &clock);
            let Page { records, next } = tries::quickly(Instant::now() + START_WITHIN, try_scan, pause).await?;
            for (stored_key, record) in records.iter().filter(|(_, record)| record::may_be_doubt(record)) {
                let (owner, state) = record::read(record)?;
                if let Some((key, age)) = stored_key.strip_prefix(&prefix).zip(state.age_of_doubt(&clock)) {
                    found.insert(key.to_owned(), (age, owner.token));
                }
            }
            match next {
                None => break,
                next if next == cursor => return Err(StoreError::new("the store's `scan` gives the same page again")),
                next => cursor = next,
            }
            if !clock.is_blocking() && matches!(self.0, Backend::Memory(_)) {
                Pause::yielding(false).await;
            }
        }
        let mut doubts: Vec<_> = found.into_iter().map(|(key, (age, token))| KeyInDoubt { key, age, token }).collect();
        doubts.sort_by_key(|doubt| Reverse(doubt.age));
        Ok(doubts)
    }

    pub(super) async fn try_scan(&self, prefix: &str, cursor: Option<&str>, clock: &Clock) -> Result<Page, StoreError> {
        let link = match &self.0 {
            Backend::Memory(records) => return Ok(records.scan(prefix, cursor, clock.now())),
            Backend::Remote(store) => Arc::clone(store).open(),
        };
        let (own_link, prefix, cursor) = (Arc::clone(&link), prefix.to_owned(), cursor.map(str::to_owned));
        let task = async move { own_link.try_scan(&prefix, cursor.as_deref(), holder_starts_by()).await };
        clock.wait_for(link.dispatcher().run(Urgency::Newcomer, task)).await
    }
}

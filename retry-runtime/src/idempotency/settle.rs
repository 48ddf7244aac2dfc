//! Telling a store what became of a key that is in doubt.

use std::{sync::Arc, time::Instant};

use serde::Serialize;

use super::{
    codec,
    dispatch::{Operation, Urgency},
    key::{self, IdempotencyKey, ToSettle},
    record::{self, State, StoredResult},
    store::{Backend, Store},
    swap::{Answer, Swap, Swapped},
    tries::{self, START_WITHIN, holder_starts_by},
};
use crate::{
    error::StoreError,
    time::{Clock, Pause, poll_once},
};

/// Whether settling a key that is in doubt has changed it.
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
/// // The bank says that order 7 was paid after all.
/// assert_eq!(store.settle_as_done("payment", 7, &"receipt 1")?, Settlement::Made);
/// assert_eq!(pay(&store, 7)?, "receipt 1");
/// assert_eq!(store.settle_as_failed("payment", 8)?, Settlement::NotInDoubt);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a mistyped name or key settles nothing"]
#[non_exhaustive]
pub enum Settlement {
    /// The key was in doubt and is settled, or an earlier settlement has been corrected.
    Made,
    /// Nothing was changed: the key is settled so already, is running, has a result of its own, or has no record.
    NotInDoubt,
}

impl Store {
    /// Settles a key that is in doubt: the effect did happen, and later calls get `result`, which must be of the function's
    /// success type. This blocks while the store answers.
    ///
    /// `key` is a reference to a [`KeyInDoubt`](super::KeyInDoubt), or the call's own key. By the latter, an earlier settlement
    /// can be corrected too. Neither changes a claim whose lease is running, or a result that a body has given.
    ///
    /// # Errors
    ///
    /// If the store is down, or the key, the record or `result` is not valid.
    #[allow(clippy::needless_pass_by_value, reason = "a reference to a tuple is no key, so callers need not borrow")]
    pub fn settle_as_done<Shape>(
        &self,
        name: &str,
        key: impl IdempotencyKey<Shape>,
        result: &impl Serialize,
    ) -> Result<Settlement, StoreError> {
        poll_once(self.settle(key::to_settle(name, &key), codec::encode_unchecked(result).map(Some), true))
    }

    /// As [`settle_as_done`](Self::settle_as_done), for async code.
    #[allow(clippy::missing_errors_doc, clippy::needless_pass_by_value)]
    pub fn settle_as_done_async<Shape>(
        &self,
        name: &str,
        key: impl IdempotencyKey<Shape>,
        result: &impl Serialize,
    ) -> impl Future<Output = Result<Settlement, StoreError>> + Send {
        self.settle(key::to_settle(name, &key), codec::encode_unchecked(result).map(Some), false)
    }

    /// Settles a key that is in doubt: the effect did not happen, and the next call runs the body. This blocks while the
    /// store answers.
    ///
    /// # Errors
    ///
    /// If the store is down, or the key or the record is not valid.
    #[allow(clippy::needless_pass_by_value)]
    pub fn settle_as_failed<Shape>(
        &self,
        name: &str,
        key: impl IdempotencyKey<Shape>,
    ) -> Result<Settlement, StoreError> {
        poll_once(self.settle(key::to_settle(name, &key), Ok(None), true))
    }

    /// As [`settle_as_failed`](Self::settle_as_failed), for async code.
    #[allow(clippy::missing_errors_doc, clippy::needless_pass_by_value)]
    pub fn settle_as_failed_async<Shape>(
        &self,
        name: &str,
        key: impl IdempotencyKey<Shape>,
    ) -> impl Future<Output = Result<Settlement, StoreError>> + Send {
        self.settle(key::to_settle(name, &key), Ok(None), false)
    }

    /// Gives the key `result`, or frees it.
    async fn settle(
        &self,
        key: Result<ToSettle, StoreError>,
        result: Result<Option<StoredResult<Vec<u8>>>, StoreError>,
        is_blocking: bool,
    ) -> Result<Settlement, StoreError> {
        let (key, result, clock) = (key?, result?, Clock::new(None, is_blocking));
        let read = Swap::reading(&key.scoped, Clock::new(None, false).now());
        let Swapped::Refused(Some(current)) = self.swap_with_tries(&read, &clock).await? else {
            return Ok(Settlement::NotInDoubt);
        };
        let (owner, state) = record::read(&current)?;
        let ttl = match state {
            _ if key.doubt.is_some_and(|token| token != owner.token) => return Ok(Settlement::NotInDoubt),
            State::InDoubt { ttl, .. } => ttl,
            State::RunningUntil { ttl, .. } if state.age_of_doubt(&clock).is_some() => ttl,
            State::SettledAsDone { ttl, .. } | State::SettledAsFailed { ttl } if key.doubt.is_none() => ttl,
            _ => return Ok(Settlement::NotInDoubt),
        };
        let settled = match (&result, state) {
            (Some(result), _) => Some(owner.record(State::SettledAsDone { ttl, result: result.as_slice() })),
            // Its transactions can take only a key that has no record, and have no way to delete one.
            (None, State::InDoubt { is_freed_by_deleting: true, .. }) => None,
            (None, _) => Some(owner.record(State::SettledAsFailed { ttl })),
        };
        if settled.as_ref() == Some(&current) {
            return Ok(Settlement::NotInDoubt);
        }
        let write = Swap { expected: &current, accepts_absent: true, replacement: settled.as_deref(), ttl, ..read };
        Ok(match self.swap_with_tries(&write, &clock).await? {
            Swapped::Done => Settlement::Made,
            Swapped::Refused(_) => Settlement::NotInDoubt,
        })
    }

    /// Deletes a key's `record`, unless that has changed.
    pub(super) async fn delete(&self, key: &str, record: &[u8]) -> Result<(), StoreError> {
        let clock = Clock::new(None, false);
        let swap =
            Swap { expected: record, accepts_absent: true, replacement: None, ..Swap::reading(key, clock.now()) };
        self.swap_with_tries(&swap, &clock).await.map(drop)
    }

    async fn swap_with_tries(&self, swap: &Swap<'_>, clock: &Clock) -> Answer {
        let operation = Operation::new(swap);
        let (try_swap, pause) = (|| self.try_swap(Arc::clone(&operation), clock), |time| Pause::new(clock, time, None));
        let answer = tries::quickly(Instant::now() + START_WITHIN, try_swap, pause).await;
        answer.map(|swapped| swap.allowing_repeats(swapped))
    }

    /// One try of a swap that belongs to no call.
    async fn try_swap(&self, operation: Arc<Operation>, clock: &Clock) -> Answer {
        let link = match &self.0 {
            Backend::Memory(records) => return records.swap(&operation.swap()),
            Backend::Remote(store) => Arc::clone(store).open(),
        };
        let own_link = Arc::clone(&link);
        let task = async move { own_link.try_swap(&operation, holder_starts_by()).await };
        clock.wait_for(link.dispatcher().run(Urgency::Newcomer, task)).await
    }
}

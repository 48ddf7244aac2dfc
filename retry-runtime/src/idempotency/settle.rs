//! Telling a store what became of a key that is in doubt.

use std::{sync::Arc, time::Instant};

use super::{
    dispatch::Operation,
    record::{self, State, StoredResult},
    swap::{Answer, Swap, Swapped},
    tries::{self, START_WITHIN},
};
use crate::{
    error::StoreError,
    time::{Clock, Pause},
};

/// Whether settling a key that is in doubt has changed it.
///
/// ```
/// use retry_runtime::{idempotency::{MemoryStore, Settlement}, retryable};
/// use std::io;
///
/// #[retryable(idempotent(key = order, store = store, name = "payment", in_doubt = io::ErrorKind::TimedOut))]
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
    /// The key was in doubt, and is settled.
    Made,
    /// Nothing was changed: the key is settled already, has expired, or was never in doubt.
    NotInDoubt,
}

/// Gives the key `result`, or frees it. `try_swap` makes one try.
pub(super) async fn settle<Try: Future<Output = Answer>>(
    key: &str,
    result: Option<StoredResult<Vec<u8>>>,
    clock: &Clock,
    try_swap: impl Fn(Arc<Operation>) -> Try,
) -> Result<Settlement, StoreError> {
    let read = Swap::reading(key, Clock::new(None, false).now());
    let Swapped::Refused(Some(current)) = with_tries(&read, clock, &try_swap).await? else {
        return Ok(Settlement::NotInDoubt);
    };
    let (owner, State::InDoubt { ttl }) = record::read(&current)? else { return Ok(Settlement::NotInDoubt) };
    let settled = result.map(|result| owner.record(State::Done(result.as_slice())));
    let write = Swap { expected: &current, accepts_absent: true, replacement: settled.as_deref(), ttl, ..read };
    Ok(match with_tries(&write, clock, &try_swap).await? {
        Swapped::Done => Settlement::Made,
        Swapped::Refused(_) => Settlement::NotInDoubt,
    })
}

async fn with_tries<Try: Future<Output = Answer>>(
    swap: &Swap<'_>,
    clock: &Clock,
    try_swap: &impl Fn(Arc<Operation>) -> Try,
) -> Answer {
    let operation = Operation::new(swap);
    let pause = |duration| Pause::new(clock, duration, None);
    let answer = tries::quickly(Instant::now() + START_WITHIN, || try_swap(Arc::clone(&operation)), pause).await;
    answer.map(|swapped| swap.allowing_repeats(swapped))
}

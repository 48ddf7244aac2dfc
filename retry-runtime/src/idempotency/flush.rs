//! Waiting until a store knows how each call has ended.

use std::{fmt, sync::Arc, time::Duration};

use super::{
    pending::Ticket,
    store::{Backend, Store},
};
use crate::{
    error::{StoreError, StoreErrorKind},
    time::{Clock, block_on_within, first_of, poll_once},
};

const DEFAULT_LIMIT: Duration = Duration::from_secs(30);

/// Counts as a call that holds a key, until it is dropped. It comes from [`Store::flush_guard`].
///
/// ```
/// let store = retry_runtime::idempotency::MemoryStore::new();
/// let guard = store.flush_guard();
/// assert!(store.flush_within(std::time::Duration::ZERO).is_err());
/// drop(guard);
/// assert!(store.flush().is_ok());
/// ```
#[must_use]
pub struct FlushGuard {
    _ticket: Ticket,
}

impl fmt::Debug for FlushGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FlushGuard").finish_non_exhaustive()
    }
}

impl Store {
    /// Has `flush` wait for a key that is held in some other way, as by a [transaction](super::TransactionalStore).
    pub fn flush_guard(&self) -> FlushGuard {
        FlushGuard { _ticket: self.0.holders().begin() }
    }

    /// Blocks until the calls that hold a key now have ended, and until each pending save is made or given up. Call it
    /// before the process exits, once no new call can start. If calls reach this store through one of your own, flush that.
    ///
    /// # Errors
    ///
    /// If some of those calls are still running after 30 s, or if a save was given up, which happens once the store has
    /// been down for a lease. The error counts them.
    pub fn flush(&self) -> Result<(), StoreError> {
        self.flush_within(DEFAULT_LIMIT)
    }

    /// As [`flush`](Self::flush), with `limit` in place of the 30 s. The saves are waited for all the same.
    #[allow(clippy::missing_errors_doc)]
    pub fn flush_within(&self, limit: Duration) -> Result<(), StoreError> {
        poll_once(self.flush_on(Clock::new(None, true), limit))
    }

    /// As [`flush`](Self::flush), for async code.
    #[allow(clippy::missing_errors_doc)]
    pub async fn flush_async(&self) -> Result<(), StoreError> {
        self.flush_within_async(DEFAULT_LIMIT).await
    }

    /// As [`flush_within`](Self::flush_within), for async code.
    #[allow(clippy::missing_errors_doc)]
    pub async fn flush_within_async(&self, limit: Duration) -> Result<(), StoreError> {
        self.flush_on(Clock::new(None, false), limit).await
    }

    async fn flush_on(&self, clock: Clock, limit: Duration) -> Result<(), StoreError> {
        let link = match &self.0 {
            Backend::Memory(_) => None,
            Backend::Remote(store) => Some(Arc::clone(store).open()),
        };
        let lost_so_far = || link.as_ref().map_or(0, |link| link.dispatcher().lost_saves());
        let (calls, lost_before) = (self.0.holders().so_far(), lost_so_far());
        if clock.is_blocking() {
            block_on_within(calls.ended(), limit);
        } else {
            first_of(calls.ended(), async { clock.timer(limit).await }).await;
        }
        // A call begins its write before it stops counting as a holder.
        let running = calls.still_pending();
        if let Some(link) = &link {
            clock.wait_for(link.dispatcher().writes.so_far().ended()).await;
        }
        let still_running = format!("{running} of the calls that hold a key had not ended after {limit:?}");
        let given_up = |lost| {
            format!("{lost} of the pending saves had to be given up, so those keys are in doubt or can run again")
        };
        match (running, lost_so_far() - lost_before) {
            (0, 0) => Ok(()),
            (0, lost) => Err(StoreError::of(StoreErrorKind::LeaseLost, given_up(lost))),
            (_, 0) => Err(StoreError::of(StoreErrorKind::TimedOut, still_running)),
            (_, lost) => {
                Err(StoreError::of(StoreErrorKind::TimedOut, format!("{still_running}, and {}", given_up(lost))))
            }
        }
    }
}

//! Observers of a call.

use alloc::{boxed::Box, sync::Arc};
use core::{
    fmt::{self, Display},
    time::Duration,
};

use super::{circuit::CircuitChange, context::RetryContext, failure::FailureEvent};
use crate::decision::StopReason;

/// Observes calls, and cannot change them. Every method does nothing by default.
///
/// Several listeners nest: `on_open` goes to them first to last, and the rest last to first.
///
/// ```
/// use retry_runtime::{RetryContext, RetryListener, retryable};
/// use std::{sync::atomic::{AtomicU32, Ordering}, time::Duration};
///
/// #[derive(Default)]
/// struct Retries(AtomicU32);
///
/// impl RetryListener for Retries {
///     fn on_wait(&self, _context: &RetryContext, _wait: Duration) {
///         self.0.fetch_add(1, Ordering::Relaxed);
///     }
/// }
///
/// #[retryable(listeners = [retries], backoff(delay = 1))]
/// fn connect(retries: &Retries) -> Result<(), &'static str> {
///     Err("refused")
/// }
///
/// let retries = Retries::default();
/// assert!(connect(&retries).is_err());
/// assert_eq!(retries.0.into_inner(), 2);
/// ```
#[allow(unused_variables)]
pub trait RetryListener: Send + Sync {
    /// The call has been entered.
    fn on_open(&self, context: &RetryContext) {}

    /// An attempt has failed, whether or not another follows.
    fn on_error(&self, context: &RetryContext, error: &dyn Display) {}

    /// The same failure, once the call has decided whether to retry it. This comes before `before_retry` runs.
    fn on_failure(&self, event: &FailureEvent<'_>) {}

    /// The call is about to wait before its next attempt.
    fn on_wait(&self, context: &RetryContext, wait: Duration) {}

    /// A hedge is starting beside the attempts that are running.
    fn on_hedge(&self, context: &RetryContext) {}

    /// A hedge has succeeded first. `on_success` follows.
    fn on_hedge_won(&self, context: &RetryContext) {}

    /// An attempt has succeeded.
    fn on_success(&self, context: &RetryContext) {}

    /// The call is over, recovery included. This comes once, on cancellation too, but not while a
    /// panic unwinds.
    fn on_close(&self, context: &RetryContext, reason: StopReason) {}

    /// A circuit breaker has changed state. This goes to the breaker's own listeners and to those
    /// of the call that caused the change.
    fn on_circuit_change(&self, change: &CircuitChange<'_>) {}
}

impl fmt::Debug for dyn RetryListener + '_ {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("dyn RetryListener")
    }
}

macro_rules! forward_listener {
    ($([$($bound:tt)*] $handle:ty),*) => {$(
        impl<L: RetryListener $($bound)*> RetryListener for $handle {
            fn on_open(&self, context: &RetryContext) {
                L::on_open(self, context);
            }
            fn on_error(&self, context: &RetryContext, error: &dyn Display) {
                L::on_error(self, context, error);
            }
            fn on_failure(&self, event: &FailureEvent<'_>) {
                L::on_failure(self, event);
            }
            fn on_wait(&self, context: &RetryContext, wait: Duration) {
                L::on_wait(self, context, wait);
            }
            fn on_hedge(&self, context: &RetryContext) {
                L::on_hedge(self, context);
            }
            fn on_hedge_won(&self, context: &RetryContext) {
                L::on_hedge_won(self, context);
            }
            fn on_success(&self, context: &RetryContext) {
                L::on_success(self, context);
            }
            fn on_close(&self, context: &RetryContext, reason: StopReason) {
                L::on_close(self, context, reason);
            }
            fn on_circuit_change(&self, change: &CircuitChange<'_>) {
                L::on_circuit_change(self, change);
            }
        }
    )*};
}

forward_listener!([+ ?Sized] &L, [+ ?Sized] Box<L>, [+ ?Sized] Arc<L>);
#[cfg(feature = "std")]
forward_listener!([] std::sync::LazyLock<L>);

/// The listeners of a call: those that a template or a breaker owns, and then those that an attribute lists.
#[derive(Clone, Copy)]
pub struct Listeners<'a> {
    pub(crate) owned: &'a [Arc<dyn RetryListener>],
    pub(crate) borrowed: &'a [&'a dyn RetryListener],
}

#[allow(missing_docs, clippy::must_use_candidate, reason = "reached only through `__private`")]
impl<'a> Listeners<'a> {
    pub(crate) const NONE: Self = Self { owned: &[], borrowed: &[] };

    pub fn new(borrowed: &'a [&'a dyn RetryListener]) -> Self {
        Self { owned: &[], borrowed }
    }

    pub(crate) fn is_empty(self) -> bool {
        self.owned.is_empty() && self.borrowed.is_empty()
    }

    pub(crate) fn iter(self) -> impl DoubleEndedIterator<Item = &'a dyn RetryListener> {
        self.owned.iter().map(|listener| &**listener as _).chain(self.borrowed.iter().copied())
    }
}

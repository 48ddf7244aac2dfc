//! Observers of a call.

use std::{
    fmt::{self, Display},
    sync::{Arc, LazyLock},
    time::Duration,
};

use crate::{CircuitChange, RetryContext};

/// Observes calls, and cannot change them. Every method does nothing by default.
///
/// Several listeners nest: `on_open` goes to them first to last, and the rest last to first.
#[allow(unused_variables)]
pub trait RetryListener: Send + Sync {
    /// The call has been entered.
    fn on_open(&self, context: &RetryContext) {}

    /// An attempt has failed, whether or not another follows.
    fn on_error(&self, context: &RetryContext, error: &dyn Display) {}

    /// The call is about to wait before its next attempt.
    fn on_wait(&self, context: &RetryContext, wait: Duration) {}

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
            fn on_wait(&self, context: &RetryContext, wait: Duration) {
                L::on_wait(self, context, wait);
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

forward_listener!([+ ?Sized] &L, [+ ?Sized] Box<L>, [+ ?Sized] Arc<L>, [] LazyLock<L>);

/// Why a call made no further attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StopReason {
    /// An attempt succeeded.
    Succeeded,
    /// The idempotency store already had the result.
    Replayed,
    /// The error is not one to retry.
    NotRetryable,
    /// `max_attempts`, or the retry policy, allows no more.
    Exhausted,
    /// The circuit breaker is open.
    CircuitOpen,
    /// The server asked for a wait over `max_retry_after`.
    RetryAfterTooLong,
    /// The next attempt could not start within `timeout`.
    TimedOut,
    /// The retry budget is spent.
    BudgetSpent,
    /// The stop signal was given.
    Stopped,
    /// The call is `stateful`, so the next attempt is the caller's to make.
    Deferred,
    /// The error matches `in_doubt`.
    InDoubt,
    /// The claim on the idempotency key was lost.
    LeaseLost,
    /// The body could not be started: its idempotency key or its template did not allow it.
    Refused,
    /// The future was dropped.
    Cancelled,
}

impl StopReason {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Replayed => "replayed",
            Self::NotRetryable => "not_retryable",
            Self::Exhausted => "exhausted",
            Self::CircuitOpen => "circuit_open",
            Self::RetryAfterTooLong => "retry_after_too_long",
            Self::TimedOut => "timed_out",
            Self::BudgetSpent => "budget_spent",
            Self::Stopped => "stopped",
            Self::Deferred => "deferred",
            Self::InDoubt => "in_doubt",
            Self::LeaseLost => "lease_lost",
            Self::Refused => "refused",
            Self::Cancelled => "cancelled",
        }
    }
}

/// The name in logs and metrics, such as `not_retryable`.
impl Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The listeners of a call: the attribute borrows its own, a template owns them.
#[derive(Clone, Copy)]
pub enum Listeners<'a> {
    Borrowed(&'a [&'a dyn RetryListener]),
    Owned(&'a [Arc<dyn RetryListener>]),
}

impl<'a> Listeners<'a> {
    #[inline]
    pub(crate) fn iter(self) -> impl DoubleEndedIterator<Item = &'a dyn RetryListener> {
        let (borrowed, owned): (&[_], &[_]) = match self {
            Self::Borrowed(listeners) => (listeners, &[]),
            Self::Owned(listeners) => (&[], listeners),
        };
        borrowed.iter().copied().chain(owned.iter().map(|listener| &**listener as _))
    }
}

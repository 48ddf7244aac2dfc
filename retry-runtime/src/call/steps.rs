//! What a call tells its driver.

use core::time::Duration;

use super::{attempt::Attempt, hooks::DecidedRetry, needs::Needs};
use crate::{error::RetryError, time::Pause};

/// The answer of `Call::next`.
#[must_use]
pub enum Next<'a, N: Needs, T, E> {
    /// Run the body under this attempt, and `report` its outcome.
    Attempt(Attempt<'a, N>),
    /// Pass this to `wait`, then ask again.
    Wait(Wait),
    /// The call is over, with a stored result or the last attempt's.
    Done(Result<T, E>),
    /// The call is over with no further attempt. The driver converts this error into an `E`.
    Refused(RetryError),
}

/// The answer of `Call::report`.
#[must_use]
pub enum Report<T, E> {
    /// Pass this to `wait`, then ask for the `next` step.
    Wait(Wait),
    /// The call is over.
    Done(Result<T, E>),
}

/// The answer of `report_and_wait`.
#[must_use]
pub enum BareReport<R> {
    /// Await this, then make another attempt. In a sync call it is over already.
    Wait(Pause<'static>),
    /// The call is over.
    Done(R),
}

/// The answer of `Call::report_before_hook`.
#[must_use]
pub enum HookedReport<T, E> {
    /// Run `before_retry`, and pass this to `resume` with its outcome.
    Hook(DecidedRetry<E>),
    Wait(Wait),
    Done(Result<T, E>),
}

/// What a call must wait for before it can go on.
#[must_use]
pub enum Wait {
    /// The wait between two attempts.
    Backoff(Duration),
    /// An answer from the idempotency store.
    #[cfg(feature = "idempotency")]
    Store,
}

impl<N: Needs, T, E> From<Report<T, E>> for Next<'_, N, T, E> {
    #[inline]
    fn from(report: Report<T, E>) -> Self {
        match report {
            Report::Wait(wait) => Self::Wait(wait),
            Report::Done(result) => Self::Done(result),
        }
    }
}

impl<T, E> From<Report<T, E>> for HookedReport<T, E> {
    #[inline]
    fn from(report: Report<T, E>) -> Self {
        match report {
            Report::Wait(wait) => Self::Wait(wait),
            Report::Done(result) => Self::Done(result),
        }
    }
}

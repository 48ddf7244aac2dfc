//! What a caller can say of one error, on top of a template's rules.

use core::time::Duration;

/// What a failed attempt means for its call, as [`RetryCall::classify`](crate::RetryCall::classify) is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorClass {
    /// The template's rules decide.
    Retryable,
    /// The same, and the wait is at least this long.
    RetryAfter(Duration),
    /// As `RetryAfter`, from a service that is healthy and has yet to finish. It does not count against the breaker.
    InProgress(Duration),
    /// It is not retried.
    NotRetryable,
    /// The effect may have happened. It is not retried, counts against the breaker, and stops a guard above.
    InDoubt,
    /// The other side has already retried, as a call inside a guard has. It is not retried, and stops a guard above.
    RetriedBelow,
}

//! What a caller can say of one error, on top of a template's rules.

use core::time::Duration;

/// What a failed attempt means for its call. The closure of [`RetryCall::classify`](crate::RetryCall::classify) returns one.
///
/// ```
/// use retry_runtime::{ErrorClass, RetryTemplate};
///
/// let template = RetryTemplate::default();
/// let call = template.call().classify(|_| ErrorClass::InDoubt);
/// assert_eq!(call.execute(|ctx| Err::<(), _>(ctx.attempt())), Err(1));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorClass {
    /// The template's rules decide.
    Retryable,
    /// The template's rules decide, and the delay is at least this long.
    RetryAfter(Duration),
    /// As `RetryAfter`, from a service that is healthy and has yet to finish. It does not count against the breaker,
    /// or pause a throttle.
    InProgress(Duration),
    /// As `InProgress`, where that work may be an earlier attempt's. Unless a later attempt succeeds, the call ends in doubt.
    StillRunning(Duration),
    /// It is not retried.
    NotRetryable,
    /// It is not retried, but counts against the breaker as if it were.
    Unhealthy,
    /// The effect may have happened. It is not retried, counts against the breaker, and stops a guard above.
    InDoubt,
    /// The other side has already retried, as a call inside a guard has. It is not retried, and stops a guard above.
    RetriedBelow,
}

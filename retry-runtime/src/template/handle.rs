//! The template that users hold.

use std::{fmt, future::ready, hash::Hash, sync::Arc};

use super::{call::RetryCall, execute::execute, live::Live, wrapped::Wrapped};
use crate::{
    breaker::CircuitBreaker,
    matching::{AnyError, Covers},
    throttle::Throttle,
    time::poll_once,
};

/// Retry settings that are built once and shared. Clones are cheap, and share one breaker and budget.
///
/// Run closures through it, or let annotated functions inherit it with `template = ..`. It starts
/// from 3 attempts with no delay between them, so give it a [`backoff`](crate::RetryTemplateBuilder::backoff).
///
/// ```
/// use retry_runtime::{Backoff, CircuitBreaker, RetryTemplate, matcher};
/// use std::io;
///
/// let template = RetryTemplate::for_errors::<io::Error>()
///     .backoff(Backoff::exponential_random())
///     .include(matcher!(io::Error => [io::ErrorKind::TimedOut, io::ErrorKind::ConnectionReset]))
///     .circuit_breaker(CircuitBreaker::default())
///     .build()?;
/// assert!(template.execute(|| std::fs::read("/no/such/file")).is_err());
/// # Ok::<(), retry_runtime::ConfigError>(())
/// ```
///
/// A `RetryTemplate` with no type argument, from [`builder`](Self::builder), serves every error type. It cannot look at
/// errors or make its own, and it logs them by `Debug`.
///
/// ```
/// use retry_runtime::{Backoff, RetryTemplate};
///
/// let template = RetryTemplate::builder().max_attempts(5).backoff(Backoff::exponential_random()).build()?;
/// assert_eq!(template.execute(|| "8080".parse::<u16>()), Ok(8080));
/// # Ok::<(), retry_runtime::ConfigError>(())
/// ```
pub struct RetryTemplate<Kind = AnyError> {
    pub(crate) live: Arc<Live<Kind>>,
}

impl<Kind> RetryTemplate<Kind> {
    /// Calls `operation` until it succeeds or retrying stops.
    ///
    /// ```
    /// let mut answers = vec![Ok(7), Err("busy"), Err("busy")];
    /// let result = retry_runtime::RetryTemplate::default().execute(|| answers.pop().unwrap());
    /// assert_eq!(result, Ok(7));
    /// ```
    ///
    /// # Errors
    ///
    /// The last attempt's error, or a [`RetryError`](crate::RetryError) through `map_error`.
    #[inline]
    pub fn execute<T, E, F>(&self, mut operation: F) -> Result<T, E>
    where
        F: FnMut() -> Result<T, E>,
        E: fmt::Debug,
        Kind: Covers<E>,
    {
        poll_once(execute::<F, _, _, _, _>(&self.live, true, || ready(operation())))
    }

    /// As [`execute`](Self::execute), for a closure that returns a future.
    ///
    /// ```
    /// use retry_runtime::{Backoff, RetryTemplate};
    ///
    /// async fn price(item: &str) -> std::io::Result<usize> {
    ///     Ok(item.len())
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let template = RetryTemplate::builder().backoff(Backoff::exponential_random()).build()?;
    /// assert_eq!(template.execute_async(|| price("tea")).await?, 3);
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// The last attempt's error, or a [`RetryError`](crate::RetryError) through `map_error`.
    #[inline]
    pub fn execute_async<T, E, F, Attempt>(&self, operation: F) -> impl Future<Output = Result<T, E>>
    where
        F: FnMut() -> Attempt,
        Attempt: Future<Output = Result<T, E>>,
        E: fmt::Debug,
        Kind: Covers<E>,
    {
        execute::<F, _, _, _, _>(&self.live, false, operation)
    }

    /// Starts one call that needs more: the context, recovery, `until`, or a key.
    pub fn call<T, E>(&self) -> RetryCall<'_, T, E, Kind>
    where
        Kind: Covers<E>,
    {
        RetryCall::new(self.live.current())
    }

    /// The breaker in front of its attempts, to read its state or to force it open.
    #[must_use]
    pub fn circuit_breaker(&self) -> Option<CircuitBreaker> {
        self.live.current().breaker.clone()
    }

    /// The template's throttle, if it has one.
    #[must_use]
    pub fn throttle(&self) -> Option<Throttle> {
        self.live.current().throttle.clone()
    }

    /// Forgets the count of a [`stateful`](RetryCall::stateful) key, or its doubt, so that its next call is a first attempt.
    pub fn forget_key(&self, key: impl Hash) {
        self.live.current().stateful.key(&key).clear();
    }

    /// Wraps a function of one argument once, for calling many times.
    pub fn wrap<F>(&self, operation: F) -> Wrapped<F, Kind> {
        Wrapped::new(Arc::clone(&self.live), operation)
    }
}

impl<Kind> Clone for RetryTemplate<Kind> {
    fn clone(&self) -> Self {
        Self { live: Arc::clone(&self.live) }
    }
}

impl<Kind> fmt::Debug for RetryTemplate<Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.live.current().fmt(f)
    }
}

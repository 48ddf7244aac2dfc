//! A function with a template around it.

use std::{fmt, future::ready, sync::Arc};

use super::{execute::execute, live::Live};
use crate::{
    matching::{AnyError, Covers},
    time::poll_once,
};

/// A function that retries, from [`RetryTemplate::wrap`](crate::RetryTemplate::wrap). Each attempt gets a clone of the
/// argument; use a tuple for several, and `()` for none.
///
/// ```
/// use retry_runtime::RetryTemplate;
///
/// let parse = RetryTemplate::default().wrap(|text: &str| text.parse::<u8>());
/// assert_eq!(parse.call("7"), Ok(7));
/// assert!(parse.call("700").is_err());
/// ```
pub struct Wrapped<F, Kind = AnyError> {
    template: Arc<Live<Kind>>,
    operation: F,
}

#[allow(clippy::missing_errors_doc, reason = "they fail as `RetryTemplate::execute` does")]
impl<F, Kind> Wrapped<F, Kind> {
    pub(super) fn new(template: Arc<Live<Kind>>, operation: F) -> Self {
        Self { template, operation }
    }

    /// Calls a sync function, as [`RetryTemplate::execute`](crate::RetryTemplate::execute) does.
    pub fn call<A: Clone, T, E: fmt::Debug>(&self, argument: A) -> Result<T, E>
    where
        F: Fn(A) -> Result<T, E>,
        Kind: Covers<E>,
    {
        poll_once(execute::<F, _, _, _, _>(&self.template, true, || ready((self.operation)(argument.clone()))))
    }

    /// Calls a function that returns a future, as [`RetryTemplate::execute_async`](crate::RetryTemplate::execute_async) does.
    pub fn call_async<A: Clone, T, E: fmt::Debug, Attempt>(&self, argument: A) -> impl Future<Output = Result<T, E>>
    where
        F: Fn(A) -> Attempt,
        Attempt: Future<Output = Result<T, E>>,
        Kind: Covers<E>,
    {
        execute::<F, _, _, _, _>(&self.template, false, move || (self.operation)(argument.clone()))
    }
}

impl<F: Clone, Kind> Clone for Wrapped<F, Kind> {
    fn clone(&self) -> Self {
        Self::new(Arc::clone(&self.template), self.operation.clone())
    }
}

impl<F, Kind> fmt::Debug for Wrapped<F, Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wrapped").field("template", &*self.template.current()).finish_non_exhaustive()
    }
}

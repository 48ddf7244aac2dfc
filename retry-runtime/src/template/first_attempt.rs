//! A first attempt that a client makes by itself, before there is a call.

use std::{fmt, hash::Hash};

use super::{call::RetryCall, live::Current};
use crate::{
    budget::RetryBudget,
    matching::Covers,
    observe::{Label, Progress},
};

/// Permission to make a call's first attempt without the template, from
/// [`RetryTemplate::first_attempt`](crate::RetryTemplate::first_attempt).
///
/// It is for client libraries: a request that succeeds at once then sets up no [`RetryCall`]. End it with
/// [`succeed`](Self::succeed) or [`into_call`](Self::into_call). To drop it is to cancel the call.
///
/// ```
/// use retry_runtime::RetryTemplate;
///
/// fn read(template: &RetryTemplate, path: &str) -> std::io::Result<String> {
///     let read = || std::fs::read_to_string(path);
///     let Some(first) = template.first_attempt(None::<()>, || "read".to_owned()) else {
///         return template.call().execute(|_| read());
///     };
///     let mut outcome = match read() {
///         Ok(text) => {
///             first.succeed();
///             return Ok(text);
///         }
///         Err(error) => Some(Err(error)),
///     };
///     first.into_call().execute(|_| outcome.take().unwrap_or_else(read))
/// }
///
/// assert!(read(&RetryTemplate::default(), "/no/such/file").is_err());
/// ```
#[must_use]
pub struct FirstAttempt<'a, Kind, L: Fn() -> String> {
    template: Current<'a, Kind>,
    /// The budget that has counted the call, if that is not the template's own.
    budget: Option<RetryBudget>,
    default_label: L,
    progress: Progress,
}

impl<'a, Kind, L: Fn() -> String> FirstAttempt<'a, Kind, L> {
    #[inline]
    pub(super) fn begin(template: Current<'a, Kind>, per: Option<impl Hash>, default_label: L) -> Option<Self> {
        if !template.is_plain_but_for_budget() {
            return None;
        }
        let budget = template.budget.as_ref().zip(per).map(|(budget, key)| budget.per(key));
        budget.as_ref().or(template.budget.as_ref()).inspect(|budget| budget.count_call());
        Some(Self { template, budget, default_label, progress: Progress::UNDER_WAY })
    }

    /// Ends the call, whose first attempt has succeeded.
    #[inline]
    pub fn succeed(mut self) {
        self.progress = Progress::ENDED;
    }

    /// The rest of the call, with its key and its label. Its operation must begin by giving the first attempt's outcome.
    ///
    /// What you set on it cannot reach back to that attempt. Its times count from now, and with `stateful`, `idempotent` or
    /// a transaction it ends with [`RetryError::Config`](crate::RetryError::Config).
    pub fn into_call<T, E>(mut self) -> RetryCall<'a, T, E, Kind>
    where
        Kind: Covers<E>,
    {
        self.progress = Progress::ENDED;
        RetryCall::after_first_attempt(self.template.share(), self.budget.take()).default_label((self.default_label)())
    }
}

impl<Kind, L: Fn() -> String> Drop for FirstAttempt<'_, Kind, L> {
    #[inline]
    fn drop(&mut self) {
        self.progress
            .on_drop(|| self.template.label.clone().unwrap_or_else(|| Label::Shared((self.default_label)().into())));
    }
}

impl<Kind, L: Fn() -> String> fmt::Debug for FirstAttempt<'_, Kind, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FirstAttempt").field("template", &*self.template).finish_non_exhaustive()
    }
}

//! A first attempt that a client makes by itself, before there is a call.

use std::{fmt, sync::Arc};

use super::{
    call::RetryCall,
    live::{Current, Live},
    settings::Settings,
};
use crate::{
    budget::RetryBudget,
    keyed::HashedKey,
    matching::{AnyError, Covers},
    observe::{Label, Progress},
};

/// Permission to make a call's first attempt without the template, from
/// [`RetryTemplate::first_attempt`](crate::RetryTemplate::first_attempt).
///
/// It is for client libraries: a request that succeeds at once then sets up no [`RetryCall`]. It borrows nothing, so a
/// future can own it. Follow it with one of [`succeed`](Self::succeed), [`call`](Self::call) and [`cancel`](Self::cancel).
/// To drop it reports nothing.
///
/// ```
/// use retry_runtime::RetryTemplate;
///
/// fn read(template: &RetryTemplate, path: &str) -> std::io::Result<String> {
///     let read = || std::fs::read_to_string(path);
///     let Some(first) = template.first_attempt(None) else {
///         return template.call().execute(|_| read());
///     };
///     let mut outcome = match read() {
///         Ok(text) => {
///             first.succeed();
///             return Ok(text);
///         }
///         Err(error) => Some(Err(error)),
///     };
///     first.call().execute(|_| outcome.take().unwrap_or_else(read))
/// }
///
/// assert!(read(&RetryTemplate::default(), "/no/such/file").is_err());
/// ```
#[must_use]
pub struct FirstAttempt<Kind = AnyError> {
    live: Arc<Live<Kind>>,
    /// The settings that the call has begun with, if those are a reload's.
    reloaded: Option<Arc<Settings<Kind>>>,
    /// The budget that has counted the call, if that is not the template's own.
    budget: Option<RetryBudget>,
}

impl<Kind> FirstAttempt<Kind> {
    #[inline]
    pub(super) fn begin(live: &Arc<Live<Kind>>, per: Option<HashedKey>) -> Option<Self> {
        let settings = live.current();
        if !settings.is_plain_but_for_budget() {
            return None;
        }
        let budget = settings.budget.as_ref().zip(per).map(|(budget, key)| budget.per_hashed(key));
        budget.as_ref().or(settings.budget.as_ref()).inspect(|budget| budget.count_call());
        Some(Self { live: Arc::clone(live), reloaded: settings.into_reloaded(), budget })
    }

    /// Ends the call, whose first attempt has succeeded.
    #[inline]
    pub fn succeed(self) {}

    /// The rest of the call, with the budget and the settings of the first attempt. Ask for it once: the budget has counted
    /// one call. Its operation must begin by giving the first attempt's outcome.
    ///
    /// What you set on it cannot reach back to that attempt. Its times count from now, and with `stateful`, `idempotent` or
    /// a transaction it ends with [`RetryError::Config`](crate::RetryError::Config).
    pub fn call<T, E>(&self) -> RetryCall<'_, T, E, Kind>
    where
        Kind: Covers<E>,
    {
        RetryCall::after_first_attempt(self.settings(), self.budget.clone())
    }

    /// Ends the call, whose first attempt has been dropped, and reports that in logs and metrics. The argument gives the
    /// name for those, as [`RetryCall::default_label`] does.
    pub fn cancel(self, default_label: impl Fn() -> String) {
        let label = || self.settings().label.clone().unwrap_or_else(|| Label::Shared(default_label().into()));
        Progress::UNDER_WAY.on_drop(label);
    }

    fn settings(&self) -> Current<'_, Kind> {
        self.live.as_of(self.reloaded.clone())
    }
}

impl<Kind> fmt::Debug for FirstAttempt<Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FirstAttempt").field("template", &*self.settings()).finish_non_exhaustive()
    }
}

//! The options of one call through a template that depend on its success and error types.

use std::{fmt::Debug, time::Duration};

use crate::{
    call::{Assessment, Attempt, needs::Needs},
    error::RetryError,
    matching::Matcher,
    observe::ErrorText,
};

type Callback<'a, T, Answer> = Box<dyn Fn(&T) -> Answer + Send + Sync + 'a>;

/// What the driver asks of one call's own options.
pub(super) trait Hooks<T, E> {
    fn assess(&self, attempt: &Attempt<'_, impl Needs>, outcome: &Result<T, E>) -> Assessment<E>;

    /// Turns `error` into an `E` with the call's own `map_error`, or gives it back if there is none.
    fn map_error(&self, error: RetryError) -> Result<E, RetryError>;
}

/// The hooks of `execute` and `execute_async`, which take no options.
pub(super) struct NoHooks;

impl<T, E: Debug> Hooks<T, E> for NoHooks {
    #[inline]
    fn assess(&self, _: &Attempt<'_, impl Needs>, _: &Result<T, E>) -> Assessment<E> {
        Assessment::new(|error| ErrorText::Debug(error))
    }

    #[inline]
    fn map_error(&self, error: RetryError) -> Result<E, RetryError> {
        Err(error)
    }
}

/// The hooks of a `RetryCall`.
pub(super) struct CallHooks<'a, T, E> {
    pub(super) until: Option<Callback<'a, T, bool>>,
    pub(super) retry_after_ok: Option<Callback<'a, T, Option<Duration>>>,
    pub(super) in_doubt: Option<Matcher<E>>,
    pub(super) map_error: Option<Box<dyn Fn(RetryError) -> E + Send + Sync + 'a>>,
}

impl<T, E: Debug> Hooks<T, E> for CallHooks<'_, T, E> {
    fn assess(&self, attempt: &Attempt<'_, impl Needs>, outcome: &Result<T, E>) -> Assessment<E> {
        let assessment = NoHooks.assess(attempt, outcome);
        match (outcome, &self.until, &self.in_doubt) {
            (Ok(value), Some(until), _) if !until(value) => {
                assessment.rejected(self.retry_after_ok.as_ref().and_then(|hint| hint(value)))
            }
            (Err(error), _, Some(in_doubt)) => assessment.in_doubt(in_doubt.test(attempt.subject(error))),
            _ => assessment,
        }
    }

    fn map_error(&self, error: RetryError) -> Result<E, RetryError> {
        match &self.map_error {
            Some(map_error) => Ok(map_error(error)),
            None => Err(error),
        }
    }
}

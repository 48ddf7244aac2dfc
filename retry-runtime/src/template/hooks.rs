//! The options of one call through a template that depend on its success and error types.

use std::{fmt::Debug, time::Duration};

use crate::{
    call::{Assessment, Attempt, ErrorClass, ListAnswer, No, WantsContext, Yes, hooks::HookRun, needs::Needs},
    error::RetryError,
    matching::Matcher,
    observe::{ErrorText, RetryContext},
};

type Callback<'a, T, Answer> = Box<dyn Fn(&T) -> Answer + Send + Sync + 'a>;
type BeforeRetry<'a, E> = Box<dyn FnMut(&E) -> HookRun<'a, E> + Send + Sync + 'a>;

/// What the operation is given: the context, or `()`.
pub(super) type ContextOf<H, T, E> = <<H as Hooks<T, E>>::WantsContext as WantsContext>::Context;

/// What the driver asks of one call's own options.
pub(super) trait Hooks<T, E> {
    type WantsContext: WantsContext<Context: Clone> + Default;

    fn assess(
        &self,
        attempt: &Attempt<'_, impl Needs>,
        context: &ContextOf<Self, T, E>,
        outcome: &Result<T, E>,
    ) -> Assessment<E>;

    /// Turns `error` into an `E` with the call's own `map_error`, or gives it back if there is none.
    fn map_error(&self, error: RetryError) -> Result<E, RetryError>;

    fn has_in_doubt(&self) -> bool;

    fn has_before_retry(&self) -> bool;

    /// Calls the call's own `before_retry`, if it has one.
    fn start_before_retry(&mut self, error: &E) -> Option<HookRun<'_, E>>;
}

/// The assessment of a call that leaves every question to its template.
#[inline]
pub(super) fn blank_assessment<E: Debug>() -> Assessment<E> {
    Assessment::new(|error| ErrorText::Debug(error)).deferring_presentation()
}

/// The hooks of `execute` and `execute_async`, which take no options.
pub(super) struct NoHooks;

impl<T, E: Debug> Hooks<T, E> for NoHooks {
    type WantsContext = No;

    #[inline]
    fn assess(&self, _: &Attempt<'_, impl Needs>, (): &(), _: &Result<T, E>) -> Assessment<E> {
        blank_assessment()
    }

    #[inline]
    fn map_error(&self, error: RetryError) -> Result<E, RetryError> {
        Err(error)
    }

    #[inline]
    fn has_in_doubt(&self) -> bool {
        false
    }

    #[inline]
    fn has_before_retry(&self) -> bool {
        false
    }

    #[inline]
    fn start_before_retry(&mut self, _: &E) -> Option<HookRun<'_, E>> {
        None
    }
}

/// The hooks of a `RetryCall`.
pub(super) struct CallHooks<'a, T, E> {
    pub(super) until: Option<Callback<'a, T, bool>>,
    pub(super) retry_after_ok: Option<Callback<'a, T, Option<Duration>>>,
    pub(super) in_doubt: Option<Matcher<E>>,
    pub(super) classify: Option<Callback<'a, E, ErrorClass>>,
    pub(super) is_idempotent: bool,
    pub(super) map_error: Option<Box<dyn Fn(RetryError) -> E + Send + Sync + 'a>>,
    pub(super) before_retry: Option<BeforeRetry<'a, E>>,
}

impl<T, E> Default for CallHooks<'_, T, E> {
    fn default() -> Self {
        Self {
            until: None,
            retry_after_ok: None,
            in_doubt: None,
            classify: None,
            is_idempotent: false,
            map_error: None,
            before_retry: None,
        }
    }
}

impl<T, E: Debug> Hooks<T, E> for CallHooks<'_, T, E> {
    type WantsContext = Yes;

    fn assess(
        &self,
        attempt: &Attempt<'_, impl Needs>,
        context: &RetryContext,
        outcome: &Result<T, E>,
    ) -> Assessment<E> {
        let mut assessment = blank_assessment().progress(context);
        if let (Err(error), Some(classify)) = (outcome, &self.classify) {
            assessment = assessment.class(classify(error));
        }
        match (outcome, &self.until, &self.in_doubt) {
            (Ok(value), Some(until), _) if !until(value) => {
                assessment.rejected(self.retry_after_ok.as_ref().and_then(|hint| hint(value)))
            }
            (Err(error), _, Some(in_doubt)) => {
                let answer = ListAnswer::new(in_doubt.test(attempt.subject(error)), true);
                if self.is_idempotent { assessment.key_in_doubt(answer) } else { assessment.in_doubt(answer) }
            }
            _ => assessment,
        }
    }

    fn map_error(&self, error: RetryError) -> Result<E, RetryError> {
        match &self.map_error {
            Some(map_error) => Ok(map_error(error)),
            None => Err(error),
        }
    }

    fn has_in_doubt(&self) -> bool {
        self.in_doubt.is_some()
    }

    fn has_before_retry(&self) -> bool {
        self.before_retry.is_some()
    }

    fn start_before_retry(&mut self, error: &E) -> Option<HookRun<'_, E>> {
        self.before_retry.as_mut().map(|hook| hook(error))
    }
}

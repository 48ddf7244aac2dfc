//! The options of one call through a template that depend on its success and error types.

use std::{fmt::Debug, time::Duration};

use super::settings::Settings;
use crate::{
    call::{Assessment, Attempt, Call, ErrorClass, ListAnswer, Verdict, hooks::HookRun},
    error::RetryError,
    idempotency::Codec,
    matching::{Covers, Matcher},
    validation::validate,
};

type Callback<'a, T, Answer> = Box<dyn Fn(&T) -> Answer + Send + Sync + 'a>;
type BeforeRetry<'a, E> = Box<dyn FnMut(&E) -> HookRun<'a, E> + Send + Sync + 'a>;

pub(super) struct CallHooks<'a, T, E> {
    pub(super) until: Option<Callback<'a, T, bool>>,
    pub(super) retry_after_ok: Option<Callback<'a, T, Option<Duration>>>,
    pub(super) in_doubt: Option<Matcher<E>>,
    /// Set if the template's `in_doubt` is taken back.
    pub(super) drops_in_doubt: bool,
    pub(super) may_have_run: Option<Callback<'a, E, bool>>,
    pub(super) classify: Option<Callback<'a, E, ErrorClass>>,
    pub(super) map_error: Option<Box<dyn Fn(RetryError) -> E + Send + Sync + 'a>>,
    pub(super) before_retry: Option<BeforeRetry<'a, E>>,
    /// Set in an `idempotent` call. It turns a success into what the claim saves.
    pub(super) codec: Option<Codec<T>>,
}

impl<T, E> Default for CallHooks<'_, T, E> {
    fn default() -> Self {
        Self {
            until: None,
            retry_after_ok: None,
            in_doubt: None,
            drops_in_doubt: false,
            may_have_run: None,
            classify: None,
            map_error: None,
            before_retry: None,
            codec: None,
        }
    }
}

impl<T, E: Debug> CallHooks<'_, T, E> {
    /// What this call's options, and then its template's, say of an outcome.
    pub(super) fn verdict<'e, Kind: Covers<E>>(
        &self,
        template: &'e Settings<Kind>,
        call: &mut Call<'_>,
        attempt: &Attempt<'_>,
        outcome: &'e Result<T, E>,
    ) -> Verdict<'e> {
        if let Some(codec) = self.codec {
            call.keep_result(codec, outcome);
        }
        let error = match outcome {
            Ok(value) if self.until.as_ref().is_none_or(|until| until(value)) => return Verdict::Succeeded,
            Ok(value) => return Verdict::Rejected(self.retry_after_ok.as_ref().and_then(|hint| hint(value))),
            Err(error) => error,
        };
        let subject = attempt.subject(error);
        let mut assessment = Assessment::new(subject, template.formatter());
        if let Some(classify) = &self.classify {
            assessment = assessment.class(classify(error));
        }
        match &self.in_doubt {
            Some(own) if own.hidden().is_some() => assessment = assessment.class(ErrorClass::InDoubt),
            Some(own) => assessment = assessment.in_doubt(ListAnswer::new(own.test(subject), !self.drops_in_doubt)),
            None if self.drops_in_doubt => assessment = assessment.in_doubt(ListAnswer::EMPTY),
            None => {}
        }
        if let Some(test) = &self.may_have_run {
            assessment = assessment.may_have_run(subject.timed_out() || test(error));
        }
        template.verdict(assessment, subject)
    }

    /// The error for an `in_doubt` of this call's that could miss an error, if there is a way to make one. Without that,
    /// [`Self::verdict`] takes every error to be in doubt.
    pub(super) fn refusal<Kind: Covers<E>>(&self, template: &Settings<Kind>) -> Option<E> {
        let list = self.in_doubt.as_ref()?;
        let error =
            RetryError::Config(validate(|problems| Matcher::check_visibility(Some(list), "in_doubt", problems)).err()?);
        match &self.map_error {
            Some(map_error) => Some(map_error(error)),
            None => template.map_error(error).ok(),
        }
    }

    /// Turns the runtime's `error` into an `E`, by this call's `map_error` or else its template's.
    pub(super) fn convert<Kind: Covers<E>>(&self, template: &Settings<Kind>, error: RetryError) -> E {
        match &self.map_error {
            Some(map_error) => map_error(error),
            None => template.map_error(error).unwrap_or_else(missing_map_error),
        }
    }
}

/// The conversion for a `RetryError` that no `map_error` has taken, which the builder makes impossible.
#[allow(clippy::needless_pass_by_value, clippy::must_use_candidate, reason = "it has the signature of a conversion")]
pub fn missing_map_error<E>(_: RetryError) -> E {
    unreachable!("a template that can make an error is only built with `map_error`")
}

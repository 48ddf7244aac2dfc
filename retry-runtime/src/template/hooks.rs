//! The options of one call through a template that depend on its success and error types.

use std::{fmt::Debug, time::Duration};

use super::settings::Settings;
use crate::{
    call::{Assessment, Attempt, Call, ErrorClass, ListAnswer, Verdict, hooks::HookRun},
    error::RetryError,
    idempotency::Codec,
    matching::{Covers, Matcher},
    observe::Formatter,
    validation::validate,
};

type Callback<'a, T, Answer> = Box<dyn Fn(&T) -> Answer + Send + Sync + 'a>;
type BeforeRetry<'a, E> = Box<dyn FnMut(&E) -> HookRun<'a, E> + Send + Sync + 'a>;

type Conversion<'a, E> = Option<Box<dyn Fn(RetryError) -> E + Send + Sync + 'a>>;

/// Each option's own way to turn a `RetryError` into an `E`.
#[allow(clippy::struct_field_names, reason = "each is named for its option")]
pub(super) struct Conversions<'a, E> {
    pub(super) of_breaker: Conversion<'a, E>,
    pub(super) of_throttle: Conversion<'a, E>,
    pub(super) of_stateful: Conversion<'a, E>,
    pub(super) of_key: Conversion<'a, E>,
    pub(super) of_until: Conversion<'a, E>,
}

pub(super) struct CallHooks<'a, T, E> {
    pub(super) until: Option<Callback<'a, T, bool>>,
    pub(super) retry_after_ok: Option<Callback<'a, T, Option<Duration>>>,
    pub(super) in_doubt: Option<Matcher<E>>,
    /// Set if the template's `in_doubt` is taken back.
    pub(super) drops_in_doubt: bool,
    pub(super) may_have_run: Option<Callback<'a, E, bool>>,
    pub(super) least_wait: Option<Callback<'a, E, Option<Duration>>>,
    pub(super) slow_down: Option<Callback<'a, E, bool>>,
    pub(super) classify: Option<Callback<'a, E, ErrorClass>>,
    pub(super) conversions: Conversions<'a, E>,
    pub(super) before_retry: Option<BeforeRetry<'a, E>>,
    /// Set in an `idempotent` call. It turns a success into what the claim saves.
    pub(super) codec: Option<Codec<T>>,
    pub(super) formatter: Option<Formatter<E>>,
}

impl<T, E> Default for CallHooks<'_, T, E> {
    fn default() -> Self {
        Self {
            until: None,
            retry_after_ok: None,
            in_doubt: None,
            drops_in_doubt: false,
            may_have_run: None,
            least_wait: None,
            slow_down: None,
            classify: None,
            conversions: Conversions {
                of_breaker: None,
                of_throttle: None,
                of_stateful: None,
                of_key: None,
                of_until: None,
            },
            before_retry: None,
            codec: None,
            formatter: None,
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
        let mut assessment = Assessment::new(subject, template.formatter(self.formatter));
        if let Some(classify) = &self.classify {
            assessment = assessment.class(classify(error));
        }
        match &self.in_doubt {
            Some(own) if own.hidden().is_some() => assessment = assessment.class(ErrorClass::InDoubt),
            Some(own) => {
                assessment =
                    assessment.in_doubt(ListAnswer::new(own.test(subject), own.inherits && !self.drops_in_doubt));
            }
            None if self.drops_in_doubt => assessment = assessment.in_doubt(ListAnswer::EMPTY),
            None => {}
        }
        if let Some(test) = &self.may_have_run {
            assessment = assessment.may_have_run(subject.timed_out() || test(error));
        }
        assessment = assessment.slow_down(self.slow_down.as_ref().is_some_and(|test| test(error)));
        template.verdict(assessment.least_wait(self.least_wait.as_ref().and_then(|hint| hint(error))), subject)
    }

    /// The error for an `in_doubt` of this call's that could miss an error, if there is a way to make one. Without that,
    /// [`Self::verdict`] takes every error to be in doubt.
    pub(super) fn refusal<Kind: Covers<E>>(&self, template: &Settings<Kind>) -> Option<E> {
        let list = self.in_doubt.as_ref()?;
        let error =
            RetryError::Config(validate(|problems| Matcher::check_visibility(Some(list), "in_doubt", problems)).err()?);
        self.can_refuse(template).then(|| self.convert(template, error))
    }

    /// Whether there is a conversion for a `RetryError::Config`.
    pub(super) fn can_refuse<Kind>(&self, template: &Settings<Kind>) -> bool {
        // That of `stateful` makes a dead letter, which a message must not become for another option's sake.
        template.rules.map_error.is_some() || self.conversions.of_key.is_some()
    }

    /// Turns the runtime's `error` into an `E`, by the conversion of the option that has made it, or else the template's.
    pub(super) fn convert<Kind: Covers<E>>(&self, template: &Settings<Kind>, error: RetryError) -> E {
        let Conversions { of_breaker, of_throttle, of_stateful, of_key, of_until } = &self.conversions;
        let own = match error {
            RetryError::CircuitOpen => of_breaker.as_ref(),
            RetryError::Exhausted { .. } | RetryError::InProgress | RetryError::InDoubt => of_stateful.as_ref(),
            RetryError::Throttled => of_throttle.as_ref(),
            RetryError::Store(_) => of_key.as_ref(),
            RetryError::NotReady => of_until.as_ref(),
            _ => None,
        };
        if let Some(convert) = own {
            return convert(error);
        }
        // All that is left with no conversion of the template's is an option of this call's that has been refused.
        template.map_error(error).unwrap_or_else(|error| match of_key.as_ref().or(of_stateful.as_ref()) {
            Some(convert) => convert(error),
            None => missing_map_error(error),
        })
    }
}

/// The conversion for a `RetryError` that no `map_error` has taken, which the builder makes impossible.
#[allow(clippy::needless_pass_by_value, clippy::must_use_candidate, reason = "it has the signature of a conversion")]
pub fn missing_map_error<E>(_: RetryError) -> E {
    unreachable!("a template that can make an error is only built with `map_error`")
}

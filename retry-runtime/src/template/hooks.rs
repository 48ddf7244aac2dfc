//! The options of one call through a template that depend on its success and error types.

use std::{fmt::Debug, time::Duration};

use super::settings::Settings;
use crate::{
    call::{Assessment, Attempt, Call, ErrorClass, ListAnswer, Verdict, hooks::HookRun},
    error::RetryError,
    idempotency::Codec,
    matching::{Covers, Matcher},
};

type Callback<'a, T, Answer> = Box<dyn Fn(&T) -> Answer + Send + Sync + 'a>;
type BeforeRetry<'a, E> = Box<dyn FnMut(&E) -> HookRun<'a, E> + Send + Sync + 'a>;

pub(super) struct CallHooks<'a, T, E> {
    pub(super) until: Option<Callback<'a, T, bool>>,
    pub(super) retry_after_ok: Option<Callback<'a, T, Option<Duration>>>,
    pub(super) in_doubt: Option<Matcher<E>>,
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
        if let Some(in_doubt) = &self.in_doubt {
            let answer = ListAnswer::new(in_doubt.test(subject), true);
            let has_key = self.codec.is_some();
            assessment = if has_key { assessment.key_in_doubt(answer) } else { assessment.in_doubt(answer) };
        }
        template.verdict(assessment, subject)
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

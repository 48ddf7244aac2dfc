//! The steps of a call that runs `before_retry` or `on_give_up`.

use super::{
    assessment::Assessment,
    attempt::Attempt,
    hooks::{DecidedRetry, HookOutcome, HookRun, HookRuns},
    needs::Needs,
    options::{Plan, row},
    slot::{Slot, Yes},
    state::Call,
    steps::{HookedReport, Report},
};
use crate::{
    decision::StopReason,
    matching::Covers,
    observe::{RetryContext, telemetry},
};

impl<'a, P: Plan<'a, T>, N: Needs, T, E, const BLOCKING: bool> Call<'a, P, N, T, E, BLOCKING> {
    /// As `report`, but a retry of an error comes back undone if the driver or the template has a `before_retry`.
    #[inline]
    pub fn report_before_hook(
        &mut self,
        attempt: Attempt<'a, N>,
        assessment: Assessment<E>,
        outcome: Result<T, E>,
        has_own_hook: bool,
    ) -> HookedReport<T, E>
    where
        P::Kind: Covers<E>,
    {
        let formatter = assessment.formatter;
        let defers_presentation = assessment.defers_presentation;
        match (self.judge(attempt, assessment, &outcome), outcome) {
            (Some(wait), Err(error))
                if (has_own_hook || self.options().before_retry.is_some()) && self.waits_to_retry() =>
            {
                HookedReport::Hook(DecidedRetry { error, formatter, defers_presentation, wait })
            }
            (Some(wait), outcome) => HookedReport::Wait(self.keep_for_retry(outcome, wait)),
            (None, outcome) => self.finish(outcome).into(),
        }
    }

    /// Calls the template's `before_retry`.
    pub fn start_template_hook(&self, retry: &DecidedRetry<E>) -> HookRun<'static, E>
    where
        P::Kind: Covers<E>,
    {
        match self.options().before_retry {
            Some(hook) => P::Kind::rename::<HookRuns>(hook(P::Kind::view_error(&retry.error))),
            None => HookRun::Over(HookOutcome::Done),
        }
    }

    /// Goes on with a retry now that its `before_retry` has run, unless that has failed or has used up the time.
    pub fn resume(&mut self, retry: DecidedRetry<E>, hook: HookOutcome<E>) -> Report<T, E>
    where
        P::Kind: Covers<E>,
    {
        let DecidedRetry { error, formatter, defers_presentation, wait } = retry;
        if matches!(hook, HookOutcome::CannotRun) {
            telemetry::hook_skipped(&self.options().label());
        }
        let (reason, error) = match hook {
            HookOutcome::Done if self.time_left().is_some_and(|left| wait >= left) => (StopReason::TimedOut, error),
            HookOutcome::Done | HookOutcome::CannotRun => return Report::Wait(self.keep_for_retry(Err(error), wait)),
            HookOutcome::Failed(own) => {
                self.runtime_error = Slot::empty();
                (StopReason::BeforeRetryFailed, own)
            }
        };
        let text = self.text_of(&error, formatter, defers_presentation);
        if reason == StopReason::BeforeRetryFailed {
            self.record_error(text);
            // The error is the call's last, as one that is not retryable would be.
            if let Some(key) = self.options().stateful {
                key.clear();
                self.state.required_mut::<row::stateful>().skips_recovery = false;
            }
        }
        self.give_up(self.counter.attempts_made(), reason, text, None);
        self.tell_guard_if_due(self.counter.attempts_made(), reason);
        self.finish(Err(error))
    }

    /// Passes the call's final error through `on_give_up`.
    pub fn give_up_with(&self, result: Result<T, E>, hook: impl FnOnce(E, &RetryContext) -> E) -> Result<T, E>
    where
        N: Needs<Context = Yes>,
    {
        let context = &self.state.required::<N>().context;
        // The caller of a `stateful` function is yet to make the next attempt.
        result.map_err(
            |error| if context.stop_reason == Some(StopReason::Deferred) { error } else { hook(error, context) },
        )
    }

    /// Passes it through the template's `on_give_up`, if that has one.
    #[inline]
    pub fn give_up_as_template(&self, result: Result<T, E>) -> Result<T, E>
    where
        P::Kind: Covers<E>,
        N: Needs<Context = Yes>,
    {
        let Some(hook) = self.options().on_give_up else { return result };
        self.give_up_with(result, |error, context| hook(P::Kind::from_error(error), context).into_error())
    }
}

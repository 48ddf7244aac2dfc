//! One call, from entry to its end: it takes each attempt's outcome to the decision, and tells
//! everyone who needs to know.

use std::{mem, thread, time::Duration};

use super::{
    decision::{Setback, decide, interruption, policy_excludes},
    failure::Failure,
    memory::{Detail, Detailed, Memory},
    plan::Plan,
};
use crate::{
    AnyError, RetryContext, RetryError, RetryListener, StopReason,
    matching::Subject,
    observe::{ErrorText, telemetry},
    shared::breaker::Caller,
    template::Covers,
    time::{Clock, Pause, block},
};

/// A turn of the scheduler costs more than a retry, so a short burst with no delay takes none.
const ATTEMPTS_BEFORE_YIELDING: u32 = 3;

pub struct Call<P: Plan, M: Memory, const BLOCKING: bool> {
    pub(super) plan: P,
    pub(super) attempt: u32,
    pub(super) memory: M,
}

#[inline(never)]
fn new_detail(plan: &impl Plan, clock: Clock, attempt: u32) -> Detail {
    Detail::new(RetryContext {
        label: plan.label(),
        attempt,
        started: clock.now(),
        clock,
        timeout: plan.timeout(),
        last_error: None,
        idempotency_key: None,
        recovered: false,
    })
}

impl<P: Plan, M: Memory, const BLOCKING: bool> Call<P, M, BLOCKING> {
    #[inline]
    pub fn new(plan: P) -> Self {
        Self { plan, attempt: 1, memory: M::default() }
    }

    /// Enters the call. With only literal settings there is nothing to do, so the macro leaves it out.
    #[inline]
    pub fn open(&mut self) {
        if let Some(budget) = self.plan.budget() {
            budget.count_call();
        }
        if self.plan.is_watched() {
            self.remember(|_| ());
            if let Some(detail) = self.memory.get() {
                self.plan.listeners().iter().for_each(|listener| listener.on_open(&detail.context));
            }
        }
    }

    /// Starts an attempt.
    #[inline]
    pub fn begin(&mut self) {
        if let Some(Some(detail)) = self.memory.slot() {
            detail.context.attempt = self.attempt;
            detail.made = None;
            if self.plan.resets_after().is_some() {
                detail.attempt_started = detail.context.clock.now();
            }
        }
    }

    #[inline]
    pub fn subject<'a, E>(&self, error: &'a E) -> Subject<'a, E> {
        // Of the runtime's own errors, only this one ends an attempt.
        static TIMED_OUT: RetryError = RetryError::AttemptTimedOut;
        Subject { error, made: self.memory.get().and_then(|detail| detail.made.as_ref()).map(|_| &TIMED_OUT) }
    }

    /// Like [`Self::failed`] and [`Self::rejected`], answers with the wait before the next attempt.
    #[inline]
    pub fn succeeded(&mut self) -> Option<Duration> {
        self.report_health();
        if let Some(Some(detail)) = self.memory.slot() {
            detail.reason = StopReason::Succeeded;
            if let Some(key) = &detail.stateful {
                key.clear();
            }
            self.tell(|listener, context| listener.on_success(context));
        }
        telemetry::succeeded(|| self.plan.label(), self.attempt);
        None
    }

    /// `until` has turned the value down, which says nothing bad of the service.
    #[inline]
    pub fn rejected(&mut self, hint: Option<Duration>) -> Option<Duration> {
        self.report_health();
        self.remember(|_| ());
        let setback = Setback { subject: None, retryable: true, in_doubt: false, hint };
        self.proceed(&setback, ErrorText::Plain("`until` rejected the value"))
    }

    #[inline]
    pub fn failed<E>(&mut self, failure: Failure<'_, E>) -> Option<Duration>
    where
        P::Kind: Covers<E>,
    {
        let (subject, text, in_doubt) = (Some(P::Kind::view(failure.subject)), failure.text, failure.in_doubt);
        let (is_allowed, hint) = failure.verdict(self.plan.rules());
        let retryable = is_allowed && !policy_excludes(&self.plan, self.memory.get(), subject);
        let text_is_read = self.plan.is_watched() || self.plan.stop().is_some();
        self.remember(|detail| {
            if text_is_read || detail.stateful.is_some() || detail.context.idempotency_key.is_some() {
                detail.context.last_error = Some(text.bounded().into());
            }
        });
        self.tell(|listener, context| listener.on_error(context, &text));
        if let Some(breaker) = self.plan.breaker() {
            let permit = self.memory.permit().map(mem::take).unwrap_or_default();
            if retryable {
                breaker.record(permit, true, self.caller());
            } else {
                breaker.release(permit);
            }
        }
        self.proceed(&Setback { subject, retryable, in_doubt, hint }, text)
    }

    /// For a call with no option that looks at the value or the error. A failure is then only its text.
    #[inline]
    pub fn judge_plainly(&mut self, failure: Option<ErrorText<'_>>) -> Option<Duration>
    where
        P: Plan<Kind = AnyError>,
    {
        match failure {
            Some(text) => self.failed(Failure::new(self.subject(&()), text)),
            None => self.succeeded(),
        }
    }

    /// A blocking call has waited by the time this returns; an async one awaits the answer.
    #[inline]
    pub fn wait(&self, wait: Duration) -> Pause {
        #[cfg(feature = "test-util")]
        if let Some(clock) = crate::test_util::VirtualClock::current() {
            clock.record(wait);
        }
        if wait.is_zero() {
            if !BLOCKING && self.attempt > ATTEMPTS_BEFORE_YIELDING { Pause::yielding() } else { Pause::OVER }
        } else if BLOCKING {
            block(self.plan.sleeper(), wait, self.plan.stop());
            Pause::OVER
        } else {
            Pause::start(self.plan.sleeper(), wait, self.plan.stop())
        }
    }

    #[inline]
    fn proceed(&mut self, setback: &Setback<'_, P::Kind>, text: ErrorText<'_>) -> Option<Duration> {
        let decision = decide(&self.plan, self.attempt, &self.memory, setback, || self.clock().now());
        match decision {
            Ok(retry) => {
                self.memory.set_waits(retry.waits);
                self.record_stateful(None);
                telemetry::retrying(|| self.plan.label(), self.attempt, retry.wait, text);
                self.tell(|listener, context| listener.on_wait(context, retry.wait));
                self.attempt = self.attempt.saturating_add(1);
                Some(retry.wait)
            }
            Err(reason) => {
                if self.record_stateful(Some(reason)) && reason == StopReason::Exhausted {
                    // The next call with this key is the one that gives up.
                    self.remember(|detail| detail.reason = StopReason::Deferred);
                } else {
                    self.give_up(self.attempt, reason, text);
                }
                None
            }
        }
    }

    #[inline]
    pub(super) fn give_up(&mut self, attempts: u32, reason: StopReason, text: ErrorText<'_>) {
        self.remember(|detail| detail.reason = reason);
        telemetry::gave_up(|| self.plan.label(), attempts, reason, text);
    }

    #[inline]
    fn report_health(&mut self) {
        if let Some(breaker) = self.plan.breaker() {
            let permit = self.memory.permit().map(mem::take).unwrap_or_default();
            if permit.counts_success() {
                breaker.record(permit, false, self.caller());
            }
        }
    }

    #[inline]
    pub(super) fn clock(&self) -> Clock {
        Clock::new(self.plan.sleeper(), BLOCKING)
    }

    #[inline]
    pub(super) fn caller(&self) -> Caller<'_> {
        Caller { sleeper: self.plan.sleeper(), blocking: BLOCKING, listeners: self.plan.listeners() }
    }

    /// Changes the detail, making it first if need be. A brief call has none to change.
    #[inline]
    pub(super) fn remember(&mut self, change: impl FnOnce(&mut Detail)) {
        if let Some(slot) = self.memory.slot() {
            change(slot.get_or_insert_with(|| {
                new_detail(&self.plan, Clock::new(self.plan.sleeper(), BLOCKING), self.attempt)
            }));
        }
    }

    #[inline]
    fn tell(&self, event: impl Fn(&dyn RetryListener, &RetryContext)) {
        if let Some(detail) = self.memory.get() {
            self.plan.listeners().iter().rev().for_each(|listener| event(listener, &detail.context));
        }
    }

    /// Whether recovery may have the error, and what the runtime made it from.
    pub(crate) fn ending(&self) -> (bool, Option<RetryError>) {
        self.memory.get().map_or((true, None), |detail| (!detail.skips_recovery, detail.made.clone()))
    }

    pub(crate) fn is_in_doubt(&self) -> bool {
        self.memory.get().is_some_and(|detail| detail.reason == StopReason::InDoubt)
    }

    pub(crate) fn plan(&self) -> &P {
        &self.plan
    }

    /// Notes what recovery has returned, and passes it on.
    pub fn recovered<T, E>(&mut self, result: Result<T, E>) -> Result<T, E> {
        if let Some(Some(detail)) = self.memory.slot() {
            detail.context.recovered = result.is_ok();
        }
        self.record_recovery();
        result
    }
}

impl<P: Plan, const BLOCKING: bool> Call<P, Detailed, BLOCKING> {
    pub(super) fn detail(&mut self) -> &mut Detail {
        self.memory
            .detail
            .get_or_insert_with(|| new_detail(&self.plan, Clock::new(self.plan.sleeper(), BLOCKING), self.attempt))
    }

    pub fn context(&mut self) -> RetryContext {
        self.detail().context.clone()
    }

    /// Keeps the outcome through the wait only if the call can end without another attempt.
    pub fn hold<R>(&mut self, outcome: R) -> Option<R> {
        let may_be_stopped = self.plan.stop().is_some();
        let detail = self.detail();
        (may_be_stopped || detail.stateful.is_some() || detail.context.idempotency_key.is_some()).then_some(outcome)
    }

    /// After the wait: gives the outcome back if the call ends here.
    pub fn resume<R>(&mut self, held: Option<R>) -> Option<R> {
        let outcome = held?;
        let detail = self.detail();
        if detail.stateful.is_some() {
            detail.reason = StopReason::Deferred;
            return Some(outcome);
        }
        let RetryContext { attempt, last_error, .. } = detail.context.clone();
        let reason = interruption(&self.plan, self.memory.get())?;
        self.give_up(attempt, reason, ErrorText::Display(&last_error.as_deref().unwrap_or_default()));
        Some(outcome)
    }
}

impl<P: Plan, M: Memory, const BLOCKING: bool> Drop for Call<P, M, BLOCKING> {
    #[inline]
    fn drop(&mut self) {
        if let (Some(breaker), Some(permit)) = (self.plan.breaker(), self.memory.permit()) {
            breaker.release(*permit);
        }
        if let Some(detail) = self.memory.get()
            && !thread::panicking()
        {
            self.tell(|listener, context| listener.on_close(context, detail.reason));
        }
    }
}

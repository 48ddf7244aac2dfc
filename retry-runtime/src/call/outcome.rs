//! After an attempt: who is told, and whether another follows.

use core::time::Duration;

use super::{
    assessment::{Assessment, Verdict},
    attempt::Attempt,
    error_class::ErrorClass,
    kept_error::KeptError,
    needs::Needs,
    options::{Plan, row},
    slot::Slot,
    state::{Call, CallState},
};
#[cfg(feature = "idempotency")]
use crate::idempotency::Completion;
use crate::{
    decision::{Conditions, FailedAttempt, Retry, StopReason, check_conditions, check_retryable, wait_after_hint},
    guard,
    matching::{Covers, ErrorView, Subject, Viewer},
    observe::{ErrorText, FailureEvent, Formatter, Label, telemetry},
    platform,
    stateful::{KeyHistory, KeyState},
};

impl<'a, P: Plan<'a, T>, N: Needs, T, E, const BLOCKING: bool> Call<'a, P, N, T, E, BLOCKING> {
    /// Tells all who must know of an outcome. Returns the wait before the next attempt, if there is to be one.
    #[inline]
    pub(super) fn judge(
        &mut self,
        attempt: Attempt<'a, N>,
        assessment: Assessment<E>,
        outcome: &Result<T, E>,
    ) -> Option<Duration>
    where
        P::Kind: Covers<E>,
    {
        let number = self.counter.read(&attempt.number);
        self.set_latest_attempt(number);
        #[cfg(feature = "idempotency")]
        if let core::ops::ControlFlow::Break(wait) = self.judge_by_key(number) {
            return wait;
        }
        if assessment.has_progressed {
            self.note_progress(number);
        }
        match outcome {
            Ok(_) if assessment.is_rejected => self.on_rejected_value(attempt, assessment.hint()),
            Ok(value) => {
                self.on_success(attempt, value);
                None
            }
            Err(error) => self.on_error(attempt, assessment, error),
        }
    }

    #[inline]
    #[cfg_attr(not(feature = "idempotency"), allow(unused_variables))]
    fn on_success(&mut self, mut attempt: Attempt<'a, N>, value: &T) {
        #[cfg(feature = "idempotency")]
        self.secure_outcome(|codec| Completion::Succeeded((codec.encode)(value)));
        // The key comes before the breaker, whose listeners may panic.
        if let Some(key) = self.options().stateful {
            key.clear();
        }
        self.tell_breaker_of_success(&mut attempt);
        self.set_reason(StopReason::Succeeded);
        if self.hedging().is_some_and(|hedging| hedging.is_hedge) {
            telemetry::hedge_won(|| self.options().label(), self.counter.read(&attempt.number));
            self.notify_listeners(|listener, context| listener.on_hedge_won(context));
        }
        self.notify_listeners(|listener, context| listener.on_success(context));
        // A hedge is no retry.
        let rounds = match self.hedging() {
            Some(_) => self.rounds_in(self.counter.attempts_made()),
            None => self.counter.read(&attempt.number),
        };
        telemetry::succeeded(|| self.options().label(), rounds);
    }

    /// A value that `until` rejects is retried, but the service did answer, so to the breaker it is a success.
    #[inline]
    fn on_rejected_value(&mut self, mut attempt: Attempt<'a, N>, retry_after: Option<Duration>) -> Option<Duration> {
        self.tell_breaker_of_success(&mut attempt);
        let failed = FailedAttempt { retry_after, ..self.failed(&attempt) };
        // The body has got over any give-up inside it, so that does not end the polling.
        self.retry_or_give_up(failed, Slot::empty(), None, ErrorText::Plain("`until` rejected the value"))
    }

    /// Returns the wait before the next attempt, if there is to be one.
    #[inline]
    fn on_error(&mut self, mut attempt: Attempt<'a, N>, assessment: Assessment<E>, error: &E) -> Option<Duration>
    where
        P::Kind: Covers<E>,
    {
        let (subject, viewer, class) = (attempt.subject(error), assessment.viewer, assessment.class);
        let text = self.text_of(error, assessment.formatter, assessment.defers_presentation);
        self.runtime_error =
            Slot::new::<row::attempt_timeout>(attempt.timed_out().then_some(KeptError::AttemptTimedOut));
        #[cfg(feature = "idempotency")]
        if attempt.timed_out() && self.options().idempotent.is_some() {
            self.state.required_mut::<row::idempotent>().idempotency.note_timed_out_attempt();
        }
        let Verdict { retryable, in_doubt, trips, retry_after } =
            assessment.verdict(subject, self.options().rules).narrowed_by(class);
        if in_doubt || attempt.has_doubt_inside() {
            #[cfg(feature = "idempotency")]
            self.secure_outcome(|_| Completion::InDoubt);
            guard::report_doubt();
        }
        let for_policy = Some(P::Kind::view(subject));
        let retryable =
            retryable && self.ask_policy(for_policy, Duration::ZERO, |policy, retry| policy.is_retryable(retry));

        self.record_error(text);
        if in_doubt {
            // Recovery reads the reason from there.
            self.make_state();
        }
        self.notify_listeners(|listener, context| listener.on_error(context, &text));
        let mut failed = FailedAttempt { retryable, in_doubt, retry_after, ..self.failed(&attempt) };
        match attempt.permit.take() {
            Some(permit) if trips.unwrap_or(retryable) => permit.record_failure(|| self.as_breaker_caller()),
            // This error says nothing of the service's health, so its permit is only dropped.
            Some(permit) => failed.freed_probe = permit.is_probe(),
            None => {}
        }
        let mut below = attempt.given_up_inside();
        if class == ErrorClass::RetriedBelow {
            below.set_if_needed(Label::Static("the other side"));
        }
        let wait = self.retry_or_give_up(failed, below, for_policy, text);
        self.notify_listeners(|listener, context| {
            listener.on_failure(&FailureEvent { context, text, view: self.view_of(error, viewer), wait });
        });
        wait
    }

    /// An attempt that has failed in the way that is most open to a retry.
    #[inline]
    fn failed(&self, attempt: &Attempt<'a, N>) -> FailedAttempt {
        let number = self.counter.read(&attempt.number);
        let attempts_before_progress = self.state.get().map_or(0, |state| state.context.attempts_before_progress);
        FailedAttempt {
            number,
            attempts_before_progress,
            round: number,
            rounds_before_progress: attempts_before_progress,
            retryable: true,
            in_doubt: false,
            retry_after: None,
            resets_backoff: self.resets_backoff(attempt),
            freed_probe: false,
            was_retried_below: false,
        }
    }

    /// The error's text: by the template's formatter if the driver defers to that, and else by the driver's own.
    #[inline]
    pub(super) fn text_of<'e>(&self, error: &'e E, own: Formatter<E>, defers: bool) -> ErrorText<'e>
    where
        P::Kind: Covers<E> + 'e,
    {
        // Not asking the template for a text that nobody reads saves it 10 instructions when it fails twice.
        let is_read = cfg!(feature = "tracing") || self.keeps_error_text();
        match self.options().presentation.filter(|_| defers && is_read) {
            Some(presentation) => (presentation.formatter)(P::Kind::view_error(error)),
            None => own(error),
        }
    }

    fn view_of<'e>(&self, error: &'e E, own: Option<Viewer<E>>) -> ErrorView<'e>
    where
        P::Kind: Covers<E> + 'e,
    {
        match (own.map(|viewer| viewer(error)).filter(|view| view.itself.is_some()), self.options().presentation) {
            (Some(view), _) => view,
            (None, Some(presentation)) => (presentation.viewer)(P::Kind::view_error(error)),
            (None, None) => ErrorView::default(),
        }
    }

    #[inline]
    fn keeps_error_text(&self) -> bool {
        self.options().shows_context() || self.options().needs().last_outcome
    }

    /// Keeps the error's text, if anything can read it later.
    #[inline]
    pub(super) fn record_error(&mut self, text: ErrorText<'_>) {
        let options = self.options();
        if !self.keeps_error_text() {
            return;
        }
        self.make_state();
        if let Some(state) = self.state.get_mut() {
            state.context.set_last_error(Some(text.bounded().into()));
            if options.shows_context() {
                state.context.add_error(text.with_causes());
            }
        }
    }

    /// Gives the call its state, if it has room for one and did not need it on entry.
    #[inline]
    fn make_state(&mut self) {
        if self.state.has_room() && self.state.get().is_none() {
            self.state.set_if_needed(CallState::new(self.options().label(), self.clock(), self.options().timeout));
        }
    }

    #[inline]
    fn tell_breaker_of_success(&self, attempt: &mut Attempt<'a, N>) {
        if let Some(permit) = attempt.permit.take() {
            permit.record_success(|| self.as_breaker_caller());
        }
    }

    #[inline]
    fn resets_backoff(&self, attempt: &Attempt<'a, N>) -> bool {
        let (Some(started), Some(reset_after)) = (attempt.started.get(), self.options().reset_after()) else {
            return false;
        };
        self.state.required::<row::reset_after>().now().saturating_sub(*started) >= reset_after
    }

    /// Makes the decision and acts on it. Returns the wait before the next attempt, if there is to be one.
    #[inline]
    fn retry_or_give_up(
        &mut self,
        mut failed: FailedAttempt,
        mut below: Slot<N::Guard, Label>,
        subject: Option<Subject<'_, P::Kind>>,
        text: ErrorText<'_>,
    ) -> Option<Duration> {
        if self.join_round(&mut failed, &mut below) {
            return Some(Duration::ZERO);
        }
        failed.was_retried_below = below.get().is_some();
        match self.decide(failed, subject) {
            Ok(Retry { wait, history }) => {
                self.counter.pass(failed.number);
                self.history.set_if_needed(history);
                self.defer_to_caller(failed.number, KeyState::MayRetry);
                telemetry::retrying(|| self.options().label(), failed.number, wait, text);
                Some(wait)
            }
            Err(reason) => {
                self.stop_retrying(failed.number, reason, text, below.get(), subject.is_some());
                None
            }
        }
    }

    /// Reads all that the decision depends on, makes it, and pays for a retry.
    #[inline]
    fn decide(&self, failed: FailedAttempt, subject: Option<Subject<'_, P::Kind>>) -> Result<Retry, StopReason> {
        let options = self.options();
        check_retryable(failed, options.max_attempts())?;

        let history = failed.history(self.history.get().copied().unwrap_or_default());
        let step = history.step_after(failed.round);
        let chosen = options.backoff.map_or_else(|| self.plan.default_wait(step), |backoff| backoff.wait(step));
        let wait = match failed.retry_after {
            None => chosen,
            Some(hint) => {
                let shortest = options
                    .backoff
                    .map_or_else(|| self.plan.shortest_default_wait(step), |backoff| backoff.shortest_wait(step));
                wait_after_hint(hint, chosen, shortest, self.time_left())
            }
        };
        let mut retry = Retry { wait, history: history.followed_by(chosen) };

        // The clock and the stop signal are read last, since the user's policies may take time or give the signal.
        let circuit_open =
            options.circuit_breaker.is_some_and(|breaker| !failed.freed_probe && !breaker.allows_retry());
        // A `stateful` key outlasts the open circuit, so it must learn whether this was its last attempt.
        let needs_policy = !circuit_open || options.stateful.is_some();
        let conditions = Conditions {
            circuit_open,
            policy_allows: !needs_policy
                || self.ask_policy(subject, retry.wait, |policy, retry| policy.can_retry(retry)),
            max_retry_after: options.max_retry_after(),
            time_left: self.own_time_left(),
            interruption: self.interruption(),
        };
        check_conditions(failed, retry.wait, conditions)?;
        retry.wait = guard::if_it_fits(retry.wait).ok_or(StopReason::TimedOut)?;

        // The attribute refuses this when it is compiled, but a template's call only can now.
        if BLOCKING && !platform::CAN_BLOCK && !retry.wait.is_zero() {
            return Err(StopReason::Refused);
        }

        // The budget is asked last, so that it pays only for a retry which will be made.
        if options.budget.is_some_and(|budget| !budget.take_retry(self.clock().now())) {
            return Err(StopReason::BudgetSpent);
        }
        Ok(retry)
    }

    /// What is left of the call's `timeout`, or of the deadline of the guard above if that ends sooner.
    #[inline]
    pub(super) fn time_left(&self) -> Option<Duration> {
        guard::earlier(self.own_time_left(), guard::time_left())
    }

    #[inline]
    fn own_time_left(&self) -> Option<Duration> {
        self.options().timeout.and_then(|_| self.state.required::<row::timeout>().context.remaining())
    }

    #[inline]
    fn stop_retrying(
        &mut self,
        attempt: u32,
        reason: StopReason,
        text: ErrorText<'_>,
        below: Option<&Label>,
        is_error: bool,
    ) {
        match (self.options().stateful, reason) {
            (None, _) => {}
            (Some(key), StopReason::NotRetryable | StopReason::InDoubt) => key.clear(),
            (Some(_), StopReason::Exhausted | StopReason::RetriedBelow) => {
                // The next call with this key is the one that gives up.
                self.defer_to_caller(attempt, KeyState::Exhausted);
                if reason == StopReason::RetriedBelow {
                    self.tell_guard_if_due(attempt, reason);
                }
                return self.set_reason(StopReason::Deferred);
            }
            (Some(_), _) => self.defer_to_caller(attempt, KeyState::MayRetry),
        }
        self.give_up(attempt, reason, text, below);
        if is_error {
            // A give-up inside is one to the guard above too, whatever this call has stopped for.
            self.tell_guard_if_due(attempt, if below.is_some() { StopReason::RetriedBelow } else { reason });
        }
    }

    /// In a `stateful` call, records the failure under its key. The error then goes to the caller, not to recovery.
    #[inline]
    fn defer_to_caller(&mut self, attempt: u32, key_state: KeyState) {
        let Some(key) = self.options().stateful else { return };
        let state = self.state.required_mut::<row::stateful>();
        let history = KeyHistory {
            attempts: attempt,
            attempts_before_progress: state.context.attempts_before_progress,
            state: key_state,
            last_error: state.context.shared_last_error(),
            waits: *self.history.required::<row::stateful>(),
        };
        key.record_failure(state.now(), history);
        state.skips_recovery = true;
    }
}

//! After an attempt: who is told, whether another follows, and the wait before that.

use alloc::boxed::Box;
use core::{mem, time::Duration};

use super::{
    attempt::{Attempt, AttemptState},
    ending::STREAM_ENDED,
    state::State,
    verdict::{Failure, Verdict},
};
#[cfg(feature = "test-util")]
use crate::time::VirtualClock;
use crate::{
    breaker::{Permit, Snapshot},
    budget::Turn,
    decision::{Conditions, FailedAttempt, Retry, StopReason, check_conditions, check_retryable, wait_after_hint},
    doubt::Unknown,
    error::RetryError,
    idempotency::{KeyVerdict, TransactionLog, set_under_transaction},
    job::{JobRun, JobStep},
    observe::{ErrorText, FailureEvent, Label, ProgressMark, telemetry},
    platform,
    policy::ErasedPolicy,
    stateful::{KeyHistory, KeyState},
    time::Pause,
};

/// A turn of the scheduler costs more than a retry, so the first few retries with no delay do not yield.
const ATTEMPTS_BEFORE_YIELDING: u32 = 3;

/// What follows an attempt.
#[must_use]
pub enum Decision {
    /// Pass this to `wait`, and then begin another attempt.
    Retry(Delay),
    /// The call ends with this attempt's outcome. Its context has the reason.
    Stop,
}

/// What a call waits for before it goes on.
#[derive(Clone, Copy)]
pub enum Delay {
    BeforeRetry(Duration),
    /// Another transaction holds the key. The attempt is made again after this long, and was not counted.
    ForKey(Duration),
    /// Other attempts of the round are still running.
    ForHedges,
}

impl Delay {
    /// Whether `before_retry` is due.
    #[inline]
    pub fn leads_to_retry(self) -> bool {
        matches!(self, Self::BeforeRetry(_))
    }

    pub(super) fn duration(self) -> Duration {
        match self {
            Self::BeforeRetry(duration) | Self::ForKey(duration) => duration,
            Self::ForHedges => Duration::ZERO,
        }
    }
}

/// An attempt that has not succeeded, with what the decision needs beyond the call's state.
struct Setback<'e> {
    text: ErrorText<'e>,
    /// False for a value that `until` has rejected.
    is_error: bool,
    retryable: bool,
    unknown: Option<Unknown>,
    freed_probe: bool,
    policy: Option<&'e dyn ErasedPolicy>,
}

impl<'a> State<'a> {
    /// Ends an attempt. One that began before the call had a state was let in by the breaker as that then stood.
    #[allow(clippy::needless_pass_by_value, reason = "they are dropped here, and not in each caller")]
    #[cold]
    pub(super) fn finish(&mut self, mut attempt: Attempt<'a>, verdict: Verdict<'_>, breaker_was: Snapshot) -> Decision {
        let attempt = attempt.state();
        attempt.stateful = None;
        let began_without_state = attempt.number == 0;
        if began_without_state {
            attempt.number = 1;
            attempt.permit = self.options.circuit_breaker.map(|breaker| Permit::granted(breaker, breaker_was));
        }
        let decision = self.record_outcome(attempt, &verdict);
        set_under_transaction(false);
        decision
    }

    /// Tells all who must know of an outcome, and decides what follows it.
    fn record_outcome(&mut self, attempt: &mut AttemptState<'a>, verdict: &Verdict<'_>) -> Decision {
        self.rounds.in_flight -= 1;
        self.context.attempt = attempt.number;
        if let Some(verdict) = self.options.transaction.and_then(TransactionLog::take_verdict) {
            return self.follow_key(verdict);
        }
        self.end_turn(attempt, verdict);
        self.has_rejected_value = matches!(verdict, Verdict::Rejected(_));
        if self.has_made_progress(attempt) {
            // The attempt and its round count as the first.
            self.context.attempts_before_progress = self.context.attempts_before_progress.max(attempt.number - 1);
            self.rounds.before_progress = self.round().saturating_sub(1);
            self.rounds.has_made_progress = true;
        }
        let delay = match verdict {
            Verdict::Succeeded => {
                self.record_success(attempt);
                None
            }
            Verdict::Rejected(retry_after) => self.record_rejection(attempt, *retry_after),
            Verdict::Failed(failure) => self.record_failure(attempt, failure),
        };
        delay.map_or(Decision::Stop, Decision::Retry)
    }

    /// An attempt that had to be cut off was not healthy, however long it ran.
    fn has_made_progress(&self, attempt: &AttemptState<'a>) -> bool {
        let ran_for =
            attempt.started.filter(|_| !attempt.timed_out()).map(|started| self.now().saturating_sub(started));
        attempt.progress.as_ref().is_some_and(ProgressMark::is_set)
            || ran_for.is_some_and(|ran_for| Some(ran_for) >= self.options.backoff.resets_after())
    }

    /// Goes by what its transaction's key, and not the body, has made of an attempt. That says nothing to the breaker.
    fn follow_key(&mut self, verdict: KeyVerdict) -> Decision {
        match verdict {
            KeyVerdict::Held(pause) if self.interruption().is_none() => {
                self.attempts -= 1;
                return Decision::Retry(Delay::ForKey(pause));
            }
            KeyVerdict::Held(_) => drop(self.refuse(RetryError::InProgress)),
            KeyVerdict::Refused(error) => drop(self.refuse(error)),
            KeyVerdict::Replayed => self.context.stop_reason = Some(StopReason::Replayed),
        }
        Decision::Stop
    }

    fn record_success(&mut self, attempt: &mut AttemptState<'a>) {
        // The key comes before the breaker, whose listeners may panic.
        if let Some(key) = self.options.stateful {
            key.clear();
        }
        self.tell_breaker_of_success(attempt);
        self.context.stop_reason = Some(StopReason::Succeeded);
        self.unknown = None;
        self.tell_job(JobStep::Succeeded);
        if attempt.is_hedge {
            telemetry::hedge_won(&self.context.label, attempt.number);
            self.notify_listeners(|listener, context| listener.on_hedge_won(context));
        }
        self.notify_listeners(|listener, context| listener.on_success(context));
        // A hedge is no retry.
        telemetry::succeeded(&self.context.label, self.round());
    }

    /// A value that `until` rejects is retried, but the service did answer, so to the breaker it is a success. The body has
    /// got over any give-up inside it, so that does not end the polling.
    fn record_rejection(&mut self, attempt: &mut AttemptState<'a>, retry_after: Option<Duration>) -> Option<Delay> {
        self.tell_breaker_of_success(attempt);
        self.forget_refusal();
        self.rounds.retry_after = self.rounds.retry_after.max(retry_after);
        let text = ErrorText::Plain(if self.options.has_until { "`until` rejected the value" } else { STREAM_ENDED });
        let unknown = attempt.inside.gravest();
        let setback = Setback { text, is_error: false, retryable: true, unknown, freed_probe: false, policy: None };
        self.retry_or_give_up(&setback)
    }

    fn record_failure(&mut self, attempt: &mut AttemptState<'a>, failure: &Failure<'_>) -> Option<Delay> {
        let Failure { text, view, .. } = *failure;
        self.runtime_error = attempt.timed_out().then(|| Box::new(RetryError::AttemptTimedOut));
        let unknown = attempt.inside.gravest().max(failure.in_doubt.then_some(Unknown::InDoubt));
        // All of this comes before a listener or a policy can panic.
        self.forget_refusal();
        self.unknown = self.unknown.max(unknown).max(failure.may_have_run.then_some(Unknown::InDoubt));
        if unknown == Some(Unknown::InDoubt) {
            self.skips_recovery |= self.has_lost_lease();
            self.options.transaction.inspect(|log| log.note_doubt());
        }
        match &mut self.claim {
            Some(claim) if unknown == Some(Unknown::InDoubt) => claim.end_in_doubt(),
            Some(claim) => claim.note_attempt_failed(attempt.timed_out(), self.unknown == Some(Unknown::InDoubt)),
            None => {}
        }
        let policy = failure.policy.as_deref();
        let retryable = failure.retryable
            && self.policy(policy).is_none_or(|policy| policy.is_retryable(self.question(Duration::ZERO)));
        let retryable = retryable || self.options.job.is_some_and(JobRun::has_failed_commit);

        self.record_error(text);
        self.notify_listeners(|listener, context| listener.on_error(context, &text));
        let (mut freed_probe, failing_since) = (false, self.last_counted_failure.take());
        match attempt.permit.take() {
            Some(permit) if failure.trips.unwrap_or(retryable) => {
                let job = self.options.job.map(|job| self.as_failed_job(job, retryable && unknown.is_none()));
                self.last_counted_failure =
                    Some(permit.record_failure(self.options.as_breaker_caller(), failing_since, job));
            }
            // This error says nothing of the service's health, so its permit is only dropped.
            Some(permit) => freed_probe = permit.is_probe(),
            None => {}
        }
        self.rounds.retry_after = self.rounds.retry_after.max(failure.retry_after);
        if self.rounds.given_up_below.is_none() {
            let other_side = failure.was_retried_below.then_some(Label::Static("the other side"));
            let own_guard = attempt.guard.as_ref().filter(|_| self.options.is_guard());
            self.rounds.given_up_below = other_side.or_else(|| own_guard?.given_up()).map(Box::new);
        }
        let setback = Setback { text, is_error: true, retryable, unknown, freed_probe, policy };
        let delay = self.retry_or_give_up(&setback);
        self.notify_listeners(|listener, context| {
            listener.on_failure(&FailureEvent { context, text, view, wait: delay.map(Delay::duration) });
        });
        delay
    }

    /// Keeps the error's text, if anything can read it later.
    pub(super) fn record_error(&mut self, text: ErrorText<'_>) {
        self.options.job.inspect(|job| job.note_error(text));
        if self.options.may_end_after_wait() {
            // A `stateful` call keeps it for the text of `Exhausted`, which has no causes.
            let kept =
                if self.options.stateful.is_some() { text.without_secrets(&text.bounded()) } else { text.for_log() };
            self.error_for_log = Some(kept.into());
        }
        if self.shows_context {
            self.context.set_last_error(Some(text.bounded().into()));
            self.context.add_error(text.with_causes());
        }
    }

    pub(super) fn tell_breaker_of_success(&mut self, attempt: &mut AttemptState<'a>) {
        self.last_counted_failure = None;
        if let Some(permit) = attempt.permit.take() {
            permit.record_success(self.options.as_breaker_caller());
        }
    }

    /// Makes the decision for the round, once that is over, and acts on it.
    fn retry_or_give_up(&mut self, setback: &Setback<'_>) -> Option<Delay> {
        if self.has_attempts_in_flight() && setback.retryable && !setback.unknown.is_some_and(Unknown::bars_retry) {
            return Some(Delay::ForHedges);
        }
        self.context.attempt = self.attempts;
        let below = self.rounds.given_up_below.take();
        let failed = FailedAttempt {
            number: self.attempts,
            attempts_before_progress: self.context.attempts_before_progress,
            round: self.round(),
            rounds_before_progress: self.rounds.before_progress,
            retryable: setback.retryable,
            unknown: setback.unknown,
            retry_after: self.rounds.retry_after.take(),
            freed_probe: setback.freed_probe,
            was_retried_below: below.is_some(),
            has_made_progress: mem::take(&mut self.rounds.has_made_progress),
        };
        match self.decide(failed, setback.policy) {
            Ok(Retry { wait, history }) => {
                self.history = history;
                self.defer_to_caller(KeyState::MayRetry);
                telemetry::retrying(&self.context.label, self.attempts, wait, setback.text);
                Some(Delay::BeforeRetry(wait))
            }
            Err(reason) => {
                self.stop_retrying(reason, setback, below.as_deref());
                None
            }
        }
    }

    fn has_attempts_in_flight(&self) -> bool {
        self.rounds.in_flight > 0
    }

    /// Reads all that the decision depends on, makes it, and pays for a retry.
    fn decide(&mut self, failed: FailedAttempt, policy: Option<&dyn ErasedPolicy>) -> Result<Retry, StopReason> {
        let options = self.options;
        check_retryable(failed, options.max_attempts())?;

        let history = failed.history(self.history);
        let step = history.step_after(failed.round);
        let chosen = options.backoff.wait(step);
        let wait = failed.retry_after.map_or(chosen, |hint| {
            // A call that is to be first after a pause cannot be spread.
            let shortest = options.backoff.shortest_wait(step).filter(|_| self.rounds.pause_in_line.is_none());
            wait_after_hint(hint, chosen, shortest, self.patience())
        });

        // The clock and the stop signal are read last, since the user's policies may take time or give the signal.
        // An open breaker only postpones a job.
        let breaker = options.circuit_breaker.filter(|_| options.job.is_none());
        let circuit_open = breaker.is_some_and(|breaker| !failed.freed_probe && !breaker.allows_retry());
        // A `stateful` key outlasts the open circuit, so it must learn whether this was its last attempt.
        let policy = self.policy(policy).filter(|_| !circuit_open || options.stateful.is_some());
        let conditions = Conditions {
            circuit_open,
            policy_allows: policy.is_none_or(|policy| policy.can_retry(self.question(wait))),
            max_retry_after: options.max_retry_after(chosen),
            patience: self.patience(),
            interruption: self.interruption(),
        };
        check_conditions(failed, wait, conditions)?;

        // The budget is asked last, so that it pays only for a retry which will be made.
        let wait = match options.budget.filter(|_| failed.needs_budget()) {
            Some(budget) => {
                let booking = budget.take_retry(self.now(), conditions.patience, options.max_attempts());
                let booking = booking.ok_or(StopReason::BudgetSpent)?;
                self.budget_turn = Turn::after(wait, booking);
                wait.max(booking.wait)
            }
            None => wait,
        };
        // The attribute refuses this when it is compiled, but a template's call only can now.
        if options.is_blocking && !platform::CAN_BLOCK && !wait.is_zero() {
            return Err(StopReason::Refused);
        }
        Ok(Retry { wait, history: history.followed_by(chosen) })
    }

    fn stop_retrying(&mut self, reason: StopReason, setback: &Setback<'_>, below: Option<&Label>) {
        match (self.options.stateful, reason) {
            (None, _) => {}
            (Some(key), StopReason::InDoubt) if self.options.keeps_doubt_in_table() => key.record_doubt(),
            (Some(key), StopReason::NotRetryable | StopReason::InDoubt) => key.clear_unless_in_doubt(),
            (Some(_), StopReason::Exhausted | StopReason::RetriedBelow) => {
                // The next call with this key is the one that gives up.
                self.defer_to_caller(KeyState::Exhausted);
                if reason == StopReason::RetriedBelow {
                    self.tell_guard_if_due(reason);
                }
                self.context.stop_reason = Some(StopReason::Deferred);
                return;
            }
            (Some(_), _) => self.defer_to_caller(KeyState::MayRetry),
        }
        self.give_up(reason, setback.text, below);
        if setback.is_error {
            // A give-up inside is one to the guard above too, whatever this call has stopped for.
            self.tell_guard_if_due(if below.is_some() { StopReason::RetriedBelow } else { reason });
        }
    }

    /// In a `stateful` call, records the failure under its key. The error then goes to the caller, not to recovery.
    fn defer_to_caller(&mut self, state: KeyState) {
        let Some(key) = self.options.stateful else { return };
        let history = KeyHistory {
            attempts: self.attempts,
            attempts_before_progress: self.context.attempts_before_progress,
            state,
            last_error: self.error_for_log.clone(),
            waits: self.history,
            was_counted_by_breaker: self.last_counted_failure.is_some(),
            is_held: true,
        };
        key.record_failure(self.now(), history);
        self.skips_recovery = true;
    }

    /// Starts the wait. In a sync call it is over when this returns.
    pub(super) fn wait(&mut self, delay: Delay) -> Pause {
        match delay {
            Delay::ForHedges => return Pause::OVER,
            Delay::BeforeRetry(wait) => self.notify_listeners(|listener, context| listener.on_wait(context, wait)),
            Delay::ForKey(_) => {}
        }
        let (options, duration) = (self.options, delay.duration());
        if options.job.is_some() {
            self.tell_job(JobStep::Retry(duration));
            return Pause::OVER;
        }
        #[cfg(feature = "test-util")]
        if let Some(clock) = VirtualClock::current() {
            clock.record_wait(duration);
        }
        let pause_in_line = self.rounds.pause_in_line.take();
        let pause = if let Some((turn, budget)) = self.budget_turn.take().zip(options.budget) {
            turn.wait(budget, &self.context.clock, options.stop)
        } else if pause_in_line >= Some(duration) {
            // Were it to come late to the line, a younger call would take what the service has to give.
            Pause::OVER
        } else if !duration.is_zero() {
            Pause::new(&self.context.clock, duration, options.stop)
        } else if !options.is_blocking && self.attempts >= ATTEMPTS_BEFORE_YIELDING {
            Pause::yielding(options.sleeper.is_some())
        } else {
            Pause::OVER
        };
        // The next attempt of a `stateful` call is another call's.
        if options.stateful.is_some() { pause } else { self.wait_for_turn(pause, duration) }
    }
}

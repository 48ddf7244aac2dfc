//! The end of a call that has not succeeded: who hears of it, and what recovery needs to know.

use alloc::boxed::Box;
use core::time::Duration;

use super::state::State;
use crate::{
    breaker::CircuitBreaker,
    decision::StopReason,
    doubt::Unknown,
    error::RetryError,
    guard,
    idempotency::TransactionLog,
    job::JobStep,
    observe::{ErrorText, Label, telemetry},
};

pub(super) const STREAM_ENDED: &str = "the stream ended";

/// What recovery needs to know about how the attempts ended.
#[derive(Default)]
pub(crate) struct Ending {
    pub(crate) skips_recovery: bool,
    pub(crate) in_doubt: bool,
    pub(crate) was_stopped: bool,
    /// The name of a `RetryError` variant that a fallback must have among its matchers.
    pub(crate) required_name: Option<&'static str>,
    pub(crate) runtime_error: Option<RetryError>,
}

impl State<'_> {
    /// Records that the call ends with `error` and no further attempt, and gives the error back.
    pub(super) fn refuse(&mut self, error: RetryError) -> RetryError {
        let reason = match error {
            RetryError::CircuitOpen => StopReason::CircuitOpen,
            RetryError::Exhausted { .. } if self.context.remaining() == Some(Duration::ZERO) => StopReason::TimedOut,
            RetryError::Exhausted { .. } => StopReason::Exhausted,
            RetryError::InProgress => StopReason::InProgress,
            RetryError::InDoubt => StopReason::InDoubt,
            RetryError::KeyReused => StopReason::KeyReused,
            RetryError::Throttled => self.interruption().unwrap_or(StopReason::Throttled),
            _ => StopReason::Refused,
        };
        self.has_rejected_value = false;
        self.unknown = self.unknown.max(error.reserved_name().map(|_| Unknown::Refused));
        let has_not_run = self.attempts == 0 || self.options.stateful.is_some();
        match self.options.circuit_breaker.filter(|_| reason == StopReason::CircuitOpen && has_not_run) {
            // An open breaker refuses every call, and has logged that once.
            Some(breaker) => {
                self.note_reason(reason);
                telemetry::refused_by_breaker(&self.context.label, &breaker.shared_name());
            }
            None => self.give_up(reason, ErrorText::Display(&error), None),
        }
        self.tell_guard_if_due(reason);
        if let Some(key) = self.options.stateful {
            key.set_ends_round(reason == StopReason::Exhausted);
        }
        self.runtime_error = Some(Box::new(error.clone()));
        error
    }

    /// Whether the call ends with its last outcome, now that the wait after that is over.
    pub(super) fn ends_after_wait(&mut self, is_error: bool) -> bool {
        if self.options.stateful.is_some() || self.options.job.is_some() {
            self.context.stop_reason = Some(StopReason::Deferred);
            return true;
        }
        let missed_turn = self.has_missed_turn().then_some(StopReason::Throttled);
        let Some(reason) = self.interruption().or(missed_turn) else { return false };
        let last_error = self.error_for_log.clone();
        self.give_up(reason, ErrorText::Display(&last_error.as_deref().unwrap_or_default()), None);
        if is_error {
            self.tell_guard_if_due(reason);
        }
        true
    }

    /// Ends a call whose `before_retry` has failed or has used up the time.
    pub(super) fn end_after_hook(&mut self, reason: StopReason, text: ErrorText<'_>) {
        if reason == StopReason::BeforeRetryFailed {
            self.runtime_error = None;
            self.record_error(text);
            // The hook's error is the call's last, as one that is not retryable would be.
            if let Some(key) = self.options.stateful {
                key.clear_unless_in_doubt();
                self.skips_recovery = false;
            }
        }
        self.give_up(reason, text, None);
        self.tell_guard_if_due(reason);
    }

    /// Tells the context and the logs. `below` is the label of a call that has given up inside the last attempt.
    pub(super) fn give_up(&mut self, reason: StopReason, text: ErrorText<'_>, below: Option<&Label>) {
        self.note_reason(reason);
        telemetry::gave_up(&self.context.label, self.attempts, reason, text, below);
    }

    fn note_reason(&mut self, reason: StopReason) {
        self.context.stop_reason = Some(reason);
        // A fallback may need the place that the call has been given and will not use.
        self.ticket = None;
        match reason {
            StopReason::InDoubt => self.unknown = Some(Unknown::InDoubt),
            StopReason::InProgress => self.unknown = self.unknown.max(Some(Unknown::InProgress)),
            _ => {}
        }
        self.tell_job(JobStep::GiveUp { in_doubt: self.unknown == Some(Unknown::InDoubt) });
        if reason == StopReason::CircuitOpen {
            self.context.set_refused_by(self.options.circuit_breaker.map(CircuitBreaker::shared_name));
        }
    }

    /// The error of a call whose retries have ended on a value that `until` has rejected, or on the end of a stream that reconnects.
    pub(super) fn not_ready(&mut self) -> Option<RetryError> {
        let reason = self.context.stop_reason.filter(|_| self.has_rejected_value)?;
        let error = match reason {
            _ if self.options.has_until => RetryError::NotReady,
            StopReason::Stopped => return None,
            StopReason::CircuitOpen => RetryError::CircuitOpen,
            StopReason::Throttled => RetryError::Throttled,
            _ => RetryError::Exhausted {
                attempts: self.context.counted_attempts(),
                last_error: Some(STREAM_ENDED.into()),
            },
        };
        self.tell_guard_if_due(reason);
        self.runtime_error = Some(Box::new(error.clone()));
        Some(error)
    }

    /// Tells the guard above of a call that ends in an error, unless that was its first and is still worth a retry.
    pub(super) fn tell_guard_if_due(&mut self, reason: StopReason) {
        // A hedge is no retry, unless it has taken the place of the last one.
        let tries = if reason == StopReason::Exhausted { self.attempts } else { self.round() };
        if tries <= 1 && !reason.stops_the_guard_above() {
            return;
        }
        if self.options.has_recovery {
            self.has_unreported_give_up = true;
        } else {
            guard::report_give_up(&self.context.label);
        }
    }

    pub(super) fn ending(&self) -> Ending {
        Ending {
            skips_recovery: self.skips_recovery,
            in_doubt: self.unknown.is_some()
                || self.options.transaction.is_some_and(TransactionLog::has_unanswered_commit),
            was_stopped: self.context.stop_reason == Some(StopReason::Stopped),
            required_name: match self.runtime_error.as_deref() {
                // The message has not run, and a catch-all would take it for one that cannot.
                Some(RetryError::CircuitOpen) if self.options.stateful.is_some() => Some("CircuitOpen"),
                Some(RetryError::Throttled) if self.options.stateful.is_some() => Some("Throttled"),
                error => error.and_then(RetryError::reserved_name),
            },
            runtime_error: self.runtime_error.as_deref().cloned(),
        }
    }

    /// Unless the recover function that is about to run returns a value, an exhausted key stays so.
    pub(super) fn start_recovery(&self) {
        self.options.job.inspect(|job| job.note_recovery());
        if let Some(key) = self.options.stateful {
            key.set_ends_round(false);
        }
    }

    pub(super) fn record_recovery(&mut self, gave_value: bool) {
        if let Some(key) = self.options.stateful {
            key.set_ends_round(gave_value);
        }
        if gave_value {
            self.forget_refusal();
        }
        self.context.recovered = gave_value;
        telemetry::recovered(&self.context.label, gave_value);
    }

    /// Unlike a doubt, a refusal matters only while it may be what the call ends with.
    pub(super) fn forget_refusal(&mut self) {
        self.unknown.take_if(|unknown| *unknown == Unknown::Refused);
    }

    /// Tells the guard above what was held back in case recovery would give a value, which it has not.
    pub(super) fn end_unrecovered(&self) {
        if self.has_unreported_give_up {
            guard::report_give_up(&self.context.label);
        }
    }
}

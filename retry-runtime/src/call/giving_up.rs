//! Who hears that a call makes no more attempts: its context, the logs, and the guard above.

use super::{
    needs::Needs,
    options::{Plan, row},
    state::{Call, GiveUp},
};
use crate::{
    breaker::CircuitBreaker,
    decision::StopReason,
    guard,
    observe::{ErrorText, Label, telemetry},
};

impl<'a, P: Plan<'a, T>, N: Needs, T, E, const BLOCKING: bool> Call<'a, P, N, T, E, BLOCKING> {
    /// `below` is the label of a call that has given up inside the last attempt.
    #[inline]
    pub(super) fn give_up(&mut self, attempts: u32, reason: StopReason, text: ErrorText<'_>, below: Option<&Label>) {
        self.set_reason(reason);
        if let (StopReason::CircuitOpen, Some(state)) = (reason, self.state.get_mut()) {
            state.context.set_refused_by(self.plan.options().circuit_breaker.map(CircuitBreaker::shared_name));
        }
        telemetry::gave_up(|| self.options().label(), attempts, reason, text, below);
    }

    /// Tells the guard above of a call that ends in an error, unless that was its first and is still worth a retry.
    #[inline]
    pub(super) fn tell_guard_if_due(&mut self, attempts: u32, reason: StopReason) {
        // A hedge is no retry, unless it has taken the place of the last one.
        let tries = if reason == StopReason::Exhausted { attempts } else { self.rounds_in(attempts) };
        if tries <= 1 && !reason.stops_the_guard_above() {
            return;
        }
        if self.options().recovery.is_some() {
            self.unreported_give_up.set::<row::recovery>(GiveUp);
        } else {
            self.tell_guard();
        }
    }

    /// Passes on the result of a call that has recover functions, whether or not one of them has run.
    #[inline]
    pub fn after_recovery(&mut self, result: Result<T, E>) -> Result<T, E> {
        if self.unreported_give_up.take().is_some() && result.is_err() {
            self.tell_guard();
        }
        result
    }

    #[inline]
    fn tell_guard(&self) {
        guard::report_give_up(self.options().label());
    }
}

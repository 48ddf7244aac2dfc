//! A *round* is an attempt and its hedges. Once all of them have failed, they are retried as one.
//!
//! Without hedging, each attempt is a round.

use super::{
    needs::Needs,
    options::Plan,
    slot::Slot,
    state::{Call, Hedging},
};
use crate::{decision::FailedAttempt, observe::Label};

impl<'a, P: Plan<'a, T>, N: Needs, T, E, const BLOCKING: bool> Call<'a, P, N, T, E, BLOCKING> {
    /// The option is asked first, so that this is a constant `None` without it.
    #[inline]
    pub(super) fn hedging(&self) -> Option<&Hedging> {
        self.options().hedge?;
        self.state.get()?.hedging.as_deref()
    }

    #[inline]
    fn hedging_mut(&mut self) -> Option<&mut Hedging> {
        self.options().hedge?;
        self.state.get_mut()?.hedging.as_deref_mut()
    }

    /// How many rounds this many of the call's attempts make.
    #[inline]
    pub(super) fn rounds_in(&self, attempts: u32) -> u32 {
        attempts.saturating_sub(self.hedging().map_or(0, |hedging| hedging.hedges))
    }

    /// Whether the call goes on with other attempts of the same round, and so has no wait to make.
    #[inline]
    pub(super) fn has_rivals(&self) -> bool {
        self.hedging().is_some_and(|hedging| hedging.has_rivals)
    }

    /// Whether the wait that comes next leads to a retry. One for a rival, or for a key that is held, does not.
    #[inline]
    pub(super) fn waits_to_retry(&self) -> bool {
        #[cfg(feature = "idempotency")]
        if self.options().transaction.is_some_and(crate::idempotency::TransactionLog::is_waiting_for_key) {
            return false;
        }
        !self.has_rivals()
    }

    /// Notes how the attempt stands that is about to be reported.
    pub(super) fn note_end_in_race(&mut self, is_hedge: bool, has_rivals: bool) {
        if let Some(hedging) = self.hedging_mut() {
            (hedging.is_hedge, hedging.has_rivals) = (is_hedge, has_rivals);
        }
    }

    /// Notes that the attempt with this `number` has got somewhere, so that it and its round count as the first.
    #[inline]
    pub(super) fn note_progress(&mut self, number: u32) {
        let earlier_rounds = self.rounds_in(self.counter.attempts_made()).saturating_sub(1);
        if let Some(state) = self.state.get_mut() {
            state.context.attempts_before_progress = state.context.attempts_before_progress.max(number - 1);
        }
        if let Some(hedging) = self.hedging_mut() {
            hedging.rounds_before_progress = earlier_rounds;
        }
    }

    /// Adds a failure to its round. Returns true if the round goes on; else `failed` and `below` now stand for all of it.
    #[inline]
    pub(super) fn join_round(&mut self, failed: &mut FailedAttempt, below: &mut Slot<N::Guard, Label>) -> bool {
        let attempts = self.counter.attempts_made();
        let Some(hedging) = self.hedging_mut() else { return false };
        hedging.retry_after = hedging.retry_after.max(failed.retry_after);
        hedging.given_up_below = hedging.given_up_below.take().or(below.take());
        hedging.has_rivals &= failed.retryable && !failed.in_doubt;
        if hedging.has_rivals {
            return true;
        }
        *failed = FailedAttempt {
            number: attempts,
            round: attempts - hedging.hedges,
            rounds_before_progress: hedging.rounds_before_progress,
            retry_after: hedging.retry_after.take(),
            ..*failed
        };
        *below = Slot::if_needed(hedging.given_up_below.take());
        self.set_latest_attempt(attempts);
        false
    }
}

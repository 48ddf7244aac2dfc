//! A call whose attempts are transactions: what it tells them, and what it makes of their key's verdict.

use super::{
    needs::Needs,
    options::{Plan, row},
    state::Call,
};
use crate::{
    decision::StopReason,
    idempotency::{KeyVerdict, TransactionLog, Waiting},
};

impl<'a, P: Plan<'a, T>, N: Needs, T, E, const BLOCKING: bool> Call<'a, P, N, T, E, BLOCKING> {
    pub fn waiting_for_key(&self) -> Waiting {
        let context = self.state.required::<row::transaction>().context.snapshot();
        Waiting { context, stop: self.options().stop.cloned() }
    }

    /// Ends the call if the key, and not the body, has decided the attempt. That says nothing to the breaker.
    #[inline]
    pub(super) fn ends_by_key(&mut self) -> bool {
        let Some(verdict) = self.options().transaction.and_then(TransactionLog::take_verdict) else { return false };
        if let Some(key) = self.options().stateful.filter(|_| matches!(verdict, KeyVerdict::Replayed)) {
            key.clear();
        }
        match verdict {
            KeyVerdict::Replayed => self.set_reason(StopReason::Replayed),
            KeyVerdict::Refused(error) => drop(self.refuse::<row::transaction>(error)),
        }
        true
    }
}

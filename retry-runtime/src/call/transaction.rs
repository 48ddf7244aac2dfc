//! A call whose attempts are transactions: what it makes of their key's verdict.

use core::{ops::ControlFlow, time::Duration};

use super::{
    needs::Needs,
    numbering::Counter,
    options::{Plan, row},
    state::Call,
};
use crate::{
    decision::StopReason,
    error::RetryError,
    idempotency::{KeyVerdict, TransactionLog},
};

impl<'a, P: Plan<'a, T>, N: Needs, T, E, const BLOCKING: bool> Call<'a, P, N, T, E, BLOCKING> {
    /// Breaks if the key, and not the body, has decided the attempt with this `number`: with the wait before that is made
    /// again, or with `None` to end the call. Neither says anything to the breaker.
    #[inline]
    pub(super) fn judge_by_key(&mut self, number: u32) -> ControlFlow<Option<Duration>> {
        match self.options().transaction.and_then(TransactionLog::take_verdict) {
            None => return ControlFlow::Continue(()),
            Some(KeyVerdict::Held(pause)) if self.interruption().is_none() => {
                self.counter = Counter::after(number - 1);
                return ControlFlow::Break(Some(pause));
            }
            Some(KeyVerdict::Held(_)) => drop(self.refuse::<row::transaction>(RetryError::InProgress)),
            Some(KeyVerdict::Refused(error)) => drop(self.refuse::<row::transaction>(error)),
            Some(KeyVerdict::Replayed) => self.set_reason(StopReason::Replayed),
        }
        ControlFlow::Break(None)
    }
}

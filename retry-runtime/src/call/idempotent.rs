//! Around the attempts: claiming the idempotency key, and telling the store how they ended.

use super::{
    needs::Needs,
    options::{Plan, row},
    state::{Call, CallState},
};
use crate::{
    error::RetryError,
    idempotency::{Admission, Codec, Completion},
    time::{Pause, poll_once},
};

impl<'a, P: Plan<'a, T>, N: Needs, T, E, const BLOCKING: bool> Call<'a, P, N, T, E, BLOCKING> {
    /// Whether the idempotency key lets the body run. Without a key, it may.
    #[inline]
    pub(super) fn check_key(&mut self) -> Result<Admission<T>, RetryError> {
        let Some(idempotent) = self.options().idempotent else { return Ok(Admission::Run) };
        let shows_key = self.options().shows_context();
        let state = self.state.required_mut::<row::idempotent>();
        if shows_key {
            state.context.idempotency_key.get_or_insert_with(|| idempotent.request.key());
        }
        state.idempotency.admit(idempotent.codec)
    }

    /// Notes an outcome that the store must have, before a listener or a policy can panic.
    #[inline]
    pub(super) fn secure_outcome(&mut self, completion: impl FnOnce(Codec<T>) -> Completion) {
        let Some(idempotent) = self.options().idempotent else { return };
        let state = self.state.required_mut::<row::idempotent>();
        state.skips_recovery |= state.has_lost_lease();
        state.idempotency.complete(|| completion(idempotent.codec));
    }

    /// Notes that the attempts have ended, in a failure unless [`Self::secure_outcome`] has said otherwise.
    /// Returns whether the store has yet to be told.
    #[inline]
    pub(super) fn complete_key(&mut self) -> bool {
        self.secure_outcome(|_| Completion::Failed);
        self.options().idempotent.is_some() && self.state.required::<row::idempotent>().idempotency.is_completing()
    }

    pub(super) fn ask_store(&mut self) -> Pause<'_> {
        let options = self.options();
        let Some(idempotent) = options.idempotent else { return Pause::OVER };
        let CallState { context, idempotency, .. } = self.state.required_mut::<row::idempotent>();
        let operation = idempotency.ask_store(idempotent.request, &context.clock, context.remaining(), options.stop);
        if BLOCKING {
            poll_once(operation);
            return Pause::OVER;
        }
        Pause::until(operation)
    }
}

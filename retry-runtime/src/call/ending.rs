//! After the last attempt: what the caller's error and its recovery need from the call.

use super::{kept_error::KeptError, needs::Needs, options::Plan, state::Call};
use crate::{
    decision::StopReason,
    error::RetryError,
    matching::{Covers, ErrorRules},
    observe::{Progress, telemetry},
};

/// What recovery needs to know about how the attempts ended.
pub(crate) struct Ending {
    pub(crate) skips_recovery: bool,
    pub(crate) in_doubt: bool,
    pub(crate) runtime_error: Option<RetryError>,
}

impl<'a, P: Plan<'a, T>, N: Needs, T, E, const BLOCKING: bool> Call<'a, P, N, T, E, BLOCKING> {
    /// Turns `error` into an `E` with the template's `map_error`, or gives it back if there is none.
    #[inline]
    pub fn map_error(&self, error: RetryError) -> Result<E, RetryError>
    where
        P::Kind: Covers<E>,
    {
        match self.rules().and_then(|rules| rules.map_error.as_ref()) {
            Some(map_error) => Ok(map_error(error).into_error()),
            None => Err(error),
        }
    }

    #[inline]
    pub(crate) fn rules(&self) -> Option<&'a ErrorRules<P::Kind>> {
        self.options().rules
    }

    pub(crate) fn ending(&self) -> Ending {
        let state = self.state.get();
        let in_doubt = state.is_some_and(|state| state.context.stop_reason == Some(StopReason::InDoubt));
        #[cfg(feature = "idempotency")]
        let in_doubt = in_doubt
            || self.options().transaction.is_some_and(crate::idempotency::TransactionLog::has_unanswered_commit);
        Ending {
            skips_recovery: state.is_some_and(|state| state.skips_recovery),
            in_doubt,
            runtime_error: self.runtime_error.get().map(KeptError::to_error),
        }
    }

    /// Notes that a recover function is about to run. Unless it returns a value, an exhausted key stays so.
    #[inline]
    pub fn start_recovery(&mut self) {
        self.progress = Progress::UNDER_WAY;
        if let Some(key) = self.options().stateful {
            key.set_ends_round(false);
        }
    }

    /// Notes what recovery has returned, and passes it on.
    pub fn recovered(&mut self, result: Result<T, E>) -> Result<T, E> {
        self.progress = Progress::ENDED;
        if let Some(key) = self.options().stateful {
            key.set_ends_round(result.is_ok());
        }
        if let Some(state) = self.state.get_mut() {
            state.context.recovered = result.is_ok();
        }
        telemetry::recovered(|| self.options().label(), result.is_ok());
        result
    }
}

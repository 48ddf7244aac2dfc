//! What can refuse an attempt before it starts, and how the refusal becomes the caller's error.

use super::{
    call::Call,
    memory::{Detailed, Memory},
    plan::Plan,
};
use crate::{
    ConfigError, RetryError, StopReason, config::rules, observe::ErrorText, shared::stateful::Standing,
    template::Covers,
};

impl<P: Plan, M: Memory, const BLOCKING: bool> Call<P, M, BLOCKING> {
    /// Starts an attempt, unless something refuses it.
    #[inline]
    pub fn admit(&mut self) -> Result<(), RetryError> {
        if BLOCKING && self.plan.attempt_timeout().is_some() {
            let message = "the template has an `attempt_timeout`, which cannot cancel sync code; give this call a template without it";
            return Err(self.refuse(RetryError::Config(ConfigError::new(message))));
        }
        let before = match self.memory.get() {
            Some(detail) if detail.stateful.is_some() => self.count_stateful().map_err(|error| self.refuse(error))?,
            _ => Standing::default(),
        };
        if let Some(breaker) = self.plan.breaker() {
            let mut permit = breaker.current();
            if !permit.is_closed() {
                let Some(probe) = breaker.admit_probe(self.caller()) else {
                    self.uncount_stateful(before);
                    return Err(self.refuse(RetryError::CircuitOpen));
                };
                permit = probe;
            }
            if let Some(held) = self.memory.permit() {
                *held = permit;
            }
        }
        self.begin();
        Ok(())
    }

    #[inline]
    pub(super) fn refuse(&mut self, error: RetryError) -> RetryError {
        let reason = match error {
            RetryError::CircuitOpen => StopReason::CircuitOpen,
            RetryError::Exhausted { .. } => StopReason::Exhausted,
            _ => StopReason::Refused,
        };
        self.give_up(self.attempt - 1, reason, ErrorText::Display(&error));
        self.remember(|detail| detail.made = Some(error.clone()));
        error
    }

    /// Converts with the template's `map_error`, if there is one.
    #[inline]
    pub fn convert_or<E>(&self, error: RetryError, fallback: impl FnOnce(RetryError) -> E) -> E
    where
        P::Kind: Covers<E>,
    {
        match self.plan.rules().and_then(|rules| rules.map_error.as_ref()) {
            Some(map_error) => map_error(error).into_error(),
            None => fallback(error),
        }
    }

    /// For errors that only the template's own options can make.
    pub fn convert<E>(&self, error: RetryError) -> E
    where
        P::Kind: Covers<E>,
    {
        self.convert_or(error, |_| unreachable!("a template that can make an error is only built with `map_error`"))
    }

    /// A template's options are not known when the attribute is checked, so they are checked here.
    pub(super) fn check_conflicts(&self, keyed: &str, has_until: bool) -> Result<(), RetryError> {
        let others = [
            ("timeout", self.plan.timeout().is_some()),
            ("budget", self.plan.budget().is_some()),
            ("until", has_until),
        ];
        let conflict = others.into_iter().filter(|&(_, set)| set).find_map(|(other, _)| rules::conflict(keyed, other));
        conflict.map_or(Ok(()), |message| Err(RetryError::Config(ConfigError::new(message))))
    }
}

impl<P: Plan, const BLOCKING: bool> Call<P, Detailed, BLOCKING> {
    /// `until` is the one option of a template's call that its plan does not show.
    pub(crate) fn refuse_until_beside(&mut self, keyed: &str) -> Result<(), RetryError> {
        self.check_conflicts(keyed, true).map_err(|error| self.refuse(error))
    }
}

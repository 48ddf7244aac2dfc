//! What can refuse an attempt before it starts, and how the refusal becomes the caller's error.

use std::{mem, time::Duration};

use super::{
    call::Call,
    decision::{is_counted_out, policy_declines},
    memory::{Detailed, Memory},
    plan::Plan,
};
use crate::{
    ConfigError, RetryError, StopReason,
    config::rules,
    observe::ErrorText,
    shared::stateful::{History, Standing, StatefulKey},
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
                    self.update_stateful(|history| {
                        history.attempts = history.attempts.saturating_sub(1);
                        history.standing = before;
                    });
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

    /// Counts this attempt before it runs, so that a panic counts too. Returns how the key stood.
    #[cold]
    fn count_stateful(&mut self) -> Result<Standing, RetryError> {
        self.check_conflicts("stateful", false)?;
        let count = |history: &mut History| {
            let counted = History {
                attempts: history.attempts.saturating_add(1),
                standing: Standing::Unreported,
                ..history.clone()
            };
            mem::replace(history, counted)
        };
        let History { attempts, standing, last_error, waits } = self.update_stateful(count).unwrap_or_default();
        self.attempt = attempts.saturating_add(1);
        self.memory.set_waits(waits);
        self.remember(|detail| {
            detail.context.attempt = attempts.max(1);
            detail.context.last_error.clone_from(&last_error);
        });
        let exhausted = match standing {
            Standing::MayRetry => false,
            Standing::Exhausted => true,
            Standing::Unreported => {
                let context = self.memory.get().map(|detail| &detail.context);
                is_counted_out(&self.plan, attempts) || policy_declines(&self.plan, context, None, Duration::ZERO)
            }
        };
        if exhausted {
            self.update_stateful(mem::take);
            return Err(RetryError::Exhausted { attempts, last_error: last_error.as_deref().map(str::to_owned) });
        }
        Ok(standing)
    }

    /// Notes a failure under the call's key, if it has one. Returns whether the error goes back to
    /// the caller to be tried again, and so not to recovery.
    #[inline]
    pub(super) fn record_stateful(&mut self, stop: Option<StopReason>) -> bool {
        let waits = self.memory.waits();
        let Some(Some(detail)) = self.memory.slot() else { return false };
        let Some(key) = &detail.stateful else { return false };
        if matches!(stop, Some(StopReason::NotRetryable | StopReason::InDoubt)) {
            key.clear();
            return false;
        }
        let spent = stop == Some(StopReason::Exhausted);
        key.update(detail.context.clock.now(), |history| {
            // Calls with one key can overlap, and a late one must not revive it.
            if history.standing != Standing::Exhausted {
                history.standing = if spent {
                    Standing::Exhausted
                } else if history.attempts > self.attempt {
                    Standing::Unreported
                } else {
                    Standing::MayRetry
                };
            }
            history.last_error.clone_from(&detail.context.last_error);
            history.waits = waits;
        });
        detail.skips_recovery = true;
        true
    }

    #[inline]
    fn update_stateful<R>(&self, change: impl FnOnce(&mut History) -> R) -> Option<R> {
        let detail = self.memory.get()?;
        Some(detail.stateful.as_ref()?.update(detail.context.clock.now(), change))
    }
}

impl<P: Plan, const BLOCKING: bool> Call<P, Detailed, BLOCKING> {
    pub fn stateful(&mut self, key: StatefulKey) {
        self.detail().stateful = Some(key);
    }

    /// `until` is the one option of a template's call that its plan does not show.
    pub(crate) fn refuse_until_beside(&mut self, keyed: &str) -> Result<(), RetryError> {
        self.check_conflicts(keyed, true).map_err(|error| self.refuse(error))
    }
}

//! Carrying a `stateful` key's attempts from one call to the next.

use std::{mem, time::Duration};

use super::{
    call::Call,
    decision::{is_counted_out, policy_declines},
    memory::{Detail, Detailed, Memory},
    plan::Plan,
};
use crate::{
    RetryError, StopReason,
    shared::stateful::{History, Standing, StatefulKey},
};

impl<P: Plan, const BLOCKING: bool> Call<P, Detailed, BLOCKING> {
    pub fn stateful(&mut self, key: StatefulKey) {
        self.detail().stateful = Some(key);
    }
}

impl<P: Plan, M: Memory, const BLOCKING: bool> Call<P, M, BLOCKING> {
    /// Counts this attempt before it runs, so that a panic counts too. Returns how the key stood.
    #[cold]
    pub(super) fn count_stateful(&mut self) -> Result<Standing, RetryError> {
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

    /// A refused attempt does not count.
    #[inline]
    pub(super) fn uncount_stateful(&self, before: Standing) {
        self.update_stateful(|history| {
            history.attempts = history.attempts.saturating_sub(1);
            history.standing = before;
        });
    }

    /// A recovery that succeeds clears the key. After one that fails, the next call tries the recovery
    /// again, not the body.
    pub(super) fn record_recovery(&self) {
        let Some(Detail { stateful: Some(key), context, made, .. }) = self.memory.get() else { return };
        if context.recovered {
            key.clear();
        } else if let Some(RetryError::Exhausted { attempts, .. }) = *made {
            key.update(context.clock.now(), |history| {
                (history.attempts, history.standing) = (attempts, Standing::Exhausted);
                history.last_error.clone_from(&context.last_error);
            });
        }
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

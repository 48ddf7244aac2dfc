//! Between attempts: the wait, and whether the call goes on after it.

use core::time::Duration;

use super::{
    needs::Needs,
    options::{Options, Plan},
    state::Call,
};
#[cfg(feature = "test-util")]
use crate::time::VirtualClock;
use crate::{decision::StopReason, observe::ErrorText, time::Pause};

/// A turn of the scheduler costs more than a retry, so the first few retries with no delay do not yield.
const ATTEMPTS_BEFORE_YIELDING: u32 = 3;

impl<'a, P: Plan<'a, T>, N: Needs, T, E, const BLOCKING: bool> Call<'a, P, N, T, E, BLOCKING> {
    /// Starts the wait between two attempts. In a sync call it is over when this returns.
    #[inline]
    pub(super) fn back_off(&self, duration: Duration) -> Pause<'static> {
        #[cfg(feature = "test-util")]
        if let Some(clock) = VirtualClock::current() {
            clock.record_wait(duration);
        }
        let Options { sleeper, stop, .. } = self.options();
        if duration.is_zero() {
            let yields = !BLOCKING && self.counter.attempts_made() >= ATTEMPTS_BEFORE_YIELDING;
            if yields { Pause::yielding(sleeper.is_some()) } else { Pause::OVER }
        } else if BLOCKING {
            Pause::block::<BLOCKING>(sleeper, duration, stop)
        } else {
            Pause::start(sleeper, duration, stop)
        }
    }

    /// Whether other tasks get a turn if the latest attempt is retried with no delay.
    #[inline]
    pub(crate) fn would_yield(&self) -> bool {
        self.counter.next_number() >= ATTEMPTS_BEFORE_YIELDING
    }

    /// Whether the call ends with its last outcome, now that the wait after that is over.
    pub(super) fn ends_after_wait(&mut self, is_error: bool) -> bool {
        if self.options().stateful.is_some() {
            self.set_reason(StopReason::Deferred);
            return true;
        }
        let Some(reason) = self.interruption() else { return false };
        let last_error = self.state.get().and_then(|state| state.context.shared_last_error());
        self.give_up(
            self.counter.attempts_made(),
            reason,
            ErrorText::Display(&last_error.as_deref().unwrap_or_default()),
            None,
        );
        if is_error {
            self.tell_guard_if_due(self.counter.attempts_made(), reason);
        }
        true
    }
}

//! What a backoff remembers from one wait to the next.

use core::time::Duration;

use super::policy::BackOffStep;

/// Where a call stands in its sequence of waits.
#[derive(Clone, Copy, Debug, Default)]
pub struct WaitHistory {
    /// How many attempts were made before `reset_after` or progress last started the sequence again.
    pub(crate) attempts_before_reset: u32,
    /// The wait that the backoff chose last.
    pub(crate) previous: Option<Duration>,
}

impl WaitHistory {
    /// The history in which the sequence starts after this many attempts, unless it has started later already.
    #[inline]
    pub(crate) fn leaving_out(self, attempts: u32) -> Self {
        if attempts > self.attempts_before_reset {
            Self { attempts_before_reset: attempts, previous: None }
        } else {
            self
        }
    }

    /// The step for the wait that follows `attempt`.
    #[inline]
    pub(crate) fn step_after(self, attempt: u32) -> BackOffStep {
        BackOffStep::new(attempt.saturating_sub(self.attempts_before_reset), self.previous)
    }

    /// The history once the backoff has chosen `wait`.
    #[inline]
    pub(crate) fn followed_by(self, wait: Duration) -> Self {
        Self { previous: Some(wait), ..self }
    }
}

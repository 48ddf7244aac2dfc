//! The retry decision: wait this long, or stop for this reason.
//!
//! It is made in three pure steps: [`check_retryable`], [`wait_after_hint`] and [`check_conditions`]. The caller asks the
//! user's policies and reads the clock between them, so a call that stops early does neither. Where several reasons to
//! stop hold, the one that is checked first is given.

use core::{
    fmt::{self, Display},
    time::Duration,
};

use retry_options::UNLIMITED;

use crate::{backoff::WaitHistory, doubt::Unknown};

/// An attempt that ended in an error, or in a value that `until` rejected.
#[derive(Clone, Copy)]
#[allow(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub(crate) struct FailedAttempt {
    pub(crate) number: u32,
    /// How many attempts came before the latest one that made progress. They count toward nothing.
    pub(crate) attempts_before_progress: u32,
    /// The attempt number, not counting hedges. Those count toward `max_attempts`, but follow no wait.
    pub(crate) round: u32,
    /// How many rounds came before the latest one that made progress.
    pub(crate) rounds_before_progress: u32,
    pub(crate) retryable: bool,
    /// Set if nobody knows its effect, or that of a call inside it.
    pub(crate) unknown: Option<Unknown>,
    /// The shortest wait that the server has asked for.
    pub(crate) retry_after: Option<Duration>,
    /// Whether it was a breaker's probe whose error does not count, so that its retry may be the next probe.
    pub(crate) freed_probe: bool,
    /// Whether a call inside it has given up.
    pub(crate) was_retried_below: bool,
    pub(crate) has_made_progress: bool,
}

impl FailedAttempt {
    /// Whether its retry could be part of a storm. One after progress, or after a wait that the server has asked for, is not.
    pub(crate) fn needs_budget(self) -> bool {
        !self.has_made_progress && self.retry_after.is_none_or(|hint| hint.is_zero())
    }

    /// The history that the next wait follows from, given that of the call so far.
    pub(crate) fn history(self, so_far: WaitHistory) -> WaitHistory {
        so_far.leaving_out(self.rounds_before_progress)
    }
}

/// Another attempt, after a wait.
#[derive(Clone, Copy)]
pub(crate) struct Retry {
    pub(crate) wait: Duration,
    /// The history with this wait in it.
    pub(crate) history: WaitHistory,
}

/// The wait when the backoff has `chosen` one and the server has given a `hint`, which it is never shorter than.
///
/// A random backoff's range moves up from its `shortest` wait to the hint, so that callers who were given the same
/// hint do not return together. Where the hint fits in the call's `patience`, so does the wait.
pub(crate) fn wait_after_hint(
    hint: Duration,
    chosen: Duration,
    shortest: Option<Duration>,
    patience: Patience,
) -> Duration {
    let shortest = shortest.unwrap_or(chosen);
    if hint <= shortest {
        return chosen.max(hint);
    }
    let room = patience.longest(Duration::MAX).saturating_sub(hint);
    let spread = chosen.saturating_sub(shortest).as_nanos().checked_rem(room.as_nanos()).unwrap_or(0);
    hint.saturating_add(Duration::from_nanos(spread.try_into().unwrap_or(u64::MAX)))
}

/// How things stand once the wait has been chosen.
#[derive(Clone, Copy)]
pub(crate) struct Conditions {
    /// Whether the call has a breaker that would refuse its next attempt.
    pub(crate) circuit_open: bool,
    /// The answer of the template's retry policy, or true if it was not asked.
    pub(crate) policy_allows: bool,
    pub(crate) max_retry_after: Duration,
    pub(crate) patience: Patience,
    /// What has ended the call from outside: its stop signal, or the loss of its lease.
    pub(crate) interruption: Option<StopReason>,
}

/// For how long a call can still wait.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    /// What is left of `timeout`.
    pub(crate) time_left: Option<Duration>,
    /// For how much longer the attempt around the call lets it wait.
    pub(crate) time_to_wait: Option<Duration>,
}

impl Patience {
    #[cfg(feature = "std")]
    pub(crate) const NONE: Self = Self { time_left: Some(Duration::ZERO), time_to_wait: None };

    /// The longest wait. `without_timeout` stands for the time that is left of a call which has no `timeout`.
    pub(crate) fn longest(self, without_timeout: Duration) -> Duration {
        self.time_left.unwrap_or(without_timeout).min(self.time_to_wait.unwrap_or(Duration::MAX))
    }

    pub(crate) fn allows(self, wait: Duration) -> bool {
        self.time_left.is_none_or(|left| wait < left) && self.time_to_wait.is_none_or(|left| wait <= left)
    }
}

/// Whether `failed` is an attempt to retry at all.
pub(crate) fn check_retryable(failed: FailedAttempt, max_attempts: u32) -> Result<(), StopReason> {
    match failed.unknown {
        Some(Unknown::InDoubt) => return Err(StopReason::InDoubt),
        Some(Unknown::InProgress) => return Err(StopReason::InProgress),
        Some(Unknown::Refused) | None => {}
    }
    if !failed.retryable {
        return Err(StopReason::NotRetryable);
    }
    if failed.was_retried_below {
        return Err(StopReason::RetriedBelow);
    }
    if is_last_attempt(failed.number.saturating_sub(failed.attempts_before_progress), max_attempts) {
        return Err(StopReason::Exhausted);
    }
    Ok(())
}

/// Whether the `conditions` allow a retry of `failed` after this `wait`.
pub(crate) fn check_conditions(
    failed: FailedAttempt,
    wait: Duration,
    conditions: Conditions,
) -> Result<(), StopReason> {
    if !conditions.policy_allows {
        return Err(StopReason::Exhausted);
    }
    if conditions.circuit_open {
        return Err(StopReason::CircuitOpen);
    }
    if failed.retry_after.is_some_and(|hint| hint > conditions.max_retry_after) {
        return Err(StopReason::RetryAfterTooLong);
    }
    if !conditions.patience.allows(wait) {
        return Err(StopReason::TimedOut);
    }
    conditions.interruption.map_or(Ok(()), Err)
}

/// Whether `max_attempts` allows no attempt after the one with this `number`.
pub(crate) fn is_last_attempt(number: u32, max_attempts: u32) -> bool {
    max_attempts != UNLIMITED && number >= max_attempts
}

/// Why a call made no further attempt.
///
/// ```
/// use retry_runtime::{StopReason, recover, retryable};
///
/// #[retryable(backoff(delay = 0), recover = why)]
/// fn load() -> Result<Option<StopReason>, &'static str> {
///     Err("down")
/// }
///
/// #[recover(context = ctx)]
/// fn why() -> Option<StopReason> {
///     ctx.stop_reason()
/// }
///
/// assert_eq!(load(), Ok(Some(StopReason::Exhausted)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StopReason {
    /// An attempt succeeded.
    Succeeded,
    /// The idempotency store already had the result.
    Replayed,
    /// The error is not one to retry.
    NotRetryable,
    /// `max_attempts`, or the retry policy, allows no more.
    Exhausted,
    /// The circuit breaker is open.
    CircuitOpen,
    /// The server asked for a wait over `max_retry_after`.
    RetryAfterTooLong,
    /// The next attempt could not start within `timeout`.
    TimedOut,
    /// The retry budget is spent.
    BudgetSpent,
    /// The `StopSignal` was stopped.
    Stopped,
    /// The call is `stateful`, so the next attempt is the caller's to make.
    Deferred,
    /// Nobody knows whether the effect has happened: the error matches `in_doubt`, a call inside the attempt has ended
    /// in doubt, or an earlier call has left the idempotency key so.
    InDoubt,
    /// The claim on the idempotency key was lost.
    LeaseLost,
    /// The body could not be started: its store or its options did not allow it, or sync code in a browser
    /// would have had to wait for it.
    Refused,
    /// The future was dropped.
    Cancelled,
    /// `before_retry` gave an error, which is now the call's.
    BeforeRetryFailed,
    /// The call has `guard_nested`, and a call inside its attempt has given up.
    RetriedBelow,
    /// Another call holds the idempotency key, or that of a call inside the attempt.
    InProgress,
    /// The idempotency key was used before, with another fingerprint.
    KeyReused,
    /// The call's turn at its throttle did not come in time.
    Throttled,
}

impl StopReason {
    /// Whether a call that stops for this reason has given up even if it has made no retry.
    pub(crate) fn stops_the_guard_above(self) -> bool {
        matches!(
            self,
            Self::TimedOut
                | Self::RetryAfterTooLong
                | Self::BudgetSpent
                | Self::CircuitOpen
                | Self::InDoubt
                | Self::RetriedBelow
                | Self::Throttled
        )
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Replayed => "replayed",
            Self::NotRetryable => "not_retryable",
            Self::Exhausted => "exhausted",
            Self::CircuitOpen => "circuit_open",
            Self::RetryAfterTooLong => "retry_after_too_long",
            Self::TimedOut => "timed_out",
            Self::BudgetSpent => "budget_spent",
            Self::Stopped => "stopped",
            Self::Deferred => "deferred",
            Self::InDoubt => "in_doubt",
            Self::LeaseLost => "lease_lost",
            Self::Refused => "refused",
            Self::Cancelled => "cancelled",
            Self::BeforeRetryFailed => "before_retry_failed",
            Self::RetriedBelow => "retried_below",
            Self::InProgress => "in_progress",
            Self::KeyReused => "key_reused",
            Self::Throttled => "throttled",
        }
    }
}

/// The name in logs and metrics, such as `not_retryable`.
impl Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

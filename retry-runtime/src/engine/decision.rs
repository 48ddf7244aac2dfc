//! The retry decision: wait this long, or stop for this reason. It does no I/O and never sleeps.

use std::time::Duration;

use super::{
    UNLIMITED, Waits,
    memory::{Detail, Memory},
    plan::{Limit, Plan},
};
use crate::{
    BackOffStep, CircuitState, RetryContext, StopReason, StopSignal, matching::Subject, policy::ProposedRetry,
};

/// An attempt that did not give what the caller wants.
pub(super) struct Setback<'a, Kind> {
    /// `None` for a value that `until` rejected.
    pub(super) subject: Option<Subject<'a, Kind>>,
    pub(super) retryable: bool,
    pub(super) in_doubt: bool,
    pub(super) hint: Option<Duration>,
}

pub(super) struct Retry {
    pub(super) wait: Duration,
    pub(super) waits: Waits,
}

#[inline]
pub(super) fn decide<P: Plan>(
    plan: &P,
    attempt: u32,
    memory: &impl Memory,
    setback: &Setback<'_, P::Kind>,
    now: impl Fn() -> Duration,
) -> Result<Retry, StopReason> {
    let stop_if = |condition: bool, reason: StopReason| if condition { Err(reason) } else { Ok(()) };
    let detail = memory.get();
    let context = detail.map(|detail| &detail.context);

    stop_if(setback.in_doubt, StopReason::InDoubt)?;
    stop_if(!setback.retryable, StopReason::NotRetryable)?;
    // A count can refuse before a wait is drawn; a policy is shown the wait.
    stop_if(is_counted_out(plan, attempt), StopReason::Exhausted)?;
    let retry = next_wait(plan, attempt, memory, setback.hint, &now);
    stop_if(plan.breaker().is_some_and(|breaker| breaker.state() != CircuitState::Closed), StopReason::CircuitOpen)?;
    stop_if(policy_declines(plan, context, setback.subject, retry.wait), StopReason::Exhausted)?;
    stop_if(setback.hint.is_some_and(|hint| hint > plan.max_retry_after()), StopReason::RetryAfterTooLong)?;
    stop_if(context.and_then(RetryContext::remaining).is_some_and(|left| retry.wait >= left), StopReason::TimedOut)?;
    if let Some(reason) = interruption(plan, detail) {
        return Err(reason);
    }
    // Last, so that only a retry which will be made is paid for.
    stop_if(plan.budget().is_some_and(|budget| !budget.take_retry(now())), StopReason::BudgetSpent)?;
    Ok(retry)
}

#[inline]
pub(super) fn is_counted_out<P: Plan>(plan: &P, attempt: u32) -> bool {
    matches!(plan.limit(), Limit::Attempts(max) if max != UNLIMITED && attempt >= max)
}

#[inline]
pub(super) fn policy_declines<P: Plan>(
    plan: &P,
    context: Option<&RetryContext>,
    subject: Option<Subject<'_, P::Kind>>,
    wait: Duration,
) -> bool {
    match (plan.limit(), context) {
        (Limit::Policy(policy), Some(context)) => !policy.can_retry(&ProposedRetry { context, subject, wait }),
        _ => false,
    }
}

#[inline]
pub(super) fn policy_excludes<P: Plan>(
    plan: &P,
    detail: Option<&Detail>,
    subject: Option<Subject<'_, P::Kind>>,
) -> bool {
    match (plan.limit(), detail) {
        (Limit::Policy(policy), Some(Detail { context, .. })) => {
            !policy.is_retryable(&ProposedRetry { context, subject, wait: Duration::ZERO })
        }
        _ => false,
    }
}

/// What can end a call from outside, before its wait or during it.
#[inline]
pub(super) fn interruption<P: Plan>(plan: &P, detail: Option<&Detail>) -> Option<StopReason> {
    if plan.stop().is_some_and(StopSignal::is_stopped) {
        return Some(StopReason::Stopped);
    }
    detail.is_some_and(Detail::has_lost_lease).then_some(StopReason::LeaseLost)
}

#[inline]
fn next_wait<P: Plan>(
    plan: &P,
    attempt: u32,
    memory: &impl Memory,
    hint: Option<Duration>,
    now: impl Fn() -> Duration,
) -> Retry {
    let waits = match (memory.get(), plan.resets_after()) {
        (Some(detail), Some(healthy)) if now().saturating_sub(detail.attempt_started) >= healthy => {
            Waits { skipped: attempt - 1, previous: None }
        }
        _ => memory.waits(),
    };
    let chosen = plan.wait(BackOffStep::new(attempt.saturating_sub(waits.skipped), waits.previous));
    Retry { wait: hint.map_or(chosen, |hint| hint.max(chosen)), waits: Waits { previous: Some(chosen), ..waits } }
}

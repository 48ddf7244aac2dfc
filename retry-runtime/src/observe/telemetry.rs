//! Events for `tracing` and figures for `metrics`. Without those features, these functions are empty.
//!
//! Users' text is recorded as a string field, which subscribers escape, and never as the message.

#![cfg_attr(not(feature = "tracing"), allow(unused_variables))]

use alloc::string::ToString;
use core::time::Duration;

use super::{circuit::CircuitChange, label::Label, metrics, text::ErrorText};
use crate::{decision::StopReason, error::ConfigError};

/// Whether any feature reports what calls do.
pub(crate) const IS_ON: bool = cfg!(feature = "tracing") || metrics::ENABLED;

pub(crate) fn retrying(label: &Label, attempt: u32, wait: Duration, error: ErrorText<'_>) {
    #[cfg(feature = "tracing")]
    tracing::info!(
        target: "retry",
        label = label.as_str(),
        attempt,
        wait_ms = (wait.as_secs_f64() * 1e6).round() / 1e3,
        error = error.for_log(),
        "retrying"
    );
    if metrics::ENABLED {
        metrics::RETRIES.add(1, &[("label", label.as_str())]);
        metrics::WAITS.record(wait.as_secs_f64(), &[("label", label.as_str())]);
    }
}

pub(crate) fn gave_up(label: &Label, attempt: u32, reason: StopReason, error: ErrorText<'_>, below: Option<&Label>) {
    #[cfg(feature = "tracing")]
    tracing::warn!(target: "retry", label = label.as_str(), attempt, reason = reason.name(), error = error.for_log(), below = below.map(Label::as_str), "giving up");
    if metrics::ENABLED {
        metrics::GIVE_UPS.add(1, &[("label", label.as_str()), ("reason", reason.name())]);
        if attempt > 0 {
            metrics::ATTEMPTS.record(attempt.into(), &[("label", label.as_str())]);
        }
    }
}

/// Reports a call that an open breaker has refused before it could run.
pub(crate) fn refused_by_breaker(label: &Label, breaker: &str) {
    #[cfg(feature = "tracing")]
    tracing::debug!(target: "retry", label = label.as_str(), breaker, "refused by an open breaker");
    if metrics::ENABLED {
        metrics::GIVE_UPS.add(1, &[("label", label.as_str()), ("reason", StopReason::CircuitOpen.name())]);
        metrics::CIRCUIT_REFUSALS.add(1, &[("breaker", breaker)]);
    }
}

/// Reports a success after a retry. A first attempt that succeeds is not reported, so that it costs nothing.
pub(crate) fn succeeded(label: &Label, attempt: u32) {
    #[cfg(feature = "tracing")]
    if attempt > 1 {
        tracing::debug!(target: "retry", label = label.as_str(), attempt, "succeeded after retrying");
    }
    if metrics::ENABLED && attempt > 1 {
        metrics::LATE_SUCCESSES.add(1, &[("label", label.as_str())]);
        metrics::ATTEMPTS.record(attempt.into(), &[("label", label.as_str())]);
    }
}

pub(crate) fn hedging(label: &Label, attempt: u32) {
    #[cfg(feature = "tracing")]
    tracing::debug!(target: "retry", label = label.as_str(), attempt, "hedging");
    if metrics::ENABLED {
        metrics::HEDGES.add(1, &[("label", label.as_str())]);
    }
}

pub(crate) fn hedge_won(label: &Label, attempt: u32) {
    #[cfg(feature = "tracing")]
    tracing::debug!(target: "retry", label = label.as_str(), attempt, "a hedge won");
    if metrics::ENABLED {
        metrics::HEDGE_WINS.add(1, &[("label", label.as_str())]);
    }
}

pub(crate) fn warn_hedge_ignored(label: &Label, why: &'static str) {
    #[cfg(feature = "tracing")]
    tracing::warn!(target: "retry", label = label.as_str(), why, "this call does not hedge");
}

/// Reports that a recover function has returned. The error that it was given is in the give-up before this.
pub(crate) fn recovered(label: &Label, succeeded: bool) {
    #[cfg(feature = "tracing")]
    if succeeded {
        tracing::info!(target: "retry", label = label.as_str(), "recovered");
    } else {
        tracing::warn!(target: "retry", label = label.as_str(), "recovery failed");
    }
    if metrics::ENABLED {
        let outcome = if succeeded { "succeeded" } else { "failed" };
        metrics::RECOVERIES.add(1, &[("label", label.as_str()), ("outcome", outcome)]);
    }
}

/// Reports a dropped future. That is how every `select!` and outer timeout ends a call, so it is no warning.
pub(crate) fn cancelled(label: &Label) {
    #[cfg(feature = "tracing")]
    tracing::debug!(target: "retry", label = label.as_str(), "cancelled");
    if metrics::ENABLED {
        metrics::CANCELLATIONS.add(1, &[("label", label.as_str())]);
    }
}

pub(crate) fn circuit_changed(change: &CircuitChange<'_>) {
    #[cfg(feature = "tracing")]
    tracing::warn!(target: "retry", breaker = change.breaker(), from = %change.from(), to = %change.to(), "circuit changed state");
    if metrics::ENABLED {
        metrics::CIRCUIT_CHANGES.add(1, &[("breaker", change.breaker()), ("to", &change.to().to_string())]);
    }
}

/// Reports that a full `stateful` table has dropped the counts of some keys.
pub(crate) fn stateful_keys_evicted(label: &Label, count: u64, capacity: u32, is_warning_due: bool) {
    #[cfg(feature = "tracing")]
    if is_warning_due {
        tracing::warn!(target: "retry", label = label.as_str(), capacity, "the stateful table is full and is dropping counts; raise its `capacity`");
    }
    if metrics::ENABLED {
        metrics::STATEFUL_EVICTIONS.add(count, &[("label", label.as_str())]);
    }
}

/// Reports what `check` finds wrong with an expression's value, which has been moved to a safe one.
#[inline]
pub(crate) fn corrected_value(label: impl Fn() -> Label, check: impl FnOnce() -> Result<(), ConfigError>) {
    #[cfg(feature = "tracing")]
    if let Err(problem) = check() {
        tracing::warn!(target: "retry", label = label().as_str(), problem = problem.to_string(), "using the nearest safe value");
    }
}

/// Reports a failed store operation. The key is not logged, since it comes from the arguments.
#[cfg(feature = "idempotency")]
pub(crate) fn store_failed(name: &str, operation: &'static str, error: &crate::error::StoreError) {
    // Any client can send a bad key, and the store has had no part in that. A refused claim reaches the caller, and
    // is logged as a give-up. A later operation has no other way to be heard.
    if operation == "claim" && error.kind() == crate::error::StoreErrorKind::InvalidKey {
        return;
    }
    #[cfg(feature = "tracing")]
    tracing::error!(target: "retry", name, operation, error = ErrorText::Display(error).for_log(), "idempotency store failed");
    if metrics::ENABLED {
        metrics::STORE_FAILURES.add(1, &[("name", name), ("operation", operation)]);
    }
}

/// Reports a result or an in-doubt marker that will never be saved.
#[cfg(feature = "idempotency")]
pub(crate) fn save_lost(name: &str, error: &crate::error::StoreError, has_lasting_claim: bool) {
    #[cfg(feature = "tracing")]
    tracing::error!(target: "retry", name, error = ErrorText::Display(error).for_log(), "giving up a save; its key {}", if has_lasting_claim { "is not this call's any more, or is in doubt" } else { "can run again" });
    if metrics::ENABLED {
        metrics::LOST_SAVES.add(1, &[("name", name)]);
    }
}

#[cfg(feature = "idempotency")]
pub(crate) fn store_nearly_full(name: &str, records: usize, bytes: usize) {
    #[cfg(feature = "tracing")]
    tracing::warn!(target: "retry", name, records, bytes, "the memory store is nearly full");
    if metrics::ENABLED {
        metrics::STORE_WARNINGS.add(1, &[("name", name), ("warning", "nearly_full")]);
    }
}

/// Reports a key that will not run again until somebody settles it.
#[cfg(feature = "idempotency")]
pub(crate) fn key_in_doubt(name: &str, cause: &'static str) {
    #[cfg(feature = "tracing")]
    tracing::error!(target: "retry", name, cause, "an idempotency key is in doubt");
    if metrics::ENABLED {
        metrics::DOUBTS.add(1, &[("name", name)]);
    }
}

#[cfg(feature = "idempotency")]
pub(crate) fn settled_otherwise(name: &str) {
    #[cfg(feature = "tracing")]
    tracing::error!(target: "retry", name, "a call has succeeded after its key was settled otherwise");
    if metrics::ENABLED {
        metrics::STORE_WARNINGS.add(1, &[("name", name), ("warning", "settled_otherwise")]);
    }
}

/// Reports a job that will not run again until somebody retries it.
#[cfg(feature = "idempotency")]
pub(crate) fn job_parked(name: &str, id: i64, in_doubt: bool, error: &str) {
    let state = if in_doubt { "in_doubt" } else { "dead" };
    #[cfg(feature = "tracing")]
    tracing::error!(target: "retry", name, id, state, error, "a job needs an operator");
    if metrics::ENABLED {
        metrics::PARKED_JOBS.add(1, &[("name", name), ("state", state)]);
    }
}

#[cfg(all(feature = "idempotency", feature = "tracing"))]
const OVERDUE: Duration = Duration::from_secs(30);

#[cfg(feature = "idempotency")]
pub(crate) fn oldest_due_job(age: Duration) {
    #[cfg(feature = "tracing")]
    if age >= OVERDUE {
        let advice = "raise the workers' `concurrency`, or add a worker that has its handler";
        tracing::warn!(target: "retry", seconds = age.as_secs(), advice, "a job is overdue");
    }
    metrics::set_oldest_due_job(age.as_secs_f64());
}

#[cfg(feature = "idempotency")]
pub(crate) fn oldest_postponed_job(age: Duration) {
    #[cfg(feature = "tracing")]
    if age >= OVERDUE {
        let cause = "its breaker is open, or its throttle has no room";
        tracing::warn!(target: "retry", seconds = age.as_secs(), cause, "a job is held up");
    }
}

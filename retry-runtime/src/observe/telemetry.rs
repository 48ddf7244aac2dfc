//! Events for `tracing` and figures for `metrics`. Without those features, these functions are empty.
//!
//! Users' text is recorded as a string field, which subscribers escape, and never as the message.

#![cfg_attr(not(all(feature = "tracing", feature = "metrics")), allow(unused_variables))]

use std::time::Duration;

use super::{circuit::CircuitChange, label::Label, text::ErrorText};
use crate::{decision::StopReason, error::ConfigError};

#[inline]
pub(crate) fn retrying(label: impl Fn() -> Label, attempt: u32, wait: Duration, error: ErrorText<'_>) {
    #[cfg(feature = "tracing")]
    tracing::info!(
        target: "retry",
        label = label().as_str(),
        attempt,
        wait_ms = (wait.as_secs_f64() * 1e6).round() / 1e3,
        error = error.with_causes(),
        "retrying"
    );
    #[cfg(feature = "metrics")]
    {
        let labels = labelled("label", label().as_str());
        metrics::counter!("retry_retries_total", &labels).increment(1);
        metrics::histogram!("retry_wait_seconds", &labels).record(wait);
    }
}

#[inline]
pub(crate) fn gave_up(label: impl Fn() -> Label, attempt: u32, reason: StopReason, error: ErrorText<'_>) {
    #[cfg(feature = "tracing")]
    tracing::warn!(target: "retry", label = label().as_str(), attempt, reason = reason.name(), error = error.with_causes(), "giving up");
    #[cfg(feature = "metrics")]
    {
        let [name] = labelled("label", label().as_str());
        metrics::counter!("retry_give_ups_total", &[name.clone(), ("reason", reason.name().to_owned())]).increment(1);
        if attempt > 0 {
            metrics::histogram!("retry_attempts", &[name]).record(attempt);
        }
    }
}

/// Reports a success after a retry. A first attempt that succeeds is not reported, so that it costs nothing.
#[inline]
pub(crate) fn succeeded(label: impl Fn() -> Label, attempt: u32) {
    #[cfg(feature = "tracing")]
    if attempt > 1 {
        tracing::debug!(target: "retry", label = label().as_str(), attempt, "succeeded after retrying");
    }
    #[cfg(feature = "metrics")]
    if attempt > 1 {
        let labels = labelled("label", label().as_str());
        metrics::counter!("retry_late_successes_total", &labels).increment(1);
        metrics::histogram!("retry_attempts", &labels).record(attempt);
    }
}

pub(crate) fn circuit_changed(change: &CircuitChange<'_>) {
    #[cfg(feature = "tracing")]
    tracing::warn!(target: "retry", breaker = change.breaker(), from = %change.from(), to = %change.to(), "circuit changed state");
    #[cfg(feature = "metrics")]
    {
        let [name] = labelled("breaker", change.breaker());
        metrics::counter!("retry_circuit_changes_total", &[name, ("to", change.to().to_string())]).increment(1);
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
    #[cfg(feature = "tracing")]
    tracing::error!(target: "retry", name, operation, error = error.to_string(), "idempotency store failed");
    #[cfg(feature = "metrics")]
    {
        let [name] = labelled("name", name);
        metrics::counter!("retry_store_failures_total", &[name, ("operation", operation.to_owned())]).increment(1);
    }
}

/// Reports a result or an in-doubt marker that will never be saved.
#[cfg(feature = "idempotency")]
pub(crate) fn save_lost(name: &str, error: &crate::error::StoreError) {
    #[cfg(feature = "tracing")]
    tracing::error!(target: "retry", name, error = error.to_string(), "giving up a save; its key can run again");
    #[cfg(feature = "metrics")]
    metrics::counter!("retry_store_lost_saves_total", &labelled("name", name)).increment(1);
}

#[cfg(feature = "idempotency")]
pub(crate) fn store_nearly_full(name: &str, records: usize, bytes: usize) {
    #[cfg(feature = "tracing")]
    tracing::warn!(target: "retry", name, records, bytes, "the memory store is nearly full");
    #[cfg(feature = "metrics")]
    count_warning(name, "nearly_full");
}

/// Reports an empty part by its number, since the others come from the arguments.
#[cfg(feature = "idempotency")]
pub(crate) fn empty_key_part(name: &str, part: usize) {
    #[cfg(feature = "tracing")]
    tracing::warn!(target: "retry", name, part, "an idempotency key has an empty part; if it may be missing, make it an `Option`");
    #[cfg(feature = "metrics")]
    count_warning(name, "empty_key_part");
}

#[cfg(all(feature = "idempotency", feature = "metrics"))]
fn count_warning(name: &str, warning: &'static str) {
    let [name] = labelled("name", name);
    metrics::counter!("retry_store_warnings_total", &[name, ("warning", warning.to_owned())]).increment(1);
}

/// One metric label. The first use also describes all the metrics to the recorder.
#[cfg(feature = "metrics")]
fn labelled(key: &'static str, value: &str) -> [(&'static str, String); 1] {
    use metrics::{Unit, describe_counter, describe_histogram};

    static DESCRIBED: std::sync::Once = std::sync::Once::new();
    DESCRIBED.call_once(|| {
        describe_counter!("retry_retries_total", "Attempts that failed and were to be followed by another");
        describe_counter!("retry_give_ups_total", "Calls that stopped retrying without a success");
        describe_counter!("retry_late_successes_total", "Calls that succeeded after a retry");
        describe_counter!("retry_circuit_changes_total", "Changes of a circuit breaker's state");
        describe_counter!("retry_store_failures_total", "Failed operations of an idempotency store");
        describe_counter!("retry_store_lost_saves_total", "Saves to an idempotency store that were given up");
        describe_counter!("retry_store_warnings_total", "Keys with an empty part, and memory stores nearly full");
        describe_histogram!("retry_wait_seconds", Unit::Seconds, "Waits between attempts");
        describe_histogram!("retry_attempts", Unit::Count, "Attempts of calls whose first did not succeed");
    });
    [(key, value.to_owned())]
}

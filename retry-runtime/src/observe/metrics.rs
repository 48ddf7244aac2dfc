//! The counters and histograms, for each version of the `metrics` crate that is turned on.
//!
//! Each version has a global recorder of its own, and an exporter hears only from the version that it was built on.

#![cfg_attr(not(any(feature = "metrics-024", feature = "metrics-025")), allow(dead_code, unused_variables))]

use alloc::{borrow::ToOwned, string::String, vec::Vec};

/// Callers test this first, so that without the features they make no labels.
pub(super) const ENABLED: bool = cfg!(any(feature = "metrics-024", feature = "metrics-025"));

pub(super) struct Counter {
    name: &'static str,
    description: &'static str,
}

pub(super) struct Histogram {
    name: &'static str,
    /// The unit as `metrics::Unit` spells it.
    unit: &'static str,
    description: &'static str,
}

const fn counter(name: &'static str, description: &'static str) -> Counter {
    Counter { name, description }
}

pub(super) const RETRIES: Counter =
    counter("retry_retries_total", "Attempts that failed and were to be followed by another");
pub(super) const GIVE_UPS: Counter = counter("retry_give_ups_total", "Calls that stopped retrying without a success");
pub(super) const LATE_SUCCESSES: Counter = counter("retry_late_successes_total", "Calls that succeeded after a retry");
pub(super) const HEDGES: Counter = counter("retry_hedges_total", "Attempts that were started beside a slow one");
pub(super) const HEDGE_WINS: Counter = counter("retry_hedge_wins_total", "Calls whose result came from a hedge");
pub(super) const RECOVERIES: Counter = counter("retry_recoveries_total", "Recover functions that have returned");
pub(super) const CANCELLATIONS: Counter =
    counter("retry_cancellations_total", "Async calls that were dropped before they ended");
pub(super) const CIRCUIT_REFUSALS: Counter =
    counter("retry_circuit_refusals_total", "Calls that an open breaker refused");
pub(super) const CIRCUIT_CHANGES: Counter =
    counter("retry_circuit_changes_total", "Changes of a circuit breaker's state");
pub(super) const STATEFUL_EVICTIONS: Counter =
    counter("retry_stateful_evictions_total", "Stateful keys whose count was dropped from a full table");
#[cfg(feature = "idempotency")]
pub(super) const STORE_FAILURES: Counter =
    counter("retry_store_failures_total", "Failed operations of an idempotency store");
#[cfg(feature = "idempotency")]
pub(super) const LOST_SAVES: Counter =
    counter("retry_store_lost_saves_total", "Saves to an idempotency store that were given up");
#[cfg(feature = "idempotency")]
pub(super) const STORE_WARNINGS: Counter =
    counter("retry_store_warnings_total", "Memory stores nearly full, and keys that were settled wrongly");
#[cfg(feature = "idempotency")]
pub(super) const DOUBTS: Counter = counter("retry_doubts_total", "Idempotency keys that were left or found in doubt");
#[cfg(feature = "idempotency")]
pub(super) const PARKED_JOBS: Counter = counter("retry_parked_jobs_total", "Jobs that were left dead or in doubt");

pub(super) const WAITS: Histogram =
    Histogram { name: "retry_wait_seconds", unit: "seconds", description: "Waits between attempts" };
pub(super) const ATTEMPTS: Histogram =
    Histogram { name: "retry_attempts", unit: "count", description: "Attempts of calls whose first did not succeed" };

type Labels<'a> = &'a [(&'static str, &'a str)];

/// Runs the statements once for each version, with `$metrics` as the name of its crate.
macro_rules! for_each_version {
    (|$metrics:ident| $statements:block) => {
        #[cfg(feature = "metrics-024")]
        {
            use metrics_024 as $metrics;
            $statements
        }
        #[cfg(feature = "metrics-025")]
        {
            use metrics_025 as $metrics;
            $statements
        }
    };
}

// A metric is described each time that it is used, since nothing tells us when a recorder has been installed.

impl Counter {
    pub(super) fn add(&self, count: u64, labels: Labels<'_>) {
        let labels = owned(labels);
        for_each_version!(|metrics| {
            metrics::describe_counter!(self.name, self.description);
            metrics::counter!(self.name, &labels).increment(count);
        });
    }
}

impl Histogram {
    pub(super) fn record(&self, value: f64, labels: Labels<'_>) {
        let labels = owned(labels);
        for_each_version!(|metrics| {
            let unit = metrics::Unit::from_string(self.unit).unwrap_or(metrics::Unit::Count);
            metrics::describe_histogram!(self.name, unit, self.description);
            metrics::histogram!(self.name, &labels).record(value);
        });
    }
}

#[cfg(feature = "idempotency")]
pub(super) fn set_oldest_due_job(seconds: f64) {
    const NAME: &str = "retry_oldest_due_job_seconds";
    for_each_version!(|metrics| {
        metrics::describe_gauge!(
            NAME,
            metrics::Unit::Seconds,
            "How long the oldest job that is due has waited for a worker"
        );
        metrics::gauge!(NAME).set(seconds);
    });
}

fn owned(labels: Labels<'_>) -> Vec<(&'static str, String)> {
    labels.iter().map(|&(key, value)| (key, value.to_owned())).collect()
}

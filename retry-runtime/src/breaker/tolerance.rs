//! Telling a service that refuses some jobs from one that is down.
//!
//! A queue keeps the jobs that fail, and lets a backlog go all at once. Counted plainly, they would open the breaker again and
//! again, on a service that would take all the others.

use std::time::Duration;

use super::settings::{Settings, Threshold};

/// Refusals come back sooner than successes, so this is room for those of a worker's first wave of jobs.
const MOST_FAILURES: u32 = 100;
/// With this, a service that takes a third of its jobs is not taken to be down.
const EARNED_BY_SUCCESS: u32 = 2;

/// How many first attempts of jobs may yet fail and leave the breaker closed.
#[derive(Debug, Default)]
pub(super) struct Tolerance {
    failures_left: u32,
    /// It lapses one window after a success has last followed a failure.
    until: Duration,
    is_failing: bool,
}

impl Tolerance {
    pub(super) fn note_failure(&mut self) {
        self.is_failing = true;
    }

    pub(super) fn note_success(&mut self, settings: &Settings, now: Duration) {
        self.failures_left = match settings.threshold {
            _ if now >= self.until => MOST_FAILURES,
            Threshold::Count(_) => (self.failures_left + EARNED_BY_SUCCESS).min(MOST_FAILURES),
            // The user has said what share may fail.
            Threshold::Rate { .. } => self.failures_left,
        };
        if std::mem::take(&mut self.is_failing) {
            self.until = now.saturating_add(settings.open_timeout);
        }
    }

    /// Uses up one failure, and says whether there was one left.
    pub(super) fn take(&mut self, now: Duration) -> bool {
        let is_left = now < self.until && self.failures_left > 0;
        self.failures_left -= u32::from(is_left);
        is_left
    }
}

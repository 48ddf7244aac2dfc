//! The recent attempts of a closed breaker, in bounded memory.

use std::{collections::VecDeque, time::Duration};

use super::{
    settings::{Settings, Threshold},
    tolerance::{FailedJob, Tolerance},
};

/// In rate mode the window slides a tenth at a time.
const SLICES: u32 = 10;

#[derive(Debug, Default)]
pub(super) struct Window {
    /// Oldest first, for calls that go by `failures`.
    failures: VecDeque<Failure>,
    /// Oldest first, for calls that go by `failure_rate`.
    slices: VecDeque<Slice>,
    /// The window's own time stands still during failing attempts, and the delays between them. This much has not counted.
    stood_still: Duration,
    /// No time before the last failure is left to be taken off.
    last_failure: Duration,
    /// When an attempt last succeeded. Only a job is sure to tell it: a call does while it has a failure, or counts a rate.
    last_success: Duration,
    /// When it was last found with no failure left to age.
    calm_since: Duration,
    tolerance: Tolerance,
}

/// How an attempt has ended. When it began is not known of a plain call, if the window then had no failure to age.
#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Succeeded {
        began: Option<Duration>,
        is_jobs_retry: bool,
    },
    /// `since` is when its call began to fail.
    Failed {
        since: Option<Duration>,
        job: Option<FailedJob>,
    },
}

#[derive(Debug)]
struct Failure {
    time: Duration,
    /// Whether a success takes it out of the count.
    can_be_excused: bool,
}

/// The attempts in one stretch of time.
#[derive(Debug)]
struct Slice {
    started: Duration,
    attempts: u32,
    failures: u32,
}

impl Window {
    /// The window of a breaker that a probe has just closed.
    pub(super) fn after_probe(settings: &Settings, now: Duration) -> Self {
        Self { last_success: now, tolerance: Tolerance::after_probe(settings, now), ..Self::default() }
    }

    /// Takes note of an attempt, and says whether it opens the breaker.
    pub(super) fn trips(&mut self, settings: &Settings, outcome: Outcome, now: Duration) -> bool {
        let (since, job) = match outcome {
            Outcome::Failed { since, job } => (since, job),
            Outcome::Succeeded { began, is_jobs_retry } => {
                self.last_success = now;
                if is_jobs_retry {
                    self.tolerance.note_successful_retry(settings, now);
                }
                if began.is_some_and(|began| self.tolerance.note_success(settings, began, now)) {
                    self.failures.retain(|failure| !failure.can_be_excused);
                }
                return self.count(settings, false, false, now);
            }
        };
        self.tolerance.note_failure(now);
        let excusable = job.filter(|job| self.tolerance.can_excuse(settings, *job, now));
        // The service has taken others since it refused this one, so this one says nothing of its health.
        if excusable.and_then(|job| job.failed_before).is_some_and(|before| self.tolerance.has_taken_any_since(before))
        {
            return false;
        }
        let is_tolerated = excusable.is_some_and(|job| self.tolerance.take(settings, job, now));
        // A job's wait in its queue is no sign of health either, unless another call has succeeded meanwhile.
        let queued = job.map_or(Duration::MAX, |job| job.enqueued.max(self.last_success));
        let from = since.unwrap_or(self.calm_since).min(queued).max(self.last_failure);
        self.stood_still = self.stood_still.saturating_add(now.saturating_sub(from));
        self.last_failure = self.last_failure.max(now);
        self.count(settings, true, excusable.is_some(), now) && !is_tolerated
    }

    /// Counts an attempt, and says whether the threshold is reached.
    fn count(&mut self, settings: &Settings, failed: bool, can_be_excused: bool, now: Duration) -> bool {
        let now = now.saturating_sub(self.stood_still);
        let has_expired = |time: Duration| now.saturating_sub(time) > settings.open_timeout;
        match settings.threshold {
            Threshold::Count(_) if !failed => false,
            Threshold::Count(failures) => {
                while self.failures.front().is_some_and(|oldest| has_expired(oldest.time)) {
                    self.failures.pop_front();
                }
                self.failures.push_back(Failure { time: now, can_be_excused });
                self.failures.len() >= failures as usize
            }
            Threshold::Rate { share, min_calls } => {
                while self.slices.front().is_some_and(|oldest| has_expired(oldest.started)) {
                    self.slices.pop_front();
                }
                let age = |slice: &Slice| now.saturating_sub(slice.started);
                let fresh = Slice { started: now, attempts: 1, failures: failed.into() };
                match self.slices.back_mut().filter(|newest| age(newest) <= settings.open_timeout / SLICES) {
                    Some(newest) => {
                        newest.attempts = newest.attempts.saturating_add(1);
                        newest.failures = newest.failures.saturating_add(fresh.failures);
                    }
                    None => self.slices.push_back(fresh),
                }
                failed && {
                    let attempts = self.total(|slice| slice.attempts);
                    attempts >= min_calls.into() && self.total(|slice| slice.failures) / attempts >= share
                }
            }
        }
    }

    /// Whether a failure has yet to expire. If none has, attempts need not note when they begin, and this notes that.
    pub(super) fn has_recent_failure(&mut self, settings: &Settings, now: Duration) -> bool {
        let age = |failure: &Failure| now.saturating_sub(self.stood_still).saturating_sub(failure.time);
        let has_recent = self.failures.back().is_some_and(|newest| age(newest) <= settings.open_timeout);
        if !has_recent {
            self.calm_since = now;
        }
        has_recent
    }

    /// Whether it has counted a failure, which may have expired since.
    pub(super) fn has_failures(&self) -> bool {
        !self.failures.is_empty() || self.slices.iter().any(|slice| slice.failures > 0)
    }

    fn total(&self, count: fn(&Slice) -> u32) -> f64 {
        self.slices.iter().map(|slice| f64::from(count(slice))).sum()
    }
}

//! Telling a service that refuses some jobs from one that is down.
//!
//! A queue keeps the jobs that fail, and lets a backlog go all at once. Counted plainly, they would open the breaker again and
//! again, on a service that would take all the others.

use std::time::Duration;

use super::settings::{Settings, Threshold};

/// Refusals come back sooner than successes, so this is room for those of a worker's first wave of jobs.
const MOST_FAILURES: u32 = 100;
/// With this many in a row, a service that takes a tenth of its jobs is found to be up two times in three.
const MOST_PROBES: u32 = 10;
/// With this, a service that takes a third of its jobs is not taken to be down.
const EARNED_BY_SUCCESS: u32 = 2;

/// A job whose attempt has just failed.
#[derive(Clone, Copy)]
pub(crate) struct FailedJob {
    pub(crate) enqueued: Duration,
    /// When its attempt before this one failed.
    pub(crate) failed_before: Option<Duration>,
    /// False if a wrong guess that the service is up would cost jobs, and not only attempts.
    pub(crate) can_be_excused: bool,
    pub(crate) has_attempts_to_spare: bool,
    /// Whether it has no limit on its attempts, and no `timeout` that is near.
    pub(crate) is_patient: bool,
}

impl FailedJob {
    /// One refusal may be about the job alone. Only first attempts are spent on finding out, so an outage costs one for each job.
    pub(super) fn leaves_probe_undecided(self, settings: &Settings, probes_before: u32) -> bool {
        self.can_be_excused
            && self.risks_nothing(settings)
            && self.failed_before.is_none()
            && probes_before < MOST_PROBES - 1
    }

    /// A job with a limit would use up its attempts on a service that is ailing. With a rate, the user has said what share may fail.
    fn risks_nothing(self, settings: &Settings) -> bool {
        self.is_patient && matches!(settings.threshold, Threshold::Count(_))
    }
}

/// What successes have shown of the failures before them.
///
/// A success is dated by when it began, since a service that is shutting down still finishes what it has taken.
#[derive(Debug, Default)]
pub(super) struct Tolerance {
    last_taken: Duration,
    /// The first failure that no success has followed.
    failing_since: Option<Duration>,
    /// How many first attempts of jobs may yet fail and leave the breaker closed.
    failures_left: u32,
    /// The same for any attempts of patient jobs. Each success restores all of these.
    patient_failures_left: u32,
    /// Both lapse one window after a success has last followed a failure.
    until: Duration,
    /// For one window after a retry has succeeded, failures are taken to come by chance.
    by_chance_until: Duration,
}

impl Tolerance {
    /// A probe may have been lucky, so it does not count as a success that excuses all earlier jobs' retries.
    pub(super) fn after_probe(settings: &Settings, now: Duration) -> Self {
        let until = now.saturating_add(settings.open_timeout);
        Self { failures_left: MOST_FAILURES, patient_failures_left: MOST_FAILURES, until, ..Self::default() }
    }

    pub(super) fn note_successful_retry(&mut self, settings: &Settings, now: Duration) {
        self.by_chance_until = now.saturating_add(settings.open_timeout);
    }

    /// A breaker that stays closed for failures by chance costs attempts, which only some jobs can spare. A rate needs them all.
    pub(super) fn can_excuse(&self, settings: &Settings, job: FailedJob, now: Duration) -> bool {
        let can_ignore_chance = job.has_attempts_to_spare && matches!(settings.threshold, Threshold::Count(_));
        job.can_be_excused && (can_ignore_chance || now >= self.by_chance_until)
    }

    pub(super) fn note_failure(&mut self, now: Duration) {
        self.failing_since.get_or_insert(now);
    }

    /// Says whether this success has followed a failure.
    pub(super) fn note_success(&mut self, settings: &Settings, began: Duration, now: Duration) -> bool {
        self.last_taken = self.last_taken.max(began);
        self.failures_left = match settings.threshold {
            _ if now >= self.until => MOST_FAILURES,
            Threshold::Count(_) => (self.failures_left + EARNED_BY_SUCCESS).min(MOST_FAILURES),
            // The user has said what share may fail.
            Threshold::Rate { .. } => self.failures_left,
        };
        self.patient_failures_left = MOST_FAILURES;
        let follows_failure = self.failing_since.take_if(|since| *since <= began).is_some();
        if follows_failure {
            self.until = now.saturating_add(settings.open_timeout);
        }
        follows_failure
    }

    pub(super) fn has_taken_any_since(&self, moment: Duration) -> bool {
        moment < self.last_taken
    }

    /// Uses up one failure, and says whether there was one left.
    pub(super) fn take(&mut self, settings: &Settings, job: FailedJob, now: Duration) -> bool {
        let left = match job.failed_before {
            _ if job.risks_nothing(settings) => &mut self.patient_failures_left,
            None => &mut self.failures_left,
            Some(_) => return false,
        };
        let is_left = now < self.until && *left > 0;
        *left -= u32::from(is_left);
        is_left
    }
}

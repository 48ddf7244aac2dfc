//! What a worker and the engine tell each other of one run.

use std::{
    mem,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::history::{JobHistory, JobStep};
use crate::{backoff::WaitHistory, observe::ErrorText, sync::lock};

/// As in a context, the first error is kept, and the latest ones.
const ERRORS_KEPT: usize = 16;

pub struct JobRun {
    pub(crate) key: Arc<str>,
    /// The time since the job was enqueued.
    pub(crate) age: Duration,
    /// The time since its latest attempt failed.
    pub(crate) since_failure: Option<Duration>,
    /// Whether an earlier run began an attempt that never ended.
    pub(crate) was_cut_off: bool,
    pub(crate) has_transaction: bool,
    /// Whether others should go first at its throttle.
    pub(crate) gives_way: bool,
    progress: Mutex<Progress>,
}

struct Progress {
    history: JobHistory,
    step: Option<JobStep>,
    has_failed_commit: bool,
    has_run_fallback: bool,
}

impl JobRun {
    /// `step` is a `GiveUp` if an earlier run has stored that.
    pub fn new(
        key: &str,
        age: Duration,
        since_failure: Option<Duration>,
        (history, step): (JobHistory, Option<JobStep>),
        was_cut_off: bool,
        has_transaction: bool,
    ) -> Self {
        let progress = Mutex::new(Progress { history, step, has_failed_commit: false, has_run_fallback: false });
        Self { key: key.into(), age, since_failure, was_cut_off, has_transaction, gives_way: false, progress }
    }

    #[must_use]
    pub fn giving_way(self, gives_way: bool) -> Self {
        Self { gives_way, ..self }
    }

    pub fn history(&self) -> JobHistory {
        lock(&self.progress).history.clone()
    }

    /// It is `None` until something has been decided.
    pub fn step(&self) -> Option<JobStep> {
        lock(&self.progress).step
    }

    pub fn set_step(&self, step: JobStep) {
        lock(&self.progress).step = Some(step);
    }

    /// Whether the body is yet to run.
    pub fn needs_body(&self) -> bool {
        !self.was_cut_off && self.step().is_none()
    }

    /// The body has succeeded and its commit has not. That is retried whatever the matchers say.
    pub fn note_failed_commit(&self) {
        lock(&self.progress).has_failed_commit = true;
    }

    pub(crate) fn has_failed_commit(&self) -> bool {
        lock(&self.progress).has_failed_commit
    }

    pub(crate) fn note_recovery(&self) {
        lock(&self.progress).has_run_fallback = true;
    }

    /// Whether a fallback has been called.
    pub fn has_run_fallback(&self) -> bool {
        lock(&self.progress).has_run_fallback
    }

    pub fn note_error(&self, text: ErrorText<'_>) {
        let text = text.for_log();
        let errors = &mut lock(&self.progress).history.errors;
        if errors.len() >= ERRORS_KEPT {
            errors.remove(1);
        }
        errors.push(text);
    }

    /// Gives how many have come before this one.
    pub(crate) fn note_postponement(&self) -> u32 {
        let count = &mut lock(&self.progress).history.postponements;
        mem::replace(count, count.saturating_add(1))
    }

    pub(crate) fn note_attempts(&self, attempts: u32, attempts_before_progress: u32, waits: WaitHistory) {
        let history = &mut lock(&self.progress).history;
        (history.attempts, history.attempts_before_progress) = (attempts, attempts_before_progress);
        (history.attempts_before_reset, history.previous_wait) = (waits.attempts_before_reset, waits.previous);
    }
}

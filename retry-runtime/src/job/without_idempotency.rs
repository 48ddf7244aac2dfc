//! A stand-in with no values, in a build that can have no jobs.

use alloc::sync::Arc;
use core::{convert::Infallible, time::Duration};

use super::history::{JobHistory, JobStep};
use crate::{backoff::WaitHistory, observe::ErrorText};

pub struct JobRun {
    never: Infallible,
    pub(crate) key: Arc<str>,
    pub(crate) age: Duration,
    pub(crate) since_failure: Option<Duration>,
    pub(crate) was_cut_off: bool,
    pub(crate) has_transaction: bool,
    pub(crate) gives_way: bool,
}

impl JobRun {
    pub(crate) fn history(&self) -> JobHistory {
        match self.never {}
    }

    pub(crate) fn step(&self) -> Option<JobStep> {
        match self.never {}
    }

    pub(crate) fn needs_body(&self) -> bool {
        match self.never {}
    }

    pub(crate) fn has_failed_commit(&self) -> bool {
        match self.never {}
    }

    pub(crate) fn note_postponement(&self) -> u32 {
        match self.never {}
    }

    pub(crate) fn set_step(&self, _: JobStep) {}

    pub(crate) fn note_recovery(&self) {}

    pub(crate) fn note_error(&self, _: ErrorText<'_>) {}

    pub(crate) fn note_attempts(&self, _: u32, _: u32, _: WaitHistory) {}
}

//! Spacing out the jobs that a worker postpones, since each writes to the database whenever it asks again.

use std::{
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use retry_runtime::__private::jobs::Postponement;

const GAP: Duration = Duration::from_millis(50);

/// A line that has only its end: when the next job may come back. While few jobs are postponed, that is now.
pub(crate) struct Spacing(Mutex<Instant>);

impl Spacing {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Instant::now()))
    }

    /// How long the job waits. One that may not wait for the end of the line does not lengthen it.
    pub(crate) fn stretch(&self, Postponement { needed, allowed }: Postponement) -> Duration {
        let (mut end, now) = (self.0.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        let in_line = end.saturating_duration_since(now);
        if in_line <= allowed {
            *end = now + in_line + GAP;
        }
        in_line.min(allowed).max(needed)
    }
}

//! What one run of a job leaves for the next.

use alloc::{string::String, vec::Vec};
use core::time::Duration;

pub const DEFAULT_ATTEMPT_TIMEOUT: Duration = Duration::from_secs(300);

/// What a job's earlier runs have left for the next.
#[derive(Clone, Default)]
pub struct JobHistory {
    pub attempts: u32,
    pub attempts_before_progress: u32,
    pub attempts_before_reset: u32,
    pub previous_wait: Option<Duration>,
    /// How many times a breaker or a throttle has turned it away. An attempt leaves it, or the job that had probed would be first again.
    pub postponements: u32,
    /// As a log may have them.
    pub errors: Vec<String>,
}

/// What is to become of a job after this run.
#[derive(Clone, Copy, PartialEq)]
pub enum JobStep {
    Succeeded,
    /// An attempt has failed, and the next is due after this long.
    Retry(Duration),
    /// No attempt was made.
    Postpone(Postponement),
    /// The attempts are over. A fallback may follow.
    GiveUp {
        in_doubt: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub struct Postponement {
    /// The job would be turned away again before this.
    pub needed: Duration,
    /// If this is longer, the queue may take that long.
    pub allowed: Duration,
}

impl Postponement {
    pub const fn by(wait: Duration) -> Self {
        Self { needed: wait, allowed: wait }
    }
}

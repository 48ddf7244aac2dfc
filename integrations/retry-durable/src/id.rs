//! What names a job.

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    num::ParseIntError,
    str::FromStr,
};

use riverqueue::{JobRow, JobState};
use serde::{Deserialize, Serialize};

/// The number of a job in its database.
///
/// One from a listing also knows how often the job had run, so that `retry` and `discard` settle no doubt that has come
/// since. Ids are compared, shown and serialized by their number alone.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(from = "i64", into = "i64")]
pub struct JobId {
    pub(crate) number: i64,
    /// The most that River's `attempt` may be in a job that is in doubt. It has gone up each time that a job is parked.
    pub(crate) latest_run: i64,
}

impl JobId {
    pub(crate) fn as_listed(row: &JobRow) -> Self {
        // The doubt that a running job may end in has not been seen.
        Self { number: row.id, latest_run: i64::from(row.attempt) - i64::from(row.state == JobState::Running) }
    }
}

impl From<i64> for JobId {
    fn from(number: i64) -> Self {
        Self { number, latest_run: i64::MAX }
    }
}

impl From<JobId> for i64 {
    fn from(id: JobId) -> Self {
        id.number
    }
}

impl FromStr for JobId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        text.parse::<i64>().map(Self::from)
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}

impl fmt::Debug for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JobId").field(&self.number).finish()
    }
}

impl PartialEq for JobId {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl Eq for JobId {}

impl PartialOrd for JobId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for JobId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.number.cmp(&other.number)
    }
}

impl Hash for JobId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.number.hash(state);
    }
}

//! A job's stored form, version 1: the `args` of its row, and the `retry` in its `metadata`. Every later release must read it.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use retry_runtime::__private::jobs::{DEFAULT_ATTEMPT_TIMEOUT, JobHistory};
use riverqueue::{JobArgs, JobRow};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub(crate) const VERSION: u32 = 1;
/// The keys in a row's metadata. The last two are River's own counts.
pub(crate) const PROGRESS: &str = "retry";
pub(crate) const ENDED_RUN: &str = "retry_ended";
const RESCUES: &str = "river:rescue_count";
const SNOOZES: &str = "snoozes";

/// What River takes for a job's arguments. Any JSON will do, so that only this crate judges what cannot be read.
///
/// All jobs are of one kind, since River's leader discards a stuck job whose kind it does not know.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Stored(pub(crate) Value);

impl JobArgs for Stored {
    const KIND: &'static str = "retry_durable";

    fn unique_fields() -> &'static [&'static [&'static str]] {
        &[&["name"], &["key"]]
    }
}

/// What is enqueued. The key and each argument are JSON inside a string, since `jsonb` changes numbers and refuses a NUL.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) version: u32,
    pub(crate) name: String,
    pub(crate) arguments: BTreeMap<String, String>,
    pub(crate) key: Option<String>,
    /// A hash of the arguments, if there is a key.
    pub(crate) fingerprint: Option<String>,
    /// As far as it was known when the job was enqueued.
    pub(crate) attempt_timeout_ms: Option<u64>,
}

/// What the runs so far have left. Times are in milliseconds, and moments count from 1970.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[allow(clippy::struct_field_names, reason = "they are named as in the engine")]
pub(crate) struct Progress {
    pub(crate) attempts: u32,
    attempts_before_progress: u32,
    attempts_before_reset: u32,
    previous_wait_ms: Option<u64>,
    pub(crate) postponements: u32,
    pub(crate) errors: Vec<String>,
    /// When `timeout` began to count, if that is not when the job was enqueued.
    pub(crate) began_ms: Option<u64>,
    /// When its latest attempt failed.
    pub(crate) failed_ms: Option<u64>,
    /// How long the run of that attempt took.
    pub(crate) run_ms: u64,
    pub(crate) due_ms: u64,
    /// Set if the next run only moves the job nearer to `due_ms`, and starts no attempt.
    pub(crate) is_early: bool,
    /// How many of River's rescues are accounted for.
    pub(crate) rescues: u64,
    /// Set from when an attempt has panicked, or its worker has died, until a run has dealt with that.
    pub(crate) was_cut_off: bool,
    /// Set once the attempts are over.
    pub(crate) ending: Option<Ending>,
    /// As the latest worker has read it, if that differs from the request's.
    pub(crate) attempt_timeout_ms: Option<u64>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Ending {
    pub(crate) in_doubt: bool,
    /// How many runs of the fallback have been cut off.
    pub(crate) cut_off: u32,
}

impl Request {
    pub(crate) fn of(row: &JobRow) -> Result<Self, String> {
        match row.decode_args::<Self>() {
            Ok(request) if request.version == VERSION => Ok(request),
            _ => {
                Err(format!("the job is not of version {VERSION}, the only one that this worker's retry-durable reads"))
            }
        }
    }

    pub(crate) fn key_text(&self) -> Option<String> {
        serde_json::from_str(self.key.as_ref()?).ok()
    }
}

impl Progress {
    /// `None` if the row has progress that cannot be read.
    pub(crate) fn of(row: &JobRow) -> Option<Self> {
        row.metadata.get(PROGRESS).ok().map(Option::unwrap_or_default)
    }

    /// When `timeout` began to count.
    pub(crate) fn began(&self, row: &JobRow) -> u64 {
        self.began_ms.unwrap_or_else(|| moment(row.created_at))
    }

    pub(crate) fn history(&self) -> JobHistory {
        JobHistory {
            attempts: self.attempts,
            attempts_before_progress: self.attempts_before_progress,
            attempts_before_reset: self.attempts_before_reset,
            previous_wait: self.previous_wait_ms.map(Duration::from_millis),
            postponements: self.postponements,
            errors: self.errors.clone(),
        }
    }

    pub(crate) fn set_history(&mut self, history: JobHistory) {
        self.attempts = history.attempts;
        self.attempts_before_progress = history.attempts_before_progress;
        self.attempts_before_reset = history.attempts_before_reset;
        self.previous_wait_ms = history.previous_wait.map(millis);
        self.postponements = history.postponements;
        self.errors = history.errors.into_iter().map(|text| text.replace('\0', "\\0")).collect();
    }

    pub(crate) fn attempt_timeout(&self, request: Option<&Request>) -> Duration {
        let known = self.attempt_timeout_ms.or(request.and_then(|request| request.attempt_timeout_ms));
        known.map_or(DEFAULT_ATTEMPT_TIMEOUT, Duration::from_millis)
    }

    /// The metadata to merge into its row's.
    pub(crate) fn as_metadata(&self) -> String {
        serde_json::json!({ PROGRESS: self }).to_string()
    }
}

pub(crate) fn rescues(row: &JobRow) -> u64 {
    row.metadata.get(RESCUES).ok().flatten().unwrap_or(0)
}

/// Each time that a job is fetched, this is one more. A snooze takes one from `attempt`, and adds one to the other.
pub(crate) fn run_number(row: &JobRow) -> i64 {
    i64::from(row.attempt) + row.metadata.get(SNOOZES).ok().flatten().unwrap_or(0_i64)
}

/// Each name has a queue, so that a worker fetches only what it has a handler for. River allows few characters there.
pub(crate) fn queue_of(name: &str) -> String {
    format!("retry_{}", hex::encode(&Sha256::digest(name)[..16]))
}

/// It is rounded up, so that nothing comes early.
pub(crate) fn millis(time: Duration) -> u64 {
    // No database has a wider integer.
    time.as_micros().div_ceil(1000).min(i64::MAX.unsigned_abs().into()).try_into().unwrap_or(u64::MAX)
}

pub(crate) fn moment(time: impl Into<SystemTime>) -> u64 {
    time.into()
        .duration_since(SystemTime::UNIX_EPOCH)
        .map_or(0, |since| since.as_millis().try_into().unwrap_or(u64::MAX))
}

pub(crate) fn now() -> u64 {
    moment(SystemTime::now())
}

pub(crate) fn since(moment: u64) -> Duration {
    Duration::from_millis(now().saturating_sub(moment))
}

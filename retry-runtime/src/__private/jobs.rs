//! What retry-durable needs of the runtime.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    doubt::{self, Reports, Unknown, Watched},
    error::StoreError,
    idempotency::{self, IdempotencyKey},
    observe::telemetry,
};
pub use crate::{
    job::{DEFAULT_ATTEMPT_TIMEOUT, JobHistory, JobRun, JobStep, Postponement},
    observe::{ErrorText, Formatter},
};

/// The value's JSON, if that has at most 1 MiB and is read back as the same value.
pub fn whole_json<T: Serialize + DeserializeOwned>(value: &T) -> Option<String> {
    String::from_utf8(idempotency::json_of(value)?).ok()
}

pub fn fingerprint_of(value: &impl Serialize) -> Result<[u8; 32], StoreError> {
    idempotency::fingerprint_of(value)
}

pub fn key_text<Shape>(key: &(impl IdempotencyKey<Shape> + ?Sized)) -> Result<String, StoreError> {
    idempotency::key_text(key)
}

pub fn job_parked(name: &str, id: i64, in_doubt: bool, error: &str) {
    telemetry::job_parked(name, id, in_doubt, error);
}

pub fn oldest_due_job(age: Duration) {
    telemetry::oldest_due_job(age);
}

pub fn oldest_postponed_job(age: Duration) {
    telemetry::oldest_postponed_job(age);
}

/// The output of `work`, and whether a call inside it has ended in doubt.
pub async fn with_doubt<F: Future>(work: F) -> (F::Output, bool) {
    let mut inside = Reports::default();
    let output = Watched::new(work, &mut inside).await;
    (output, inside.gravest() == Some(Unknown::InDoubt))
}

/// Leaves the attempt that is running in doubt, as a call inside it would.
pub fn report_doubt() {
    doubt::report(Unknown::InDoubt);
}

//! What a durable function gives in place of running.

use std::{collections::BTreeMap, fmt, time::Duration};

use retry_runtime::{
    __private::jobs::{fingerprint_of, key_text, whole_json},
    idempotency::IdempotencyKey,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::stored::{Request, VERSION, millis};

/// The most JSON that a job's arguments may have together.
const MAX_BYTES: usize = 1 << 20;

/// A call of a durable function. It runs once it is given to [`Jobs::enqueue`](crate::Jobs::enqueue), and a worker takes it.
#[must_use = "a job runs only once it is enqueued: `jobs.enqueue(job).await`"]
#[derive(Clone)]
pub struct Job(pub(crate) Result<Request, String>);

/// Leaves out the arguments.
impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("name", &self.0.as_ref().map(|request| &request.name)).finish_non_exhaustive()
    }
}

#[diagnostic::on_unimplemented(
    message = "a job's arguments are stored, so `{Self}` must implement `Serialize` and `Deserialize`",
    note = "add `#[derive(serde::Serialize, serde::Deserialize)]` to it; a client or a pool belongs in the handler's `self`"
)]
pub trait Argument: Serialize + DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> Argument for T {}

pub struct JobBuilder {
    request: Request,
    fingerprints: BTreeMap<&'static str, String>,
    problem: Option<String>,
}

impl JobBuilder {
    pub fn new(name: &str) -> Self {
        let request = Request { version: VERSION, name: name.to_owned(), ..Request::default() };
        Self { request, fingerprints: BTreeMap::new(), problem: None }
    }

    /// It comes before the arguments.
    pub fn key<Shape>(mut self, key: &(impl IdempotencyKey<Shape> + ?Sized)) -> Self {
        match key_text(key) {
            Ok(text) => self.request.key = Some(serde_json::Value::from(text).to_string()),
            Err(error) => self.problem = Some(error.to_string()),
        }
        self
    }

    pub fn attempt_timeout(mut self, limit: Duration) -> Self {
        self.request.attempt_timeout_ms = Some(millis(limit));
        self
    }

    pub fn argument<T: Argument>(mut self, name: &'static str, value: &T) -> Self {
        let Some(json) = whole_json(value) else {
            let problem =
                format!("the argument `{name}` is over {MAX_BYTES} bytes of JSON, or would not be read back as it is");
            return Self { problem: self.problem.or(Some(problem)), ..self };
        };
        // A `None` is left out, so that a worker from before the argument was added can run the job.
        if json != "null" {
            if self.request.key.is_some() {
                self.fingerprints.insert(name, fingerprint_of(value).map_or_else(|_| json.clone(), hex::encode));
            }
            self.request.arguments.insert(name.to_owned(), json);
        }
        self
    }

    pub fn build(mut self) -> Job {
        if self.request.arguments.values().map(String::len).sum::<usize>() > MAX_BYTES {
            self.problem.get_or_insert_with(|| format!("the arguments are over {MAX_BYTES} bytes of JSON"));
        }
        self.request.fingerprint =
            self.request.key.as_ref().and_then(|_| fingerprint_of(&self.fingerprints).ok().map(hex::encode));
        Job(self.problem.map_or(Ok(self.request), Err))
    }
}

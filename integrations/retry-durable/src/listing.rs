//! What an operator sees of the jobs.

use std::{
    collections::BTreeMap,
    fmt,
    time::{Duration, SystemTime},
};

use riverqueue::{Client, JobArgs, JobListParams, JobRow, JobState as RowState};
use serde::de::DeserializeOwned;

use crate::{
    database::{Pool, on_pool},
    error::JobError,
    id::JobId,
    stored::{Progress, Request, Stored},
};

const PAGE: u32 = 100;

/// Where a job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum JobState {
    /// It waits for a worker, or for its next attempt.
    Waiting,
    /// A worker has it, or has died with it and has yet to be missed.
    Running,
    /// Its body or its fallback has succeeded, or it was in doubt under a key and has been discarded. It is kept for 24 hours.
    Done,
    /// It has failed for good, and no fallback has mended that.
    Dead,
    /// Nobody knows whether it has had its effect.
    InDoubt,
}

impl JobState {
    fn of_rows(self) -> &'static [RowState] {
        match self {
            Self::Waiting => &[RowState::Available, RowState::Scheduled, RowState::Retryable],
            Self::Running => &[RowState::Running],
            Self::Done => &[RowState::Completed],
            Self::Dead => &[RowState::Discarded],
            Self::InDoubt => &[RowState::Cancelled],
        }
    }
}

/// How many jobs are in each [`JobState`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is named for its state")]
pub struct Counts {
    pub waiting: u64,
    pub running: u64,
    pub done: u64,
    pub dead: u64,
    pub in_doubt: u64,
}

/// One job, from [`Jobs::list`](crate::Jobs::list). Its `Debug` has neither its key nor its arguments.
#[derive(Clone)]
#[non_exhaustive]
pub struct ListedJob {
    /// What `retry` and `discard` take. They refuse it for a doubt that has come since.
    pub id: JobId,
    /// The `name` of its function.
    pub name: String,
    /// Its `key`, as text.
    pub key: Option<String>,
    /// How many attempts have ended.
    pub attempts: u32,
    /// Its first error and its latest ones, 16 at most, as a log has them.
    pub errors: Vec<String>,
    /// When it was enqueued.
    pub enqueued: SystemTime,
    /// For how long it has been done, dead or in doubt. It is zero for any other job.
    pub age: Duration,
    /// The JSON of each argument that is not `None`, by name.
    pub arguments: BTreeMap<String, String>,
}

impl ListedJob {
    /// The argument with this name, if the job has one that can be read as a `T`.
    #[must_use]
    pub fn argument<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.arguments.get(name)?).ok()
    }

    fn of(row: &JobRow) -> Self {
        let (request, progress) = (Request::of(row).unwrap_or_default(), Progress::of(row).unwrap_or_default());
        Self {
            id: JobId::as_listed(row),
            key: request.key_text(),
            name: request.name,
            // A job that succeeds at once stores no progress.
            attempts: progress.attempts.max((row.state == RowState::Completed).into()),
            errors: progress.errors,
            enqueued: row.created_at.into(),
            age: row.finalized_at.and_then(|ended| SystemTime::from(ended).elapsed().ok()).unwrap_or_default(),
            arguments: request.arguments,
        }
    }
}

impl fmt::Debug for ListedJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, name, attempts, errors, .. } = self;
        f.debug_struct("ListedJob")
            .field("id", id)
            .field("name", name)
            .field("attempts", attempts)
            .field("errors", errors)
            .finish_non_exhaustive()
    }
}

pub(crate) async fn page(client: &Client, state: JobState, after: Option<JobId>) -> Result<Vec<ListedJob>, JobError> {
    let first = JobListParams::default().kinds([Stored::KIND]).states(state.of_rows().iter().copied()).limit(PAGE);
    let page = client.jobs().list(after.into_iter().fold(first, |first, id| first.after_id(id.number))).await;
    Ok(page.map_err(JobError::of_queue)?.jobs.iter().map(ListedJob::of).collect())
}

pub(crate) async fn counts(pool: &Pool) -> sqlx::Result<Counts> {
    let count = "select cast(state as text), count(*) from river_job group by state";
    let rows: Vec<(String, i64)> = on_pool!(pool, |pool| sqlx::query_as(count).fetch_all(pool).await)?;
    let of = |state: JobState| {
        let is_of_it = |name: &str| state.of_rows().iter().any(|row_state| row_state.as_str() == name);
        rows.iter().filter(|(name, _)| is_of_it(name)).map(|(_, count)| count.unsigned_abs()).sum()
    };
    let [waiting, running, done, dead, in_doubt] =
        [JobState::Waiting, JobState::Running, JobState::Done, JobState::Dead, JobState::InDoubt].map(of);
    Ok(Counts { waiting, running, done, dead, in_doubt })
}

/// How long the oldest job that is due has waited for a worker.
pub(crate) async fn oldest_due(pool: &Pool) -> sqlx::Result<Duration> {
    let age = pool.pick(
        "select cast(coalesce((unixepoch('subsec') - unixepoch(min(scheduled_at), 'subsec')) * 1000, 0) as integer) \
            from river_job where state = 'available'",
        "select coalesce(extract(epoch from now() - min(scheduled_at)) * 1000, 0)::bigint from river_job where state = 'available'",
    );
    Ok(Duration::from_millis(pool.number(age, None).await?.try_into().unwrap_or(0)))
}

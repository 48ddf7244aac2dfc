//! The handle on a database of jobs: enqueuing, and what an operator does.

use std::fmt;

use retry_runtime::retrying;
use riverqueue::{Client, InsertOpts, InsertRequest, InsertResult, JobState as RowState, UniqueOpts};
use sqlx::Transaction;

use crate::{
    database::{Database, Pool},
    error::JobError,
    id::JobId,
    job::Job,
    listing::{self, Counts, JobState, ListedJob},
    schedule::FETCH_COOLDOWN,
    schema,
    stored::{self, Progress, Request, Stored},
    worker::Worker,
};

/// The jobs in one database. Make one and clone it.
#[derive(Clone)]
pub struct Jobs {
    pub(crate) pool: Pool,
    client: Client,
}

#[allow(clippy::missing_errors_doc, reason = "each fails if the database does")]
impl Jobs {
    /// Jobs on the connections of `pool`, which is sqlx's `SqlitePool` or `PgPool`. Call [`migrate`](Self::migrate) next.
    #[must_use]
    #[allow(clippy::missing_panics_doc, reason = "its settings are constants")]
    pub fn new<DB: Database>(pool: sqlx::Pool<DB>) -> Self {
        let pool = DB::erase(pool);
        Self { client: pool.client().fetch_cooldown(FETCH_COOLDOWN).build().expect("these settings are valid"), pool }
    }

    /// Makes the tables unless they exist, and puts a SQLite file in WAL mode. Any number of processes may run it at once.
    pub async fn migrate(&self) -> Result<(), JobError> {
        schema::migrate(&self.pool).await
    }

    /// Stores the job, for a worker to run. If one with its name and key is kept, this gives that one's id.
    ///
    /// # Errors
    ///
    /// If that job has other arguments, if an argument or the key cannot be stored, or if the database fails.
    pub async fn enqueue(&self, job: Job) -> Result<JobId, JobError> {
        let request = job.0.map_err(JobError::InvalidJob)?;
        // Another process can keep SQLite's lock for longer than a connection's busy timeout, which may be none.
        let inserting = retrying!(
            when = retry_sqlx::is_transient,
            max_attempts = unlimited,
            timeout = "10s",
            backoff(delay = 10, multiplier = 2, max_delay = 500, random = true),
            async || -> Result<JobId, JobError> { id_of(&request, self.insertion(&request).await) }
        );
        inserting.await
    }

    /// As [`enqueue`](Self::enqueue), but the job exists only if `transaction` commits.
    pub async fn enqueue_in<DB: Database>(
        &self,
        transaction: &mut Transaction<'_, DB>,
        job: Job,
    ) -> Result<JobId, JobError> {
        let request = job.0.map_err(JobError::InvalidJob)?;
        id_of(&request, DB::insert_in(self.insertion(&request), transaction).await)
    }

    fn insertion(&self, request: &Request) -> InsertRequest<'_, Stored> {
        // The runtime counts the attempts. River's own count goes up only when a worker dies.
        let mut options =
            InsertOpts::default().with_queue(stored::queue_of(&request.name)).with_max_attempts(i16::MAX.into());
        if request.key.is_some() {
            options =
                options.with_unique(UniqueOpts::new().with_by_args(true).with_by_state(RowState::ALL.iter().copied()));
        }
        self.client.insert(Stored(serde_json::json!(request))).opts(options)
    }

    /// Starts a worker, which needs a handler for each function whose jobs it is to run.
    pub fn worker(&self) -> Worker {
        Worker::new(self.pool.clone())
    }

    /// How many jobs are in each state. It reads an index entry for each.
    pub async fn counts(&self) -> Result<Counts, JobError> {
        Ok(listing::counts(&self.pool).await?)
    }

    /// Up to 100 of the jobs in `state`, oldest first. `after` is `None` at first, and then the last id of the page before.
    pub async fn list(&self, state: JobState, after: Option<JobId>) -> Result<Vec<ListedJob>, JobError> {
        listing::page(&self.client, state, after).await
    }

    /// Has a job that is dead or in doubt start again, with all its attempts and its whole `timeout`.
    pub async fn retry(&self, id: JobId) -> Result<(), JobError> {
        let row = match self.client.jobs().get(id.number).await {
            Err(riverqueue::Error::NotFound(_)) => return Err(JobError::NotParked(id)),
            row => row.map_err(JobError::of_queue)?,
        };
        let mut fresh = Progress::default();
        (fresh.began_ms, fresh.rescues) = (Some(stored::now()), stored::rescues(&row));
        let retry = self.pool.pick(
            "update river_job set state = 'available', finalized_at = null, scheduled_at = datetime('now', 'subsec'), \
                metadata = jsonb_set(metadata, '$.retry', jsonb($3 -> 'retry')) \
                where id = $1 and kind = 'retry_durable' and (state = 'discarded' or (state = 'cancelled' and attempt <= $2))",
            "update river_job set state = 'available', finalized_at = null, scheduled_at = now(), metadata = metadata || $3::jsonb \
                where id = $1 and kind = 'retry_durable' and (state = 'discarded' or (state = 'cancelled' and attempt <= $2))",
        );
        let is_retried = self.pool.change(retry, &[id.number, id.latest_run], Some(&fresh.as_metadata())).await?;
        is_retried.then_some(()).ok_or(JobError::NotParked(id))
    }

    /// Ends a job that is dead or in doubt, with no further run. A dead one is deleted, which frees its key. One in doubt may have
    /// had its effect, so if it has a key it counts as done, and an enqueue with that key runs nothing for 24 hours.
    pub async fn discard(&self, id: JobId) -> Result<(), JobError> {
        let complete = self.pool.pick(
            "update river_job set state = 'completed', finalized_at = datetime('now', 'subsec') \
                where id = $1 and attempt <= $2 and kind = 'retry_durable' and state = 'cancelled' and unique_key is not null",
            "update river_job set state = 'completed', finalized_at = now() \
                where id = $1 and attempt <= $2 and kind = 'retry_durable' and state = 'cancelled' and unique_key is not null",
        );
        let delete = "delete from river_job where id = $1 and kind = 'retry_durable' \
            and (state = 'discarded' or (state = 'cancelled' and attempt <= $2 and unique_key is null))";
        let job = [id.number, id.latest_run];
        let is_ended = self.pool.change(complete, &job, None).await? || self.pool.change(delete, &job, None).await?;
        is_ended.then_some(()).ok_or(JobError::NotParked(id))
    }
}

fn id_of(request: &Request, inserted: Result<InsertResult<Stored>, riverqueue::Error>) -> Result<JobId, JobError> {
    let job = inserted.map_err(JobError::of_queue)?.job;
    let id = JobId::from(job.row.id);
    if job.args.0["fingerprint"].as_str() == request.fingerprint.as_deref() {
        Ok(id)
    } else {
        Err(JobError::KeyReused(id))
    }
}

impl fmt::Debug for Jobs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jobs").field("database", &self.pool.pick("SQLite", "PostgreSQL")).finish_non_exhaustive()
    }
}

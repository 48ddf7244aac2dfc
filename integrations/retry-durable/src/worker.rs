//! A River client that works the queues of some handlers.

use std::{
    collections::HashMap,
    convert::Infallible,
    mem,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use retry_runtime::__private::jobs::{job_parked, oldest_due_job, oldest_postponed_job};
use riverqueue::{JobRow, QueueConfig, WorkContext, WorkError, WorkOutcome, WorkerTimeout, Workers, jiff::Timestamp};
use tokio::{sync::Semaphore, time::sleep};

use crate::{
    database::{Pool, on_pool},
    error::JobError,
    handler::{Fate, Handler},
    listing,
    run::Shared,
    schedule::{self, FETCH_COOLDOWN, GRACE, POLL},
    schema,
    spacing::Spacing,
    stored::{self, ENDED_RUN, PROGRESS, Progress, Request, Stored},
};

/// Runs the jobs of the handlers that it is given, and leaves all others to other workers. It comes from
/// [`Jobs::worker`](crate::Jobs::worker).
#[must_use = "a worker does nothing until it is run"]
#[derive(Debug)]
pub struct Worker {
    pool: Pool,
    handlers: Vec<Handler>,
    concurrency: usize,
}

impl Worker {
    pub(crate) fn new(pool: Pool) -> Self {
        Self { pool, handlers: Vec::new(), concurrency: 50 }
    }

    /// Adds the handler of one durable function.
    #[allow(clippy::should_implement_trait, reason = "it is a builder's method")]
    pub fn add(mut self, handler: Handler) -> Self {
        self.handlers.push(handler);
        self
    }

    /// How many jobs of each function run at once, from 1 to 10,000: 50 by default. Those with a `transaction` together take
    /// half of the pool at most, and on SQLite run one at a time.
    pub fn concurrency(mut self, jobs: usize) -> Self {
        self.concurrency = jobs;
        self
    }

    /// Runs jobs until `shutdown` ends, and then waits for the attempts that are running. It outlasts an outage of the database.
    ///
    /// # Errors
    ///
    /// At its start, if the database is down or not migrated, if there is no handler, or if two have one name.
    pub async fn run(self, shutdown: impl Future) -> Result<(), JobError> {
        let until = async {
            shutdown.await;
            Ok(())
        };
        self.run_until(false, until).await
    }

    /// For tests: runs its handlers' jobs until each is done, dead or in doubt. Delays are not waited out, but count toward `timeout`.
    ///
    /// # Errors
    ///
    /// As [`run`](Self::run), or if the database fails.
    pub async fn run_to_end(self) -> Result<(), JobError> {
        let (pool, queues) = (self.pool.clone(), self.handlers.iter().map(|handler| stored::queue_of(handler.name)));
        let queues = queues.collect::<serde_json::Value>().to_string();
        let hasten = pool.pick(
            "update river_job set state = 'available', scheduled_at = datetime('now', 'subsec') \
                where (state in ('scheduled', 'retryable') or (state = 'available' and scheduled_at > datetime('now', 'subsec'))) \
                and queue in (select value from json_each($1))",
            "update river_job set state = 'available', scheduled_at = now() \
                where (state in ('scheduled', 'retryable') or (state = 'available' and scheduled_at > now())) and $1::jsonb ? queue",
        );
        let unfinished = pool.pick(
            "select count(*) from river_job where finalized_at is null and queue in (select value from json_each($1))",
            "select count(*) from river_job where finalized_at is null and $1::jsonb ? queue",
        );
        let until = async {
            pool.change(hasten, &[], Some(&queues)).await?;
            while pool.number(unfinished, Some(&queues)).await? > 0 {
                sleep(FETCH_COOLDOWN).await;
            }
            Ok(())
        };
        self.run_until(true, until).await
    }

    async fn run_until(
        self,
        skips_delays: bool,
        until: impl Future<Output = Result<(), JobError>>,
    ) -> Result<(), JobError> {
        self.check().await?;
        let connections = on_pool!(&self.pool, |pool| pool.options().get_max_connections()) as usize;
        let transactions = self.pool.pick(1, (connections / 2).max(1));
        let shared = Arc::new(Shared {
            pool: self.pool.clone(),
            transactions: Semaphore::new(transactions).into(),
            is_stopping: false.into(),
            oldest_postponed_ms: 0.into(),
        });
        let (mut builder, mut handlers) = (self.pool.client(), HashMap::new());
        for handler in self.handlers {
            // A few jobs wait for each transaction, so that none is idle while more are fetched.
            let at_once = handler.database.map_or(self.concurrency, |_| self.concurrency.min(16 * transactions));
            let (queue, poll) = (stored::queue_of(handler.name), if skips_delays { FETCH_COOLDOWN } else { POLL });
            builder = builder.queue(&queue, QueueConfig::new(at_once).with_fetch_poll_interval(poll));
            handlers.insert(queue, handler);
        }
        let mut workers = Workers::new();
        let dispatcher = Dispatcher { shared: Arc::clone(&shared), handlers, skips_delays, spacing: Spacing::new() };
        workers.add(dispatcher).map_err(JobError::of_queue)?;
        // The runtime cuts attempts off, so River must abort none.
        let builder = builder.without_job_timeout().job_stuck_threshold(Duration::from_hours(24 * 365));
        let client =
            builder.fetch_cooldown(FETCH_COOLDOWN).maintenance(schedule::maintenance()).workers(workers).build();
        let mut running = client.and_then(|client| client.start()).map_err(JobError::of_queue)?;
        let stops_runs = StopsRuns(&shared);
        let ended = tokio::select! {
            ended = until => ended,
            failed = running.wait() => return failed.map_err(JobError::of_queue),
            never = report_overdue(&shared) => match never {},
        };
        drop(stops_runs);
        ended.and(running.stop().await.map_err(JobError::of_queue))
    }

    async fn check(&self) -> Result<(), JobError> {
        let (refuse, database) = (|cause| Err(JobError::Misconfigured(cause)), self.pool.pick("SQLite", "PostgreSQL"));
        if self.handlers.is_empty() {
            return refuse("the worker has no handler; for a durable `sign`, write `.add(sign_handler())`".to_owned());
        }
        if !(1..=riverqueue::QUEUE_NUM_WORKERS_MAX).contains(&self.concurrency) {
            return refuse(format!("`concurrency` is from 1 to 10,000, not {}", self.concurrency));
        }
        for (place, handler) in self.handlers.iter().enumerate() {
            let name = handler.name;
            if self.handlers[..place].iter().any(|earlier| earlier.name == name) {
                return refuse(format!("two handlers have the name `{name}`; give each durable function its own"));
            }
            if let Some(other) = handler.database.filter(|its| *its != database) {
                return refuse(format!("`{name}` takes a transaction of {other}, and the jobs are in {database}"));
            }
        }
        if schema::is_complete(&self.pool).await? { Ok(()) } else { Err(JobError::not_migrated()) }
    }
}

/// Once this is dropped no body starts, even if `run` is cancelled.
struct StopsRuns<'a>(&'a Shared);

impl Drop for StopsRuns<'_> {
    fn drop(&mut self) {
        self.0.is_stopping.store(true, SeqCst);
    }
}

async fn report_overdue(shared: &Shared) -> Infallible {
    loop {
        if let Ok(age) = listing::oldest_due(&shared.pool).await {
            oldest_due_job(age);
        }
        oldest_postponed_job(Duration::from_millis(shared.oldest_postponed_ms.swap(0, SeqCst)));
        sleep(Duration::from_secs(15)).await;
    }
}

/// The one River worker, which hands each job to the handler of its queue.
struct Dispatcher {
    shared: Arc<Shared>,
    handlers: HashMap<String, Handler>,
    skips_delays: bool,
    spacing: Spacing,
}

impl riverqueue::Worker<Stored> for Dispatcher {
    type Error = serde_json::Error;

    /// The leader asks this of any job that has run for long, whether or not it has that job's handler.
    fn timeout(&self, job: &riverqueue::Job<Stored>) -> WorkerTimeout {
        let progress = Progress::of(&job.row).unwrap_or_default();
        let limit = if progress.is_early {
            Duration::ZERO
        } else {
            progress.attempt_timeout(Request::of(&job.row).ok().as_ref())
        };
        WorkerTimeout::After(limit.saturating_add(GRACE))
    }

    /// A job that has been rescued comes back at once, and the runtime then chooses its wait.
    fn next_retry(&self, _: &riverqueue::Job<Stored>, _: &WorkError, _: Timestamp) -> Option<Duration> {
        Some(Duration::ZERO)
    }

    async fn work(&self, context: WorkContext, job: riverqueue::Job<Stored>) -> Result<WorkOutcome, Self::Error> {
        let row = &job.row;
        context.metadata_set(ENDED_RUN, stored::run_number(row))?;
        let (mut progress, request) = match Progress::of(row) {
            Some(progress) => (progress, Request::of(row)),
            None => (Progress::default(), Err("what its earlier attempts have stored cannot be read".to_owned())),
        };
        let outcome = self.run(row, request, &mut progress).await;
        // Most jobs succeed at once, and are quicker to complete with nothing to store.
        if outcome != WorkOutcome::Complete || !progress.errors.is_empty() {
            context.metadata_set(PROGRESS, progress)?;
        }
        Ok(outcome)
    }
}

impl Dispatcher {
    async fn run(&self, row: &JobRow, request: Result<Request, String>, progress: &mut Progress) -> WorkOutcome {
        // A run that was early has started no attempt, whatever has become of it.
        let was_rescued = mem::replace(&mut progress.rescues, stored::rescues(row)) < progress.rescues;
        progress.was_cut_off |= was_rescued && !progress.is_early;
        let left = Duration::from_millis(progress.due_ms.saturating_sub(stored::now()));
        if progress.is_early || !left.is_zero() {
            return snooze(row, progress, left, self.skips_delays);
        }
        let (handler, was_cut_off) = (&self.handlers[&row.queue], mem::take(&mut progress.was_cut_off));
        let (postponements, began) = (progress.postponements, stored::now());
        let fate = match request {
            Ok(request) => handler.run(&self.shared, row, request, progress, was_cut_off).await,
            Err(cause) => {
                progress.errors.push(cause);
                Fate::Parked { in_doubt: was_cut_off }
            }
        };
        match fate {
            Fate::Done => WorkOutcome::Complete,
            Fate::Retried(wait) => {
                (progress.failed_ms, progress.run_ms) = (Some(stored::now()), stored::millis(stored::since(began)));
                snooze(row, progress, wait, self.skips_delays)
            }
            Fate::Postponed(wait) => {
                // This is never skipped, since a breaker and a throttle go by the real clock. It may end late, so it takes one step.
                let wait = self.spacing.stretch(wait);
                if progress.postponements > postponements {
                    let held_up = stored::since(progress.due_ms.max(progress.began(row))).saturating_add(wait);
                    self.shared.oldest_postponed_ms.fetch_max(stored::millis(held_up), SeqCst);
                }
                WorkOutcome::Snooze(wait)
            }
            Fate::Parked { in_doubt } => {
                job_parked(handler.name, row.id, in_doubt, progress.errors.last().map_or("", String::as_str));
                if in_doubt { WorkOutcome::Cancel } else { WorkOutcome::Discard }
            }
        }
    }
}

/// A snooze uses none of River's attempts.
fn snooze(row: &JobRow, progress: &mut Progress, mut wait: Duration, skips: bool) -> WorkOutcome {
    if skips {
        progress.began_ms = Some(progress.began(row).saturating_sub(stored::millis(mem::take(&mut wait))));
    }
    let step = schedule::next_step(wait);
    (progress.due_ms, progress.is_early) = (stored::now().saturating_add(stored::millis(wait)), step < wait);
    WorkOutcome::Snooze(step)
}

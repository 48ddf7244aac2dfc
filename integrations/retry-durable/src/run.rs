//! One run of a job, around the engine's call: before its attempt, its commit, and before its fallback.

use std::{
    fmt,
    marker::PhantomData,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use retry_runtime::{
    __private::jobs::{DEFAULT_ATTEMPT_TIMEOUT, ErrorText, Formatter, JobRun, JobStep, Postponement, report_doubt},
    RetryError, StoreError, StoreErrorKind,
};
use retry_sqlx::__private::shows_early_end;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};

use crate::{
    database::Pool,
    job::Argument,
    schedule::{FRESH, GRACE},
    stored::{self, Ending, Progress, Request},
    transaction::{Connection, Supplied},
};

/// A run that cannot start for want of the database comes back after this long, with no attempt used.
const SETBACK: Duration = Duration::from_millis(500);
const LEFT_TRANSACTION: &str = "the body has ended its transaction, so its later writes may have committed";

/// What all the runs of one worker share.
pub(crate) struct Shared {
    pub(crate) pool: Pool,
    /// River needs connections too, and SQLite has one writer.
    pub(crate) transactions: Arc<Semaphore>,
    pub(crate) is_stopping: AtomicBool,
    /// Of the jobs that were turned away since this was last reported, how late the latest will be when it asks again.
    pub(crate) oldest_postponed_ms: AtomicU64,
}

pub(crate) struct RunState {
    pub(crate) shared: Arc<Shared>,
    pub(crate) id: i64,
    pub(crate) number: i64,
    pub(crate) request: Request,
    pub(crate) engine: JobRun,
    /// When the job's time last began to count, in milliseconds since 1970.
    pub(crate) fetched: u64,
    pub(crate) progress: Mutex<Progress>,
    /// Set, and signalled, once the fallback may start.
    pub(crate) fallback_limit: (OnceLock<Duration>, Notify),
}

/// `C` is what the body gets from the worker.
pub struct Run<C>(pub(crate) Arc<RunState>, pub(crate) PhantomData<fn() -> C>);

/// The attempt's transaction, unless no body is to run, or it has been committed.
pub struct Lent<C: Supplied>(Option<(C::Transaction, Option<OwnedSemaphorePermit>)>);

impl<C: Connection> Lent<C> {
    pub fn connection(&mut self) -> &mut C {
        &mut self.0.as_mut().expect("the engine starts a body only if the run is ready").0
    }
}

impl RunState {
    pub(crate) fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Stores `progress`, and has the job's time count from now. Says whether this run still has the job.
    async fn save(&self, progress: &Progress) -> sqlx::Result<bool> {
        let pool = &self.shared.pool;
        let save = pool.pick(
            "update river_job set attempted_at = datetime('now', 'subsec'), metadata = jsonb_set(metadata, '$.retry', jsonb($3 -> 'retry')) \
                where id = $1 and state = 'running' and attempt + coalesce(metadata ->> 'snoozes', 0) = $2",
            "update river_job set attempted_at = now(), metadata = metadata || $3::jsonb \
                where id = $1 and state = 'running' and attempt + coalesce((metadata ->> 'snoozes')::bigint, 0) = $2",
        );
        pool.change(save, &[self.id, self.number], Some(&progress.as_metadata())).await
    }

    /// Makes sure that the job is still this run's, and that it will not be rescued before `limit` is over.
    async fn confirm(&self, limit: Duration) -> Option<u64> {
        let mut progress = self.progress().clone();
        let is_limit_known = stored::millis(progress.attempt_timeout(Some(&self.request))) == stored::millis(limit);
        if is_limit_known && is_fresh(self.fetched) {
            return Some(self.fetched);
        }
        progress.attempt_timeout_ms = Some(stored::millis(limit));
        let asked = stored::now();
        self.save(&progress).await.ok().filter(|has_job| *has_job)?;
        *self.progress() = progress;
        Some(asked)
    }
}

/// It reads the wall clock, which goes on while a process or its machine is frozen.
fn is_fresh(moment: u64) -> bool {
    stored::since(moment) < FRESH
}

impl<C: Supplied> Run<C> {
    pub fn for_engine(&self) -> &JobRun {
        &self.0.engine
    }

    /// serde's own message could quote the value.
    pub fn argument<T: Argument>(&self, name: &str) -> Result<T, String> {
        let json = self.0.request.arguments.get(name);
        serde_json::from_str(json.map_or("null", String::as_str)).map_err(|_| match json {
            Some(_) => format!("the argument `{name}` cannot be read as a `{}`", std::any::type_name::<T>()),
            None => format!("the job has no argument `{name}`; a new one must be an `Option`"),
        })
    }

    /// Readies the attempt, or else postpones the job.
    pub async fn before_attempt(&self, limit: Option<Duration>) -> Lent<C> {
        let (state, limit) = (&*self.0, limit.unwrap_or(DEFAULT_ATTEMPT_TIMEOUT));
        state.fallback_limit.0.get_or_init(|| limit);
        if !state.engine.needs_body() {
            return Lent(None);
        }
        let getting_ready = async {
            let confirmed = state.confirm(limit).await?;
            let permit = match C::DATABASE {
                Some(_) => Some(Arc::clone(&state.shared.transactions).acquire_owned().await.ok()?),
                None => None,
            };
            let transaction = C::begin(&state.shared.pool, limit).await.ok()?;
            (is_fresh(confirmed) && !state.shared.is_stopping.load(SeqCst)).then_some((transaction, permit))
        };
        let ready = timeout(FRESH, getting_ready).await.ok().flatten();
        if ready.is_none() {
            state.engine.set_step(JobStep::Postpone(Postponement::by(SETBACK)));
        }
        Lent(ready)
    }

    /// Commits a success together with the job's completion. A body that has left its transaction leaves the job in doubt.
    pub async fn commit<E>(&self, lent: &mut Lent<C>, outcome: Result<(), E>) -> Result<Result<(), E>, RetryError>
    where
        C: Connection,
    {
        let Some((transaction, _permit)) = lent.0.take_if(|_| outcome.is_ok()) else {
            if lent.connection().has_ended_early().await {
                self.0.engine.note_error(ErrorText::Plain(LEFT_TRANSACTION));
                report_doubt();
            }
            return Ok(outcome);
        };
        let error = match C::complete(transaction, self.0.id, self.0.number).await {
            Ok(true) => return Ok(outcome),
            Ok(false) => {
                StoreError::new("the job has been given to another worker").with_kind(StoreErrorKind::LeaseLost)
            }
            Err(error) if shows_early_end(&error) => {
                report_doubt();
                StoreError::new(LEFT_TRANSACTION)
            }
            Err(error) => StoreError::new(format_args!("the job's transaction has not committed: {error}")),
        };
        self.0.engine.note_failed_commit();
        Err(RetryError::Store(error))
    }

    /// Says whether the attempts are over, so that a fallback may be chosen.
    pub async fn after_attempt(&self, lent: Lent<C>) -> bool {
        let state = &*self.0;
        if let Some((transaction, _permit)) = lent.0 {
            C::roll_back(transaction).await;
        }
        let Some(JobStep::GiveUp { in_doubt }) = state.engine.step() else { return false };
        let mut progress = state.progress();
        progress.set_history(state.engine.history());
        progress.ending.get_or_insert(Ending { in_doubt, cut_off: 0 });
        progress.attempt_timeout_ms = state.fallback_limit.0.get().copied().map(stored::millis);
        true
    }

    /// Stores the end of the attempts, and says whether the fallback that has been chosen may run.
    ///
    /// It keeps trying through a busy or absent database, since only this run has the error itself.
    pub async fn before_fallback(&self) -> bool {
        let (state, progress) = (&*self.0, self.0.progress().clone());
        let saving = async {
            loop {
                let asked = stored::now();
                match state.save(&progress).await {
                    Ok(has_job) if !has_job || is_fresh(asked) => break has_job,
                    _ if state.shared.is_stopping.load(SeqCst) => break false,
                    _ => sleep(SETBACK).await,
                }
            }
        };
        let limit = progress.attempt_timeout(None).saturating_add(GRACE);
        let is_saved = timeout(limit, saving).await.unwrap_or(false);
        if is_saved {
            state.fallback_limit.1.notify_one();
        } else {
            state.engine.set_step(JobStep::Postpone(Postponement::by(SETBACK)));
        }
        is_saved
    }

    /// Says whether the function has ended with `Ok`.
    #[allow(clippy::unnecessary_wraps, reason = "it ends a block whose error is an argument that cannot be read")]
    pub fn end<E>(&self, result: &Result<(), E>, formatter: Formatter<E>) -> Result<bool, String> {
        if let (Err(error), true) = (result, self.0.engine.has_run_fallback()) {
            self.0.engine.note_error(formatter(error));
        }
        Ok(result.is_ok())
    }
}

/// `#[instrument]` shows each parameter.
impl<C> fmt::Debug for Run<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job {}", self.0.id)
    }
}

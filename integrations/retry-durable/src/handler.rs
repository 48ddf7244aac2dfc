//! Running one durable function for a job that River has fetched, and saying what becomes of the job.

use std::{
    fmt,
    marker::PhantomData,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use retry_runtime::__private::jobs::{ErrorText, JobRun, JobStep, Postponement, with_doubt};
use riverqueue::JobRow;
use tokio::sync::Notify;

use crate::{
    run::{Run, RunState, Shared},
    stored::{self, Ending, Progress, Request},
    transaction::Supplied,
};

/// A fallback that has taken its process with it this many times is not run again.
const MAX_CUT_OFF_FALLBACKS: u32 = 3;
/// Once it is due, a retry lets others go first at its throttle for this many times as long as its last attempt took.
const GIVES_WAY_FOR: u32 = 10;

/// What a [`Worker`](crate::Worker) needs to run one function's jobs. For a durable `sign`, it comes from `sign_handler`.
#[must_use = "a handler runs jobs only once it is added to a worker"]
#[derive(Clone)]
pub struct Handler {
    pub(crate) name: &'static str,
    /// The database that its transaction is of, if it has one.
    pub(crate) database: Option<&'static str>,
    arguments: &'static [&'static str],
    function: Arc<Function>,
}

/// Says whether the function has ended with `Ok`, or else why its arguments cannot be read.
type Function = dyn Fn(Arc<RunState>) -> BoxFuture<'static, Result<bool, String>> + Send + Sync;

pub fn handler<C: Supplied, F: Future<Output = Result<bool, String>> + Send + 'static>(
    name: &'static str,
    arguments: &'static [&'static str],
    function: impl Fn(Run<C>) -> F + Send + Sync + 'static,
) -> Handler {
    Handler {
        name,
        database: C::DATABASE,
        arguments,
        function: Arc::new(move |state| function(Run(state, PhantomData)).boxed()),
    }
}

/// What becomes of a job after a run.
pub(crate) enum Fate {
    Done,
    Retried(Duration),
    Postponed(Postponement),
    Parked { in_doubt: bool },
}

impl Handler {
    /// `was_cut_off` says whether the run before this one has died. `progress` is brought up to date.
    pub(crate) async fn run(
        &self,
        shared: &Arc<Shared>,
        row: &JobRow,
        request: Request,
        progress: &mut Progress,
        was_cut_off: bool,
    ) -> Fate {
        if let Some(ending) = &mut progress.ending {
            ending.cut_off += u32::from(was_cut_off);
        }
        let (ending, began) = (progress.ending, progress.began(row));
        let was_cut_off = was_cut_off && ending.is_none();
        // One service may get the same `key` from two functions, and the same id from two databases.
        let key = match request.key_text() {
            Some(key) => format!("{}:{key}", self.name),
            None => format!("{}-{}-{}", self.name, row.id, stored::moment(row.created_at)),
        };
        let state = Arc::new(RunState {
            engine: JobRun::new(
                &key,
                stored::since(began),
                progress.failed_ms.map(stored::since),
                (progress.history(), ending.map(|Ending { in_doubt, .. }| JobStep::GiveUp { in_doubt })),
                was_cut_off,
                self.database.is_some(),
            )
            .giving_way(
                stored::since(progress.due_ms) < Duration::from_millis(progress.run_ms).saturating_mul(GIVES_WAY_FOR),
            ),
            shared: Arc::clone(shared),
            id: row.id,
            number: stored::run_number(row),
            request,
            fetched: row.attempted_at.map_or(0, stored::moment),
            progress: Mutex::new(progress.clone()),
            fallback_limit: (OnceLock::new(), Notify::new()),
        });
        let (ended, has_doubt) = with_doubt(self.call(&state, ending)).await;
        *progress = state.progress().clone();
        let fate = match (state.engine.step(), ended) {
            (Some(JobStep::Succeeded), _) | (Some(JobStep::GiveUp { in_doubt: false }), Ok(true)) => Fate::Done,
            (Some(JobStep::Retry(wait)), _) => Fate::Retried(wait),
            (Some(JobStep::Postpone(wait)), _) => Fate::Postponed(wait),
            // A rollback undoes nothing that a call inside has left in doubt.
            (None, Err(Stop::Panic)) if has_doubt && self.database.is_some() => {
                state
                    .engine
                    .note_error(ErrorText::Plain("the attempt panicked after a call inside it had ended in doubt"));
                Fate::Parked { in_doubt: true }
            }
            // The next run ends that attempt as one that was cut off.
            (None, Err(Stop::Panic)) if !was_cut_off => {
                progress.was_cut_off = true;
                state.engine.note_error(ErrorText::Plain("the attempt panicked"));
                Fate::Postponed(Postponement::by(Duration::ZERO))
            }
            (step, ended) => {
                if let Err(stop) = ended {
                    state.engine.note_error(ErrorText::Display(&stop));
                }
                Fate::Parked { in_doubt: step.map_or(was_cut_off, |step| step == JobStep::GiveUp { in_doubt: true }) }
            }
        };
        progress.set_history(state.engine.history());
        fate
    }

    async fn call(&self, state: &Arc<RunState>, ending: Option<Ending>) -> Result<bool, Stop> {
        if let Some(name) = state.request.arguments.keys().find(|name| !self.arguments.contains(&name.as_str())) {
            let advice = format!(
                "the function has no argument `{name}`; one that is no longer used stays as `_{name}: Option<_>`"
            );
            return Err(Stop::Unreadable(advice));
        }
        if ending.is_some_and(|ending| ending.cut_off >= MAX_CUT_OFF_FALLBACKS) {
            return Err(Stop::FallbackCutOff);
        }
        let fallback_times_out = async {
            state.fallback_limit.1.notified().await;
            tokio::time::sleep(state.fallback_limit.0.get().copied().unwrap_or_default()).await;
        };
        tokio::select! {
            biased;
            ended = AssertUnwindSafe((self.function)(Arc::clone(state))).catch_unwind() => {
                ended.map_err(|_| Stop::Panic)?.map_err(Stop::Unreadable)
            }
            () = fallback_times_out => Err(Stop::FallbackCutOff),
        }
    }
}

/// Why a function has not ended by itself.
enum Stop {
    Unreadable(String),
    /// Its message is not kept, since it may have an argument.
    Panic,
    FallbackCutOff,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unreadable(cause) => cause,
            Self::Panic => "the fallback, a listener or an option has panicked",
            Self::FallbackCutOff => "the fallback has run past `attempt_timeout`, or its worker keeps dying",
        })
    }
}

impl fmt::Debug for Handler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handler").field("name", &self.name).finish_non_exhaustive()
    }
}

//! A call that is one run of a durable job. It takes up the job's history, and ends where another call would wait.

use core::time::Duration;

use retry_options::UNLIMITED;

use super::{
    attempt::{Attempt, Deadline},
    state::State,
};
use crate::{
    backoff::WaitHistory,
    breaker::{CircuitBreaker, FailedJob},
    decision::{StopReason, is_last_attempt},
    doubt::Unknown,
    error::RetryError,
    job::{JobRun, JobStep, Postponement},
    observe::ErrorText,
    random,
};

/// How long a run waits at its throttle, and the shortest time by which it is postponed.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);
/// A worker starts the jobs of one poll in any order. Those that are due this far apart keep theirs.
const TURN: Duration = Duration::from_millis(300);
const MOST_TURNS: u32 = 9;
/// After this many postponements, their length stops growing, at under 9 minutes.
const MOST_GROWTH: u32 = 28;
/// A job with no more than this left after a failure has none to spare. That is all that one has by default.
const FEW_ATTEMPTS_LEFT: u32 = 2;
/// A job with more than this left of its `timeout` outlasts most outages.
const AMPLE_TIME: Duration = Duration::from_secs(3600);

impl<'a> State<'a> {
    pub(super) fn take_up_job(&mut self, job: &JobRun) {
        let history = job.history();
        self.attempts = history.attempts;
        self.context.attempt = history.attempts.max(1);
        self.context.attempts_before_progress = history.attempts_before_progress;
        self.rounds.before_progress = history.attempts_before_progress;
        self.history =
            WaitHistory { attempts_before_reset: history.attempts_before_reset, previous: history.previous_wait };
        self.context.elapsed_before = job.age;
        self.context.idempotency_key = Some(job.key.clone());
        self.context.set_last_error(history.errors.last().map(|text| text.as_str().into()));
        for text in history.errors {
            self.context.add_error(text);
        }
    }

    /// Starts the job's attempt, unless its attempts are over or it must be postponed.
    pub(super) fn admit_job(&mut self, job: &JobRun) -> Result<Attempt<'a>, RetryError> {
        let exhausted =
            RetryError::Exhausted { attempts: self.attempts, last_error: self.context.last_error().map(Into::into) };
        match job.step() {
            Some(JobStep::GiveUp { in_doubt }) => {
                return Err(self.refuse(if in_doubt { RetryError::InDoubt } else { exhausted }));
            }
            Some(JobStep::Postpone(wait)) => return Err(self.postpone(job, wait)),
            _ => {}
        }
        if let Err(error) = self.check_option_conflicts() {
            job.note_error(ErrorText::Display(&error));
            self.unknown = job.was_cut_off.then_some(Unknown::InDoubt);
            return Err(self.refuse(error));
        }
        if job.was_cut_off {
            // The attempt of the run that has died ends now, as one that has timed out.
            let mut attempt = self.start_attempt(None, None, false);
            if let Some(state) = attempt.0.as_deref_mut() {
                state.deadline = Some(Deadline::passed(self.context.clock.clone()));
            }
            return Ok(attempt);
        }
        if self.attempts > 0 && self.time_left() == Some(Duration::ZERO) {
            return Err(self.refuse(exhausted));
        }
        if let Ok((place, permit)) = self.take_place().and_then(|place| Ok((place, self.acquire_permit()?))) {
            return Ok(self.start_attempt(permit, place, false));
        }
        let (needed, allowed) = (self.time_until_admitted(), self.longest_postponement(job.note_postponement()));
        Err(self.postpone(job, Postponement { needed, allowed }))
    }

    /// How long it is at the least until the breaker and the throttle let the job in.
    fn time_until_admitted(&self) -> Duration {
        let for_probe = self.options.circuit_breaker.and_then(CircuitBreaker::ask_again_in);
        let for_probe = for_probe.map(|wait| wait.max(PATIENCE).saturating_add(self.head_start_for_others(wait)));
        let for_turn = self.ticket.as_ref().map(|ticket| ticket.time_until_next_start(self.now()));
        for_probe.max(for_turn).unwrap_or_default().max(PATIENCE)
    }

    /// A job that has failed may be one that always will, so it leaves the probe to those that have not. The rest go by their
    /// attempts, or the same few would probe until they had none left. In a short wait there is no room to order them.
    fn head_start_for_others(&self, wait_for_probe: Duration) -> Duration {
        let turns = self.attempts.checked_sub(1).map(|retries| TURN * retries.min(MOST_TURNS));
        turns.map_or(Duration::ZERO, |turns| PATIENCE + turns.min(wait_for_probe / 4))
    }

    /// How long a crowded queue may put the job off. It grows with each time, so a short hold-up delays no job by much.
    fn longest_postponement(&self, postponements: u32) -> Duration {
        let grown = (0..postponements.min(MOST_GROWTH)).fold(PATIENCE, |wait, _| wait + wait / 4);
        // Most of its time is for its retries.
        let longest = self.time_left().filter(|left| !left.is_zero()).map_or(grown, |left| grown.min(left / 10));
        // Jobs that were turned away together would come back together, and leave the throttle idle in between.
        random::between(longest / 2, longest)
    }

    /// What a breaker is told of the job. `can_be_retried` is about the failure, and not about the attempts that are left.
    pub(super) fn as_failed_job(&self, job: &JobRun, can_be_retried: bool) -> FailedJob {
        let before_run = |time| self.context.started.saturating_sub(time);
        let (made, limit) = (self.context.counted_attempts(), self.options.max_attempts());
        FailedJob {
            enqueued: before_run(job.age),
            failed_before: job.since_failure.map(before_run),
            can_be_excused: can_be_retried && !is_last_attempt(1, limit),
            has_attempts_to_spare: !is_last_attempt(made.saturating_add(FEW_ATTEMPTS_LEFT), limit),
            is_patient: limit == UNLIMITED && self.has_ample_time(),
        }
    }

    /// A job whose attempt was slow to fail may be one that always hangs, and a few of those would keep all of a throttle's places.
    pub(super) fn is_job_that_gives_way(&self) -> bool {
        self.options.job.is_some_and(|job| job.gives_way) && self.has_ample_time()
    }

    fn has_ample_time(&self) -> bool {
        self.time_left().is_none_or(|left| left > AMPLE_TIME)
    }

    /// Nobody sees the error, since the job goes back to its queue.
    fn postpone(&mut self, job: &JobRun, wait: Postponement) -> RetryError {
        job.set_step(JobStep::Postpone(wait));
        self.context.stop_reason = Some(StopReason::Deferred);
        RetryError::Throttled
    }

    /// Tells the call's job, if it has one, what follows this run.
    pub(super) fn tell_job(&self, step: JobStep) {
        if let Some(job) = self.options.job {
            job.note_attempts(self.attempts, self.context.attempts_before_progress, self.history);
            job.set_step(step);
        }
    }
}

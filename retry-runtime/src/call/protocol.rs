//! The steps that a driver takes: `new`, then `next`, `report` and `wait` until one of them ends the call.

use alloc::boxed::Box;
use core::{marker::PhantomData, time::Duration};

#[cfg(feature = "idempotency")]
use super::options::row;
use super::{
    admission::Refused,
    assessment::Assessment,
    attempt::Attempt,
    needs::{Context, LastOutcome, Needs, RuntimeError},
    numbering::Counter,
    options::Plan,
    plan::WantsContext,
    slot::{Slot, Yes},
    state::{Call, CallState, Held},
    steps::{Next, Report, Wait},
};
#[cfg(feature = "idempotency")]
use crate::{decision::StopReason, idempotency::Admission};
use crate::{
    error::RetryError,
    guard,
    matching::Covers,
    observe::{Progress, RetryContext},
    time::{Clock, Pause},
};

impl<'a, P: Plan<'a, T>, N: Needs, T, E, const BLOCKING: bool> Call<'a, P, N, T, E, BLOCKING> {
    /// Enters the call.
    #[inline]
    pub fn new(plan: P) -> Self
    where
        P: Plan<'a, T, Needs = N>,
    {
        let options = plan.options();
        if let (Some(budget), None) = (options.budget, options.first_attempt) {
            budget.count_call();
        }
        let mut state = Slot::empty();
        if options.needs().context {
            // Other calls ask for the deadline of a guard above only once they have failed.
            let shows_deadline =
                options.shows_context() || options.idempotent.is_some() || options.transaction.is_some();
            let timeout = guard::earlier(options.timeout, shows_deadline.then(guard::time_left).flatten());
            state.set::<Context>(CallState::new(options.label(), Clock::new(options.sleeper, BLOCKING), timeout));
            #[cfg(feature = "idempotency")]
            if let Some(log) = options.transaction {
                state.required_mut::<Context>().context.idempotency_key = Some(log.key.clone());
            }
            options.listeners().iter().for_each(|listener| listener.on_open(&state.required::<Context>().context));
        }
        Self {
            plan,
            borrows: PhantomData,
            counter: Counter::after(0),
            progress: Progress::UNDER_WAY,
            history: Slot::empty(),
            runtime_error: Slot::empty(),
            state,
            held: Slot::empty(),
            unreported_give_up: Slot::empty(),
        }
    }

    /// Says what the driver must do now.
    #[inline]
    #[allow(clippy::should_implement_trait, reason = "a call is not an iterator")]
    pub fn next(&mut self) -> Next<'a, N, T, E> {
        match self.held.take().map(|held| *held) {
            Some(Held::LastOutcome(outcome)) if self.ends_after_wait(outcome.is_err()) => {
                return self.finish(outcome).into();
            }
            #[cfg(feature = "idempotency")]
            Some(Held::Result(result)) => return self.finish(result).into(),
            #[cfg(feature = "idempotency")]
            Some(Held::Refusal) => return self.finish_refused(),
            Some(Held::LastOutcome(_)) | None => {}
        }
        self.proceed().unwrap_or_else(|Refused| self.finish_refused())
    }

    /// Takes the outcome of an attempt. Unless the call may still end with it, a failed one is dropped here.
    #[inline]
    pub fn report(&mut self, attempt: Attempt<'a, N>, assessment: Assessment<E>, outcome: Result<T, E>) -> Report<T, E>
    where
        P::Kind: Covers<E>,
    {
        match self.judge(attempt, assessment, &outcome) {
            Some(wait) => Report::Wait(self.keep_for_retry(outcome, wait)),
            None => self.finish(outcome),
        }
    }

    /// Tells the listeners of the wait, and keeps the outcome through it if the call may end with that afterwards.
    #[inline]
    pub(super) fn keep_for_retry(&mut self, outcome: Result<T, E>, wait: Duration) -> Wait {
        if !self.waits_to_retry() {
            return Wait::Backoff(wait);
        }
        self.notify_listeners(|listener, context| listener.on_wait(context, wait));
        if self.options().needs().last_outcome {
            self.held.set::<LastOutcome>(Box::new(Held::LastOutcome(outcome)));
        }
        Wait::Backoff(wait)
    }

    /// An async driver awaits the pause. A sync call has blocked by the time this returns.
    #[inline]
    #[allow(clippy::needless_pass_by_value, reason = "each wait is made once")]
    pub fn wait(&mut self, wait: Wait) -> Pause<'_> {
        match wait {
            Wait::Backoff(_) if self.has_rivals() => Pause::OVER,
            Wait::Backoff(duration) => self.back_off(duration),
            #[cfg(feature = "idempotency")]
            Wait::Store => self.ask_store(),
        }
    }

    /// The context as it stands, for the body or for recovery.
    pub fn context(&self) -> RetryContext
    where
        N: Needs<Context = Yes>,
    {
        self.state.required::<N>().context.snapshot()
    }

    /// The context for a body or a recover function that wants it, and `()` for one that does not.
    #[inline]
    pub fn context_if<Wanted: WantsContext>(&self, _: Wanted) -> Wanted::Context {
        Wanted::take(|| self.state.required::<Context>().context.snapshot())
    }

    /// The next step of a call that has not ended, unless something refuses it.
    #[inline]
    fn proceed(&mut self) -> Result<Next<'a, N, T, E>, Refused> {
        self.check_what_is_beside_key()?;
        #[cfg(feature = "idempotency")]
        match self.check_key().map_err(|error| self.refuse::<row::idempotent>(error))? {
            Admission::Run => {}
            Admission::AskStore => return Ok(Next::Wait(Wait::Store)),
            Admission::Replay(value) => {
                self.set_reason(StopReason::Replayed);
                self.progress = Progress::ENDED;
                return Ok(Next::Done(Ok(value)));
            }
        }
        self.admit().map(Next::Attempt)
    }

    /// Ends the call with `result`, once the idempotency store has been told.
    #[inline]
    pub(super) fn finish(&mut self, result: Result<T, E>) -> Report<T, E> {
        #[cfg(feature = "idempotency")]
        if self.complete_key() {
            self.held.set::<row::idempotent>(Box::new(Held::Result(result)));
            return Report::Wait(Wait::Store);
        }
        self.progress = Progress::ENDED;
        Report::Done(result)
    }

    /// Ends a call that has been refused, once the idempotency key has been released.
    #[inline]
    fn finish_refused(&mut self) -> Next<'a, N, T, E> {
        #[cfg(feature = "idempotency")]
        if self.complete_key() {
            self.held.set::<row::idempotent>(Box::new(Held::Refusal));
            return Next::Wait(Wait::Store);
        }
        self.progress = Progress::ENDED;
        let error = self.runtime_error.required::<RuntimeError>().to_error();
        if let Some(key) = self.options().stateful {
            key.set_ends_round(matches!(error, RetryError::Exhausted { .. }));
        }
        Next::Refused(error)
    }
}

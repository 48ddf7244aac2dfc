//! The steps that a loop takes: `new` and `wait_for_turn`, then `begin`, `finish` and `wait` until one of them ends the call.
//!
//! There is one fast path. A call has no `State` until it needs one, and without that each step does next to nothing. What a
//! step does out of line is given the state and never the `Call`, which can then stay in registers.

use alloc::boxed::Box;
use core::mem::ManuallyDrop;

use super::{
    attempt::Attempt,
    ending::Ending,
    options::Options,
    outcome::{Decision, Delay},
    state::State,
    verdict::Verdict,
};
use crate::{
    breaker::Snapshot,
    error::RetryError,
    idempotency::Codec,
    observe::{RetryContext, telemetry},
    platform,
    time::Pause,
};

/// One call of a retried function.
pub struct Call<'a> {
    options: &'a Options<'a>,
    /// `close` drops it.
    pub(super) state: ManuallyDrop<Option<Box<State<'a>>>>,
    /// How the breaker stood when it let in the first attempt of a call with no state.
    breaker_was: Snapshot,
    /// Whether dropping the call now would cancel it.
    pub(super) is_under_way: bool,
}

impl<'a> Call<'a> {
    /// Enters the call.
    #[inline(always)]
    pub fn new(options: &'a Options<'a>) -> Self {
        Self::showing_context(options, false)
    }

    /// As [`Self::new`]. Whether a recover function takes the context is known too late to be among constant options.
    #[inline(always)]
    pub fn showing_context(options: &'a Options<'a>, is_shown: bool) -> Self {
        let breaker_was = options.circuit_breaker.map(Snapshot::of).unwrap_or_default();
        let needs_state = is_shown || options.acts_from_start() || breaker_was.acts_on_success();
        let state = ManuallyDrop::new(needs_state.then(|| State::on_entry(options, is_shown)));
        // This follows the listeners, which may panic, since only a `Call` that is dropped ends the count.
        if let Some(budget) = options.budget {
            budget.count_call();
        }
        Self { options, state, breaker_was, is_under_way: true }
    }

    /// Starts the wait at the throttle, before the first attempt. Later ones are part of [`Self::wait`].
    #[inline]
    pub fn wait_for_turn(&mut self) -> Pause {
        if self.options.throttle.is_some() { self.state().wait_for_first_turn() } else { Pause::OVER }
    }

    /// Starts an attempt, or else ends the call with the error that refuses it.
    #[inline(always)]
    pub fn begin(&mut self) -> Result<Attempt<'a>, RetryError> {
        let Some(state) = self.state.as_deref_mut() else { return Ok(Attempt::with(None)) };
        match state.admit() {
            Ok(attempt) => Ok(attempt),
            Err(refusal) => {
                self.is_under_way = false;
                Err(refusal)
            }
        }
    }

    /// As [`Self::begin`], for a function with no option that can refuse an attempt. Its error need not hold a `RetryError`.
    #[inline(always)]
    pub fn begin_unrefused(&mut self) -> Attempt<'a> {
        self.state.as_deref_mut().map_or(Attempt::with(None), State::admit_unrefused)
    }

    /// Ends an attempt, and says what follows it.
    #[inline(always)]
    pub fn finish(&mut self, attempt: Attempt<'a>, verdict: Verdict<'_>) -> Decision {
        if let (Some(budget), Verdict::Succeeded) = (self.options.budget, &verdict) {
            budget.count_success();
        }
        match verdict {
            Verdict::Succeeded if attempt.0.is_none() => {
                self.is_under_way = false;
                Decision::Stop
            }
            verdict => {
                let breaker_was = self.breaker_was;
                let decision = self.state().finish(attempt, verdict, breaker_was);
                self.is_under_way = matches!(decision, Decision::Retry(_));
                decision
            }
        }
    }

    /// Hands a success to the call's claim as soon as the body has returned, so that no listener's panic can lose it.
    pub fn keep_result<T, E>(&mut self, codec: Codec<T>, outcome: &Result<T, E>) {
        if let (Ok(value), Some(claim)) = (outcome, &mut self.state().claim) {
            claim.end_in_success(codec, value);
        }
    }

    /// Starts the wait, which an async loop awaits. A sync call has blocked by the time this returns.
    #[inline(always)]
    pub fn wait(&mut self, delay: Delay) -> Pause {
        self.state().wait(delay)
    }

    /// Keeps an outcome through its wait if the call may yet end with it. It is boxed, or the call's future would have room
    /// for a whole result beside its running body.
    pub fn keep<T, E>(&self, delay: Delay, outcome: Result<T, E>) -> Option<Box<Result<T, E>>> {
        (delay.leads_to_retry() && self.options.may_end_after_wait()).then(|| Box::new(outcome))
    }

    /// Gives what [`Self::keep`] has kept, if the call ends with that now that the wait is over.
    pub fn ends_with<T, E>(&mut self, kept: Option<Box<Result<T, E>>>) -> Option<Result<T, E>> {
        let outcome = kept.filter(|outcome| self.state().ends_after_wait(outcome.is_err()))?;
        self.is_under_way = false;
        Some(*outcome)
    }

    /// The error that takes the place of the loop's value, if `until` or `reconnect` has rejected that.
    #[inline]
    pub fn not_ready(&mut self) -> Option<RetryError> {
        self.state.as_deref_mut()?.not_ready()
    }

    /// The context as it stands, for a hook or for recovery.
    pub fn context(&mut self) -> RetryContext {
        self.state().context.clone()
    }

    /// The context for the body of `attempt`, through which that can report progress.
    pub fn context_of(&mut self, attempt: &mut Attempt<'_>) -> RetryContext {
        let mut context = self.context();
        context.progress = attempt.0.as_deref_mut().map(|attempt| attempt.progress.get_or_insert_default().clone());
        context
    }

    #[cfg(feature = "std")]
    pub(crate) fn is_blocking(&self) -> bool {
        self.options.is_blocking
    }

    pub(crate) fn ending(&self) -> Ending {
        self.state.as_deref().map(State::ending).unwrap_or_default()
    }

    /// Notes that a recover function is about to run.
    pub fn start_recovery(&mut self) {
        self.is_under_way = true;
        self.state().start_recovery();
    }

    /// Notes what a recover function has returned, and passes it on.
    pub fn recovered<T, E>(&mut self, result: Result<T, E>) -> Result<T, E> {
        self.is_under_way = false;
        self.state().record_recovery(result.is_ok());
        result
    }

    /// Passes on the result of a call that has recover functions, whether or not one of them has run.
    #[inline]
    pub fn after_recovery<T, E>(&mut self, result: Result<T, E>) -> Result<T, E> {
        if result.is_err() {
            self.state().end_unrecovered();
        }
        result
    }

    /// The call's state. One that has none yet has made its first attempt without.
    #[inline(always)]
    pub(super) fn state(&mut self) -> &mut State<'a> {
        let options = self.options;
        self.state.get_or_insert_with(|| State::after_first_attempt(options))
    }
}

impl Drop for Call<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let is_cancelled = telemetry::IS_ON && self.is_under_way;
        if self.state.is_some() || self.options.budget.is_some() || is_cancelled {
            close(self.options, self.state.take(), is_cancelled);
        }
    }
}

#[inline(never)]
fn close(options: &Options<'_>, state: Option<Box<State<'_>>>, is_cancelled: bool) {
    if let Some(budget) = options.budget {
        budget.end_call();
    }
    if is_cancelled && !platform::is_panicking() {
        telemetry::cancelled(&options.label());
    }
    drop(state);
}

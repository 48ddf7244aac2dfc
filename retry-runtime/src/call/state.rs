//! What a call holds, and the small steps that all its phases share.

use alloc::boxed::Box;
use core::{marker::PhantomData, time::Duration};

use super::{
    kept_error::KeptError,
    needs::{Either, Needs},
    numbering::Counter,
    options::{Options, Plan, row},
    slot::{MakesRoomFor, Slot, Yes},
};
#[cfg(feature = "idempotency")]
use crate::idempotency::KeyProgress;
use crate::{
    backoff::WaitHistory,
    breaker::Caller,
    decision::StopReason,
    matching::Subject,
    observe::{Label, Progress, RetryContext, RetryListener},
    platform,
    policy::{ProposedRetry, RetryPolicy},
    time::{Clock, StopSignal},
};

/// One call of a function that gives a `Result<T, E>`. `BLOCKING` is true for a sync one.
///
/// `N` is always `P::Needs`. As a parameter of its own, it lets the compiler prove that a future is `Send`
/// without looking through the lifetimes in `P`.
pub struct Call<'a, P: Plan<'a, T>, N: Needs, T, E, const BLOCKING: bool> {
    pub(super) plan: P,
    pub(super) borrows: PhantomData<&'a ()>,
    /// With `stateful`, it counts the attempts of earlier calls too.
    pub(super) counter: Counter,
    pub(super) progress: Progress,
    pub(super) history: Slot<N::WaitHistory, WaitHistory>,
    /// The `RetryError` behind the latest error, if the runtime made that error.
    pub(super) runtime_error: Slot<N::RuntimeError, KeptError>,
    pub(super) state: Slot<Either<N::Context, N::LastOutcome>, CallState>,
    /// It is boxed, or the future would have room for a whole result beside its running body.
    pub(super) held: Slot<N::LastOutcome, Box<Held<T, E>>>,
    pub(super) unreported_give_up: Slot<N::Recovery, GiveUp>,
}

/// Says that the guard above is to hear of a give-up, unless recovery gives a value.
pub(super) struct GiveUp;

impl<Row: Needs<Recovery = Yes>> MakesRoomFor<GiveUp> for Row {}

impl<Row: Needs<WaitHistory = Yes>> MakesRoomFor<WaitHistory> for Row {}
impl<Row: Needs<RuntimeError = Yes>> MakesRoomFor<KeptError> for Row {}
impl<Row: Needs<Context = Yes>> MakesRoomFor<CallState> for Row {}
impl<Row: Needs<LastOutcome = Yes>, T, E> MakesRoomFor<Box<Held<T, E>>> for Row {}

/// What a call keeps through a wait, to end with afterwards.
pub(super) enum Held<T, E> {
    /// The outcome of the failed attempt, in case no other follows it.
    LastOutcome(Result<T, E>),
    /// The call's result, until the store has been told.
    #[cfg(feature = "idempotency")]
    Result(Result<T, E>),
    /// The call has been refused, and the store has yet to be told.
    #[cfg(feature = "idempotency")]
    Refusal,
}

/// What a call keeps if an option needs `Context`, or once it has failed if one needs `LastOutcome`.
pub(super) struct CallState {
    /// What the body, listeners and policies are shown. It has the call's clock.
    pub(super) context: RetryContext,
    /// Set if a `stateful` caller is to call again, or if another call may have taken over the idempotency key.
    pub(super) skips_recovery: bool,
    /// It is made by the first hedge.
    pub(super) hedging: Option<Box<Hedging>>,
    #[cfg(feature = "idempotency")]
    pub(super) idempotency: KeyProgress,
}

/// What a call keeps once its attempts have overlapped.
#[derive(Default)]
pub(super) struct Hedging {
    /// How many hedges it has started.
    pub(super) hedges: u32,
    /// How many rounds came before the latest one that made progress.
    pub(super) rounds_before_progress: u32,
    /// Whether the attempt that finished last is one of them.
    pub(super) is_hedge: bool,
    /// Whether others were still running then.
    pub(super) has_rivals: bool,
    /// The longest hint of the attempts that have failed in this round.
    pub(super) retry_after: Option<Duration>,
    /// The label of a call that has given up inside one of them.
    pub(super) given_up_below: Option<Label>,
}

impl CallState {
    #[inline]
    pub(super) fn new(label: Label, clock: Clock, timeout: Option<Duration>) -> Self {
        Self {
            context: RetryContext::starting_now(label, clock, timeout),
            skips_recovery: false,
            hedging: None,
            #[cfg(feature = "idempotency")]
            idempotency: KeyProgress::default(),
        }
    }

    pub(super) fn now(&self) -> Duration {
        self.context.clock.now()
    }

    /// When `timeout` ends, by the call's clock.
    pub(super) fn ends(&self) -> Option<Duration> {
        self.context.timeout.map(|timeout| self.context.started.saturating_add(timeout))
    }

    pub(super) fn has_lost_lease(&self) -> bool {
        #[cfg(feature = "idempotency")]
        return self.idempotency.has_lost_lease();
        #[cfg(not(feature = "idempotency"))]
        false
    }
}

impl<'a, P: Plan<'a, T>, N: Needs, T, E, const BLOCKING: bool> Call<'a, P, N, T, E, BLOCKING> {
    #[inline]
    pub(super) fn options(&self) -> Options<'a, T, P::Kind> {
        self.plan.options()
    }

    #[inline]
    pub(super) fn clock(&self) -> Clock {
        Clock::new(self.options().sleeper, BLOCKING)
    }

    #[inline]
    pub(super) fn as_breaker_caller(&self) -> Caller<'a> {
        Caller { sleeper: self.options().sleeper, blocking: BLOCKING, listeners: self.options().listeners() }
    }

    /// Sets the number that `RetryContext::attempt` gives.
    #[inline]
    pub(super) fn set_latest_attempt(&mut self, number: u32) {
        if let Some(state) = self.state.get_mut() {
            state.context.attempt = number;
        }
    }

    #[inline]
    pub(super) fn set_reason(&mut self, reason: StopReason) {
        if let Some(state) = self.state.get_mut() {
            state.context.stop_reason = Some(reason);
        }
    }

    /// Tells the listeners of an event, last to first.
    #[inline]
    pub(super) fn notify_listeners(&self, event: impl Fn(&dyn RetryListener, &RetryContext)) {
        if let Some(listeners) = self.options().listeners {
            listeners
                .iter()
                .rev()
                .for_each(|listener| event(listener, &self.state.required::<row::listeners>().context));
        }
    }

    /// Puts a question to the template's retry policy. Without a policy, the answer is yes.
    #[inline]
    pub(super) fn ask_policy(
        &self,
        subject: Option<Subject<'_, P::Kind>>,
        wait: Duration,
        question: impl FnOnce(&dyn RetryPolicy<P::Kind>, &ProposedRetry<'_, P::Kind>) -> bool,
    ) -> bool {
        let Some(policy) = self.options().policy() else { return true };
        let context = &self.state.required::<row::policy>().context;
        question(policy, &ProposedRetry { context, subject, wait, breaker: self.options().circuit_breaker })
    }

    /// What has ended the call from outside, before its wait or during it.
    #[inline]
    pub(super) fn interruption(&self) -> Option<StopReason> {
        if self.options().stop.is_some_and(StopSignal::is_stopped) {
            return Some(StopReason::Stopped);
        }
        self.state.get().is_some_and(CallState::has_lost_lease).then_some(StopReason::LeaseLost)
    }
}

/// Closing is a drop, so that listeners hear of it after recovery, and after a cancellation too.
impl<'a, P: Plan<'a, T>, N: Needs, T, E, const BLOCKING: bool> Drop for Call<'a, P, N, T, E, BLOCKING> {
    #[inline]
    fn drop(&mut self) {
        drop(self.held.take());
        if !BLOCKING {
            self.progress.on_drop(|| self.options().label());
        }
        if let Some(state) = self.state.get_mut().filter(|_| !platform::is_panicking()) {
            let reason = *state.context.stop_reason.get_or_insert(StopReason::Cancelled);
            self.notify_listeners(|listener, context| listener.on_close(context, reason));
        }
    }
}

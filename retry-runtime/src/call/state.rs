//! What a call keeps from its first failure on, or from its start if an option acts before that.

use alloc::{boxed::Box, sync::Arc};
use core::time::Duration;

use super::options::Options;
use crate::{
    backoff::WaitHistory,
    budget::Turn,
    decision::{Patience, StopReason},
    doubt::{self, UnderWay, Unknown},
    error::RetryError,
    guard,
    hedge::Hedger,
    idempotency::{Claim, TransactionLog},
    observe::{Label, RetryContext, RetryListener, telemetry},
    platform,
    policy::{ErasedPolicy, Question},
    throttle::Ticket,
    time::StopSignal,
};

/// Each waiting call has one, so what is large and seldom set is behind a pointer.
#[allow(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub(super) struct State<'a> {
    pub(super) options: &'a Options<'a>,
    /// What the body, listeners and policies are shown. It has the call's clock.
    pub(super) context: RetryContext,
    pub(super) shows_context: bool,
    /// How many attempts have begun. With `stateful`, those of earlier calls count too.
    pub(super) attempts: u32,
    pub(super) history: WaitHistory,
    pub(super) rounds: Rounds,
    /// The call's `hedge`, unless another option rules that out.
    pub(super) hedger: Option<&'a Hedger>,
    /// The call's hold on its idempotency key.
    pub(super) claim: Option<Box<Claim>>,
    /// Set from when a retry has found the budget empty until its wait begins.
    pub(super) budget_turn: Option<Box<Turn>>,
    /// The call's number at its throttle.
    pub(super) ticket: Option<Arc<Ticket>>,
    /// The `RetryError` behind the latest error, if the runtime made that error.
    pub(super) runtime_error: Option<Box<RetryError>>,
    /// Set if a `stateful` caller is to call again, or if another call may have taken over the idempotency key.
    pub(super) skips_recovery: bool,
    /// Set if the guard above is to hear of a give-up, unless recovery gives a value.
    pub(super) has_unreported_give_up: bool,
    /// What the attempts around this call would be told, if it ended now with no attempt running.
    pub(super) unknown: Option<Unknown>,
    /// It is dropped only after the call has reported.
    under_way: Option<UnderWay>,
    /// Whether the latest outcome is a value that `until` has rejected.
    pub(super) has_rejected_value: bool,
    /// The latest error as a log may have it, if the call can end after the error itself has gone.
    pub(super) error_for_log: Option<Arc<str>>,
    /// When the attempt before failed, by the breaker's clock, if that counted against the breaker.
    pub(super) last_counted_failure: Option<Duration>,
}

/// A *round* is an attempt and its hedges, which are retried as one. Without hedging, each attempt is a round.
#[derive(Default)]
pub(super) struct Rounds {
    /// How many of the call's attempts have been hedges.
    pub(super) hedges: u32,
    /// How many rounds came before the latest one that made progress.
    pub(super) before_progress: u32,
    /// How many attempts of this round are still running.
    pub(super) in_flight: u32,
    /// Whether an attempt of this round has made progress.
    pub(super) has_made_progress: bool,
    /// The longest wait that the server has asked for in this round.
    pub(super) retry_after: Option<Duration>,
    /// The pause of its throttle, if the call is to wait that out in the line.
    pub(super) pause_in_line: Option<Duration>,
    /// The label of a call that has given up inside this round.
    pub(super) given_up_below: Option<Box<Label>>,
}

impl<'a> State<'a> {
    /// The state of a call that is just being entered.
    #[cold]
    pub(super) fn on_entry(options: &'a Options<'a>, shows_context: bool) -> Box<Self> {
        let mut state = Self::new(options, 0);
        state.shows_context = shows_context || options.shows_context();
        // Other calls ask for the deadline of a guard above only once they have failed.
        let inherited = (state.shows_context || options.has_key()).then(guard::time_left).flatten();
        state.context.timeout = guard::earlier(options.limits.timeout, inherited);
        state.context.started = state.now();
        state.context.idempotency_key = options.transaction.map(TransactionLog::key);
        if let Some(job) = options.job {
            state.take_up_job(job);
        }
        state.under_way = options.could_end_in_doubt().then(UnderWay::begin);
        state.hedger = options.hedge.filter(|hedger| can_hedge(options, hedger));
        for listener in options.listeners.iter().flat_map(|listeners| listeners.iter()) {
            listener.on_open(&state.context);
        }
        state
    }

    /// The state of a call whose first attempt has just failed. Nothing asks when such a call began.
    #[cold]
    pub(super) fn after_first_attempt(options: &'a Options<'a>) -> Box<Self> {
        Self::new(options, 1)
    }

    fn new(options: &'a Options<'a>, attempts: u32) -> Box<Self> {
        Box::new(Self {
            options,
            context: RetryContext::untimed(options.label(), options.clock()),
            shows_context: false,
            attempts,
            history: WaitHistory::default(),
            rounds: Rounds { in_flight: attempts, ..Rounds::default() },
            hedger: None,
            claim: None,
            budget_turn: None,
            ticket: None,
            runtime_error: None,
            skips_recovery: false,
            has_unreported_give_up: false,
            unknown: None,
            under_way: None,
            has_rejected_value: false,
            error_for_log: None,
            last_counted_failure: None,
        })
    }

    pub(super) fn now(&self) -> Duration {
        self.context.clock.now()
    }

    /// What is left of the call's `timeout`, or of the deadline of the guard above if that ends sooner.
    pub(super) fn time_left(&self) -> Option<Duration> {
        guard::earlier(self.context.remaining(), guard::time_left())
    }

    /// For how much longer the call may wait, lest the attempt around it be cut off in doubt. One that may have had its effect
    /// has nothing to gain by giving up.
    pub(super) fn time_to_wait(&self) -> Option<Duration> {
        let has_had_no_effect = self.options.could_end_in_doubt() && self.unknown != Some(Unknown::InDoubt);
        has_had_no_effect.then(guard::time_to_wait).flatten()
    }

    pub(super) fn patience(&self) -> Patience {
        Patience { time_left: self.time_left(), time_to_wait: self.time_to_wait() }
    }

    /// How many rounds have begun.
    pub(super) fn round(&self) -> u32 {
        self.attempts.saturating_sub(self.rounds.hedges)
    }

    /// Tells the listeners of an event, last to first.
    pub(super) fn notify_listeners(&self, event: impl Fn(&dyn RetryListener, &RetryContext)) {
        if let Some(listeners) = self.options.listeners {
            listeners.iter().rev().for_each(|listener| event(listener, &self.context));
        }
    }

    /// Whether the policy, if there is one, allows an attempt that follows no error and no wait.
    pub(super) fn policy_allows_attempt(&self) -> bool {
        self.options.policy().is_none_or(|policy| policy.can_retry(self.question(Duration::ZERO)))
    }

    /// The policy in force. `with_error` is that policy together with the error that it is to be asked about.
    pub(super) fn policy<'p>(&self, with_error: Option<&'p dyn ErasedPolicy>) -> Option<&'p dyn ErasedPolicy>
    where
        'a: 'p,
    {
        self.options.policy().map(|policy| with_error.unwrap_or(policy))
    }

    pub(super) fn question(&self, wait: Duration) -> Question<'_> {
        Question { context: &self.context, wait, breaker: self.options.circuit_breaker }
    }

    /// What has ended the call from outside, before its wait or during it.
    pub(super) fn interruption(&self) -> Option<StopReason> {
        if self.options.stop.is_some_and(StopSignal::is_stopped) {
            return Some(StopReason::Stopped);
        }
        self.has_lost_lease().then_some(StopReason::LeaseLost)
    }

    pub(super) fn has_lost_lease(&self) -> bool {
        self.claim.as_deref().is_some_and(Claim::is_lost)
    }
}

/// Whether the body may run twice at once. If not, that is logged once, since a template's `hedge` may be meant for others.
fn can_hedge(options: &Options<'_>, hedger: &Hedger) -> bool {
    let obstacles = [
        (!options.runs_rounds, "it has no `hedge(..)` of its own"),
        (options.is_blocking, "it is sync"),
        (options.stateful.is_some(), "it is `stateful`"),
        (options.has_key(), "it is `idempotent`"),
        (options.has_in_doubt, "it has an `in_doubt`"),
    ];
    let Some((_, why)) = obstacles.into_iter().find(|(applies, _)| *applies) else { return true };
    if hedger.take_warning() {
        telemetry::warn_hedge_ignored(&options.label(), why);
    }
    false
}

/// Closing is a drop, so that listeners and the attempts around the call hear of it after recovery, and after a cancellation too.
impl Drop for State<'_> {
    fn drop(&mut self) {
        let is_cut_off =
            self.options.could_end_in_doubt() && self.rounds.in_flight > 0 && self.context.stop_reason.is_none();
        if let Some(unknown) = self.unknown.max(is_cut_off.then_some(Unknown::InDoubt)) {
            doubt::report(unknown);
        }
        if self.options.listeners.is_some() && !platform::is_panicking() {
            let reason = *self.context.stop_reason.get_or_insert(StopReason::Cancelled);
            self.notify_listeners(|listener, context| listener.on_close(context, reason));
        }
    }
}

//! Before a hedge: whether the call hedges at all, and what can refuse this one.

use core::time::Duration;

use super::{
    attempt::Attempt,
    needs::Needs,
    options::{Plan, row},
    slot::Slot,
    state::{Call, Hedging},
};
use crate::{
    breaker::Permit,
    decision::is_last_attempt,
    hedge::{Hedger, Timing},
    observe::telemetry,
};

impl<'a, P: Plan<'a, T>, N: Needs, T, E, const BLOCKING: bool> Call<'a, P, N, T, E, BLOCKING> {
    /// Logs, once, that this call runs without its template's `hedge`, if that has one.
    #[inline]
    pub fn pass_hedge_by(&self, why: &'static str) {
        if self.options().hedge.is_some_and(Hedger::take_warning) {
            telemetry::not_hedging(&self.options().label(), why);
        }
    }

    /// The call's `hedge`, unless another option says that the body must not run twice at once. The attribute refuses
    /// those when it is compiled, but cannot see into a template.
    #[inline]
    pub(crate) fn usable_hedger(&self, has_own_in_doubt: bool) -> Option<&'a Hedger> {
        let options = self.options();
        let hedger = options.hedge?;
        let why = if options.stateful.is_some() {
            "it is `stateful`"
        } else if options.idempotent.is_some() || options.transaction.is_some() {
            "it is `idempotent`"
        } else if has_own_in_doubt || options.rules.is_some_and(|rules| rules.in_doubt.is_some()) {
            "it has an `in_doubt`"
        } else {
            return Some(hedger);
        };
        self.pass_hedge_by(why);
        None
    }

    /// Whether the attempt that has just been admitted was under way before the call was set up.
    #[inline]
    pub(super) fn has_begun_elsewhere(&self) -> bool {
        self.options().first_attempt.is_some() && self.counter.attempts_made() == 1
    }

    /// Starts the times of the round whose first attempt has just been admitted.
    #[inline]
    pub(super) fn time_round(&self) -> Option<Timing<'a>> {
        let (hedger, state) = (self.usable_hedger(false)?, self.state.required::<row::hedge>());
        // The first round begins with its call, which has just read the clock.
        let (now, delay) = match self.counter.attempts_made() {
            1 => (state.context.started, hedger.count_call(state.context.started)),
            _ => (state.now(), hedger.delay()),
        };
        Some(Timing::start(hedger, state.context.clock.clone(), now, delay))
    }

    /// Starts a hedge, if all that could refuse a retry allows it. A refusal changes nothing.
    pub(super) fn admit_hedge(&mut self) -> Option<Attempt<'a, N>> {
        let (options, state) = (self.options(), self.state.required::<row::hedge>());
        let is_allowed = !is_last_attempt(state.context.counted_attempts(), options.max_attempts())
            && self.ask_policy(None, Duration::ZERO, |policy, retry| policy.can_retry(retry))
            && self.time_left() != Some(Duration::ZERO)
            && self.interruption().is_none();
        let hedger = options.hedge.filter(|_| is_allowed)?;
        let permit = match options.circuit_breaker {
            Some(breaker) => Some(Permit::if_closed(breaker)?),
            None => None,
        };
        // These two are asked last, so that they pay only for a hedge which will start.
        let now = state.now();
        if !hedger.take_hedge(now, || options.budget.is_none_or(|budget| budget.take_retry(now))) {
            return None;
        }

        let state = self.state.required_mut::<row::hedge>();
        let rounds_before_progress = state.context.attempts_before_progress;
        state
            .hedging
            .get_or_insert_with(|| Box::new(Hedging { rounds_before_progress, ..Hedging::default() }))
            .hedges += 1;
        let attempt = self.start_attempt(Slot::new::<row::circuit_breaker>(permit));
        telemetry::hedging(|| options.label(), self.counter.attempts_made());
        self.notify_listeners(|listener, context| listener.on_hedge(context));
        Some(attempt)
    }
}

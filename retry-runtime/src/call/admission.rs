//! Before an attempt: what can refuse it.

use alloc::{borrow::ToOwned, boxed::Box};

use super::{
    attempt::{Attempt, AttemptState, Deadline},
    state::State,
};
use crate::{
    breaker::Permit,
    decision::is_last_attempt,
    doubt::Reports,
    error::{ConfigError, RetryError},
    guard::{self, Guard},
    idempotency::Claim,
    observe::telemetry,
    stateful::{Evictions, KeyHistory, KeyState, StatefulKey},
    throttle::Place,
};

impl<'a> State<'a> {
    /// Starts an attempt, unless the options, the throttle, the `stateful` key or the breaker refuse it.
    #[cold]
    pub(super) fn admit(&mut self) -> Result<Attempt<'a>, RetryError> {
        if let Some(job) = self.options.job {
            return self.admit_job(job);
        }
        let admitted = self.check_option_conflicts().and_then(|()| {
            // The wait at a throttle may have outlasted the lease.
            self.claim.as_deref().map_or(Ok(()), Claim::check_lease)?;
            let place = self.take_place()?;
            let permit = match self.options.stateful {
                Some(key) => self.admit_under_key(key),
                None => self.acquire_permit(),
            };
            Ok(self.start_attempt(permit?, place, false))
        });
        admitted.map_err(|error| self.refuse(error))
    }

    #[cold]
    pub(super) fn admit_unrefused(&mut self) -> Attempt<'a> {
        self.admit().expect("the macro has seen that no option can refuse an attempt")
    }

    /// Refuses what the attribute does when it is compiled. It cannot see into a template, and a template's call has none.
    pub(super) fn check_option_conflicts(&self) -> Result<(), RetryError> {
        let options = self.options;
        let refuse = |message: &str| Err(RetryError::Config(ConfigError::new(message)));
        if options.is_blocking && options.limits.attempt_timeout.is_some() {
            return refuse(
                "the template has an `attempt_timeout`, which cannot cut off sync code; write `attempt_timeout = None`, or use a template without it",
            );
        }
        if options.is_blocking && options.has_async_hook {
            return refuse(
                "`before_retry_async` cannot run in sync code; write `before_retry = None`, or use a template without it",
            );
        }
        if options.stateful.is_none() && options.job.is_none() && !options.has_key() {
            return Ok(());
        }
        if let Some(conflict) = retry_options::conflicts(|option| options.is_set(option)).next() {
            return refuse(&conflict.message());
        }
        match (options.has_in_doubt || options.is_repeatable() || options.has_transaction(), options.job) {
            (false, Some(_)) => refuse(retry_options::JOB_EFFECT_NOT_STATED),
            (false, None) if options.idempotent.is_some() => refuse(retry_options::EFFECT_NOT_STATED),
            _ => Ok(()),
        }
    }

    /// Starts a hedge, if all that could refuse a retry allows it. A refusal changes nothing.
    #[cfg(feature = "std")]
    pub(super) fn admit_hedge(&mut self) -> Option<Attempt<'a>> {
        let options = self.options;
        let is_allowed = !is_last_attempt(self.context.counted_attempts(), options.max_attempts())
            && self.policy_allows_attempt()
            && self.time_left().is_none_or(|left| !left.is_zero())
            && self.interruption().is_none();
        let hedger = self.hedger.filter(|_| is_allowed)?;
        let permit = match options.circuit_breaker {
            Some(breaker) => Some(Permit::if_closed(breaker, options.as_breaker_caller())?),
            None => None,
        };
        let place = self.try_place().ok()?;
        // These two are asked last, so that they pay only for a hedge which will start.
        let now = self.now();
        if !hedger.take_hedge(now, || {
            options.budget.is_none_or(|budget| {
                budget.take_retry(now, crate::decision::Patience::NONE, options.max_attempts()).is_some()
            })
        }) {
            return None;
        }
        self.rounds.hedges += 1;
        let attempt = self.start_attempt(permit, place, true);
        telemetry::hedging(&self.context.label, self.attempts);
        self.notify_listeners(|listener, context| listener.on_hedge(context));
        Some(attempt)
    }

    pub(super) fn start_attempt(
        &mut self,
        permit: Option<Permit<'a>>,
        place: Option<Place>,
        is_hedge: bool,
    ) -> Attempt<'a> {
        self.attempts = self.attempts.saturating_add(1);
        self.rounds.in_flight += 1;
        self.context.attempt = self.attempts;
        if let Some(claim) = &mut self.claim {
            claim.note_attempt_began();
        }
        let (options, clock) = (self.options, &self.context.clock);
        let (deadline, guard) = self.time_limits();
        Attempt::with(Some(Box::new(AttemptState {
            number: self.attempts,
            is_hedge,
            is_under_transaction: options.has_transaction(),
            permit,
            place,
            stateful: options
                .stateful
                .filter(|_| options.keeps_doubt_in_table())
                .map(|key| (key, options.has_in_doubt)),
            deadline,
            guard,
            started: options.backoff.resets_after().map(|_| clock.now()),
            kept_apart: options.is_repeatable().then(Reports::default),
            ..AttemptState::default()
        })))
    }

    /// What cuts off an attempt that starts now, and what the calls inside it inherit.
    pub(super) fn time_limits(&self) -> (Option<Deadline>, Option<Box<Guard>>) {
        let (options, clock) = (self.options, &self.context.clock);
        // A job's `timeout` may be over before its first attempt, which runs all the same.
        let timeout = self.context.timeout.filter(|_| options.job.is_none());
        let call_ends = timeout.map(|timeout| self.context.started.saturating_add(timeout));
        let attempt_ends = options.attempt_timeout().map(|limit| clock.now().saturating_add(limit));
        // The calls inside a guard inherit `attempt_timeout` too, or it would cut them off before they could give up.
        let ends = guard::earlier(call_ends, attempt_ends);
        let cut_off_at = attempt_ends.and(ends);
        let deadline = cut_off_at.map(|ends| Deadline::new(clock.clone(), ends));
        let guard = options.is_guard().then(|| Guard::new(clock, ends));
        // To be cut off would leave this attempt in doubt, though a call that is only waiting has had no effect.
        match cut_off_at.filter(|_| options.has_in_doubt) {
            Some(ends) => {
                let halfway = ends.saturating_sub(ends.saturating_sub(clock.now()) / 2);
                (deadline, Some(Box::new(guard.unwrap_or_else(Guard::current).limiting_waits(clock, halfway))))
            }
            None => (deadline, guard.map(Box::new)),
        }
    }

    pub(super) fn acquire_permit(&self) -> Result<Option<Permit<'a>>, RetryError> {
        let acquire = |breaker| Permit::acquire(breaker, self.options.as_breaker_caller());
        self.options.circuit_breaker.map(|breaker| acquire(breaker).ok_or(RetryError::CircuitOpen)).transpose()
    }

    /// Another call with the same key can get in between the first of these steps and the last. All are then taken again.
    fn admit_under_key(&mut self, key: &StatefulKey) -> Result<Option<Permit<'a>>, RetryError> {
        let capacity = self.options.stateful_capacity();
        loop {
            let earlier = self.take_up_history(key)?;
            let permit = self.acquire_permit()?;
            if let Some(Evictions { count, is_warning_due }) = key.count_attempt(&earlier, capacity, self.now()) {
                if count > 0 {
                    telemetry::stateful_keys_evicted(&self.context.label, count, capacity, is_warning_due);
                }
                return Ok(permit);
            }
        }
    }

    /// Takes up where earlier calls left off, and gives their history. Refuses a key that is exhausted or in doubt.
    fn take_up_history(&mut self, key: &StatefulKey) -> Result<KeyHistory, RetryError> {
        let earlier = key.look_up(self.now());
        self.context.attempt = earlier.attempts.max(1);
        self.context.attempts_before_progress = earlier.attempts_before_progress;
        self.rounds.before_progress = earlier.attempts_before_progress;
        self.context.set_last_error(earlier.last_error.clone());
        self.attempts = earlier.attempts;
        self.history = earlier.waits;
        // A breaker's window stands still through the delay, but not while the message lies in its queue.
        let delay = earlier.waits.previous.filter(|_| earlier.was_counted_by_breaker);
        self.last_counted_failure = delay.map(|delay| self.now().saturating_sub(delay));

        let counted = earlier.attempts.saturating_sub(earlier.attempts_before_progress);
        let is_exhausted = match earlier.state {
            KeyState::MayRetry => false,
            KeyState::Exhausted => true,
            KeyState::InDoubt => return Err(RetryError::InDoubt),
            KeyState::Unreported => {
                is_last_attempt(counted, self.options.max_attempts()) || !self.policy_allows_attempt()
            }
        };
        if is_exhausted && earlier.is_held {
            return Err(RetryError::InProgress);
        }
        if is_exhausted {
            let last_error = earlier.last_error.as_deref().map(str::to_owned);
            return Err(RetryError::Exhausted { attempts: earlier.attempts, last_error });
        }
        Ok(earlier)
    }
}

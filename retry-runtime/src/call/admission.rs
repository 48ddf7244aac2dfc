//! Before an attempt: what can refuse it.

use alloc::borrow::ToOwned;
use core::time::Duration;

use super::{
    attempt::{Attempt, Deadline},
    kept_error::KeptError,
    needs::Needs,
    numbering::Counter,
    options::{Plan, row},
    slot::{MakesRoomFor, Slot},
    state::{Call, CallState},
};
use crate::{
    breaker::Permit,
    decision::{StopReason, is_last_attempt},
    error::{ConfigError, RetryError},
    guard::{self, Frame, GuardDeadline},
    observe::{ErrorText, telemetry},
    settings::rules,
    stateful::{Evictions, KeyHistory, KeyState, StatefulKey},
};

/// Says that the call has been refused, and has recorded why.
pub(super) struct Refused;

impl<'a, P: Plan<'a, T>, N: Needs, T, E, const BLOCKING: bool> Call<'a, P, N, T, E, BLOCKING> {
    /// Starts an attempt, unless the `stateful` key or the breaker refuses it.
    #[inline]
    pub(super) fn admit(&mut self) -> Result<Attempt<'a, N>, Refused> {
        let options = self.options();
        if BLOCKING && options.attempt_timeout.is_some() {
            let message = "the template has an `attempt_timeout`, which cannot cancel sync code; give this call a template without it";
            return Err(self.refuse::<row::attempt_timeout>(RetryError::Config(ConfigError::new(message))));
        }
        let permit = match options.stateful {
            Some(key) => self.admit_under_key(key)?,
            None => self.acquire_permit()?,
        };
        Ok(self.start_attempt(permit))
    }

    #[inline]
    pub(super) fn start_attempt(&mut self, permit: Slot<N::Permit, Permit<'a>>) -> Attempt<'a, N> {
        let options = self.options();
        let attempt = Attempt {
            frame: Slot::new::<row::guard_nested>(options.guard_nested.map(|()| Frame::for_attempt())),
            guard_deadline: Slot::if_needed(options.guard_nested.and_then(|()| self.deadline_to_hand_down())),
            number: self.counter.take_number(),
            permit,
            deadline: Slot::new::<row::attempt_timeout>(
                options
                    .attempt_timeout
                    .map(|limit| Deadline::new(self.clock(), limit, self.state.get().and_then(CallState::ends))),
            ),
            started: Slot::new::<row::reset_after>(
                self.state.get().filter(|_| options.reset_after().is_some()).map(CallState::now),
            ),
        };
        self.set_latest_attempt(self.counter.read(&attempt.number));
        attempt
    }

    /// The calls inside inherit `attempt_timeout` too, or it would cut them off before they could give up.
    #[inline]
    fn deadline_to_hand_down(&self) -> Option<GuardDeadline> {
        let (call_ends, attempt_timeout) = (self.state.get().and_then(CallState::ends), self.options().attempt_timeout);
        let attempt_ends = attempt_timeout.map(|limit| self.clock().now().saturating_add(limit));
        guard::earlier(call_ends, attempt_ends).map(|ends| GuardDeadline::at(self.clock(), ends))
    }

    /// Refuses `until` or `first_attempt` beside a key. A template's call cannot be checked when it is compiled.
    #[inline]
    pub(super) fn check_what_is_beside_key(&mut self) -> Result<(), Refused> {
        let options = self.options();
        match (options.until.or(options.first_attempt), options.stateful, options.idempotent) {
            (None, None, _) => Ok(()),
            (Some(()), Some(_), _) => self.check_conflicts::<row::stateful>("stateful"),
            (Some(()), None, Some(_)) => self.check_conflicts::<row::idempotent>("idempotent"),
            _ if options.transaction.is_some() => {
                self.check_conflicts::<row::transaction>("idempotent")?;
                self.check_conflicts::<row::transaction>("transaction")
            }
            _ => Ok(()),
        }
    }

    fn check_conflicts<Row: MakesRoomFor<KeptError>>(&mut self, keyed: &str) -> Result<(), Refused> {
        let options = self.options();
        let conflict = rules::conflicts(keyed, |other| options.is_set(other)).next();
        conflict.map_or(Ok(()), |(_, message)| Err(self.refuse::<Row>(RetryError::Config(ConfigError::new(message)))))
    }

    /// Another call with the same key can get in between the first of these steps and the last. All are then taken again.
    #[inline]
    fn admit_under_key(&mut self, key: &StatefulKey) -> Result<Slot<N::Permit, Permit<'a>>, Refused> {
        loop {
            let earlier = self.check_stateful_key(key)?;
            let permit = self.acquire_permit()?;
            if self.count_under_key(key, &earlier) {
                return Ok(permit);
            }
        }
    }

    #[inline]
    fn acquire_permit(&mut self) -> Result<Slot<N::Permit, Permit<'a>>, Refused> {
        let Some(breaker) = self.options().circuit_breaker else { return Ok(Slot::empty()) };
        match Permit::acquire(breaker, || self.as_breaker_caller()) {
            Some(permit) => Ok(Slot::new::<row::circuit_breaker>(Some(permit))),
            None => Err(self.refuse::<row::circuit_breaker>(RetryError::CircuitOpen)),
        }
    }

    /// Takes up where earlier calls left off, and gives their history. Refuses an exhausted key.
    #[inline]
    fn check_stateful_key(&mut self, key: &StatefulKey) -> Result<KeyHistory, Refused> {
        let options = self.options();
        self.check_conflicts::<row::stateful>("stateful")?;
        let state = self.state.required_mut::<row::stateful>();
        let earlier = key.look_up(state.now());
        state.context.attempt = earlier.attempts.max(1);
        state.context.attempts_before_progress = earlier.attempts_before_progress;
        state.context.set_last_error(earlier.last_error.clone());
        self.counter = Counter::after(earlier.attempts);
        self.history.set::<row::stateful>(earlier.waits);

        let is_exhausted = match earlier.state {
            KeyState::MayRetry => false,
            KeyState::Exhausted => true,
            KeyState::Unreported => {
                is_last_attempt(
                    earlier.attempts.saturating_sub(earlier.attempts_before_progress),
                    options.max_attempts(),
                ) || !self.ask_policy(None, Duration::ZERO, |policy, retry| policy.can_retry(retry))
            }
        };
        if is_exhausted {
            let last_error = earlier.last_error.as_deref().map(str::to_owned);
            return Err(self.refuse::<row::stateful>(RetryError::Exhausted { attempts: earlier.attempts, last_error }));
        }
        Ok(earlier)
    }

    /// Counts the attempt under its `stateful` key. Returns false if the key no longer has the `earlier` history.
    #[inline]
    fn count_under_key(&self, key: &StatefulKey, earlier: &KeyHistory) -> bool {
        let options = self.options();
        let (capacity, now) = (options.stateful_capacity(), self.state.required::<row::stateful>().now());
        let Some(Evictions { count, is_warning_due }) = key.count_attempt(earlier, capacity, now) else { return false };
        if count > 0 {
            telemetry::stateful_keys_evicted(&options.label(), count, capacity, is_warning_due);
        }
        true
    }

    /// Records that the option `Row` ends the call with `error`, with no further attempt.
    #[inline]
    pub(super) fn refuse<Row: MakesRoomFor<KeptError>>(&mut self, error: RetryError) -> Refused {
        let reason = match error {
            RetryError::CircuitOpen => StopReason::CircuitOpen,
            RetryError::Exhausted { .. } => StopReason::Exhausted,
            _ => StopReason::Refused,
        };
        self.give_up(self.counter.attempts_made(), reason, ErrorText::Display(&error), None);
        // A key that an earlier call has left in doubt leaves this one so too.
        let is_in_doubt = matches!(error, RetryError::InDoubt);
        self.runtime_error.set::<Row>(KeptError::new(error));
        if is_in_doubt {
            guard::report_doubt();
        }
        self.tell_guard_if_due(self.counter.attempts_made(), if is_in_doubt { StopReason::InDoubt } else { reason });
        Refused
    }
}

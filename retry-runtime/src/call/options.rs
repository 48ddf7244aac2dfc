//! The options of one call.

use core::time::Duration;

use retry_options::{Limits, UNLIMITED, attempts_for_delays};

use crate::{
    backoff::{BackOffPolicy, Backoff},
    breaker::{Caller, CircuitBreaker},
    budget::RetryBudget,
    hedge::Hedger,
    idempotency::{KeyedRequest, TransactionLog},
    job::{DEFAULT_ATTEMPT_TIMEOUT, JobRun},
    observe::{Label, Listeners},
    policy::ErasedPolicy,
    stateful::StatefulKey,
    throttle::Throttle,
    time::{Clock, SleeperSource, StopSignal},
};

const DEFAULT_MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
const LONG_LIVED_MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);
const DEFAULT_STATEFUL_CAPACITY: u32 = 10_000;

/// The options that do not look at the user's types. If an attribute has only literals, they are a constant.
#[derive(Clone, Copy)]
#[allow(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Options<'a> {
    /// Gives the type name of a closure in the calling function, which is the default label.
    pub caller: fn() -> &'static str,
    pub limits: &'a Limits,
    pub backoff: &'a dyn BackOffPolicy,
    pub label: Option<&'a Label>,
    pub sleeper: Option<&'a dyn SleeperSource>,
    pub listeners: Option<&'a Listeners<'a>>,
    pub circuit_breaker: Option<&'a CircuitBreaker>,
    pub budget: Option<&'a RetryBudget>,
    pub throttle: Option<&'a Throttle>,
    pub stop: Option<&'a StopSignal>,
    pub hedge: Option<&'a Hedger>,
    pub stateful: Option<&'a StatefulKey>,
    pub idempotent: Option<&'a KeyedRequest>,
    /// It takes the place of `idempotent`, whose key is then claimed and completed inside each attempt.
    pub transaction: Option<&'a TransactionLog>,
    /// Set if the call is one run of a durable job.
    pub job: Option<&'a JobRun>,
    pub policy: Option<&'a (dyn ErasedPolicy + Sync)>,
    /// Whether the call is sync, and so waits by blocking its thread.
    pub is_blocking: bool,
    /// Whether its loop runs a `Round`, without which there can be no hedge.
    pub runs_rounds: bool,
    /// Whether the body or a hook is given the context.
    pub shows_context: bool,
    /// Whether a recover function may yet turn the call's error into a value.
    pub has_recovery: bool,
    pub has_until: bool,
    pub is_stream: bool,
    /// Whether its `before_retry` is a template's async one, and it has a way to refuse that in sync code.
    pub has_async_hook: bool,
    pub has_in_doubt: bool,
    /// Whether the attempts share a key that no later call will have, so that a repeat is harmless only within this call.
    pub has_own_key: bool,
    /// Set by a reloaded `max_attempts = 1`, which nothing overrides.
    pub is_switched_off: bool,
}

impl<'a> Options<'a> {
    pub const UNSET: Self = Self {
        caller: || "",
        limits: &Limits::UNSET,
        backoff: &Backoff::none(),
        label: None,
        sleeper: None,
        listeners: None,
        circuit_breaker: None,
        budget: None,
        throttle: None,
        stop: None,
        hedge: None,
        stateful: None,
        idempotent: None,
        transaction: None,
        job: None,
        policy: None,
        is_blocking: false,
        runs_rounds: false,
        shows_context: false,
        has_recovery: false,
        has_until: false,
        is_stream: false,
        has_async_hook: false,
        has_in_doubt: false,
        has_own_key: false,
        is_switched_off: false,
    };

    /// Whether an option has work to do even if the first attempt succeeds. Only then does a call begin with a `State`.
    #[inline(always)]
    pub(super) fn acts_from_start(&self) -> bool {
        self.shows_context()
            || self.limits.timeout.is_some()
            || self.limits.attempt_timeout.is_some()
            || self.is_guard()
            || self.hedge.is_some()
            || self.throttle.is_some()
            || self.stateful.is_some()
            || self.has_key()
            || (self.is_blocking && self.has_async_hook)
            || self.has_in_doubt
            || self.is_repeatable()
            || self.backoff.resets_after().is_some()
    }

    /// Whether any code of the user's is shown the context.
    #[inline(always)]
    pub(super) fn shows_context(&self) -> bool {
        self.shows_context || self.listeners.is_some() || self.policy.is_some() || self.job.is_some()
    }

    #[inline(always)]
    pub(super) fn is_guard(&self) -> bool {
        matches!(self.limits.guard_nested, Some(true))
    }

    /// An `in_doubt` beside it, which only a template can bring about, is the safer to believe.
    #[inline(always)]
    pub(super) fn is_repeatable(&self) -> bool {
        matches!(self.limits.repeatable, Some(true)) && !self.has_in_doubt
    }

    #[inline(always)]
    pub(super) fn has_key(&self) -> bool {
        self.idempotent.is_some() || self.transaction.is_some()
    }

    /// Whether nobody would know the effect of an attempt that is cut off.
    pub(super) fn could_end_in_doubt(&self) -> bool {
        self.has_in_doubt || self.has_own_key
    }

    /// Whether a doubt is kept under the `stateful` key. An `idempotent` one keeps it in its store, where it is settled.
    pub(super) fn keeps_doubt_in_table(&self) -> bool {
        self.stateful.is_some() && !self.has_key()
    }

    pub(super) fn has_transaction(&self) -> bool {
        self.transaction.is_some() || self.job.is_some_and(|job| job.has_transaction)
    }

    /// A job always has one, since it says when a worker is taken to have died.
    pub fn attempt_timeout(&self) -> Option<Duration> {
        self.limits.attempt_timeout.or(self.job.map(|_| DEFAULT_ATTEMPT_TIMEOUT))
    }

    /// Whether the call can end with its last outcome once the wait after that is over.
    pub(super) fn may_end_after_wait(&self) -> bool {
        self.stop.is_some()
            || self.throttle.is_some()
            || self.stateful.is_some()
            || self.idempotent.is_some()
            || self.job.is_some()
    }

    /// Whether the option of this name is set, for those that the table lists in a conflict.
    pub(super) fn is_set(&self, option: &str) -> bool {
        match option {
            "budget" => self.budget.is_some(),
            "until" => self.has_until,
            "in_doubt" => self.has_in_doubt,
            "stateful" => self.stateful.is_some(),
            "idempotent" => self.has_key(),
            "transaction" => self.has_transaction(),
            "stop" => self.stop.is_some(),
            "durable" => self.job.is_some(),
            plain => self.limits.is_set(plain),
        }
    }

    pub(super) fn label(&self) -> Label {
        self.label.map_or_else(|| Label::Closure((self.caller)()), Label::clone)
    }

    pub(super) fn clock(&self) -> Clock {
        Clock::new(self.sleeper, self.is_blocking)
    }

    /// The policy in force. An attribute's `max_attempts` replaces its template's policy.
    pub(super) fn policy(&self) -> Option<&'a (dyn ErasedPolicy + Sync)> {
        self.policy.filter(|_| self.limits.max_attempts.is_none())
    }

    pub(super) fn max_attempts(&self) -> u32 {
        if self.is_switched_off {
            return 1;
        }
        let has_other_limit = self.policy.is_some() || (self.has_until && self.limits.timeout.is_some());
        let default =
            || if has_other_limit { UNLIMITED } else { attempts_for_delays(self.backoff.listed_waits().len()) };
        self.limits.max_attempts.unwrap_or_else(default)
    }

    /// The default only keeps a call with no limit of its own from waiting far longer than it has `chosen` to.
    pub(super) fn max_retry_after(&self, chosen: Duration) -> Duration {
        // Nobody is waiting for a job, or for the end of a stream that never gives up.
        let is_long_lived = self.job.is_some() || (self.is_stream && self.max_attempts() == UNLIMITED);
        let longest = if is_long_lived { LONG_LIVED_MAX_RETRY_AFTER } else { DEFAULT_MAX_RETRY_AFTER };
        let default = if self.limits.timeout.is_some() { Duration::MAX } else { longest.max(chosen) };
        self.limits.max_retry_after.unwrap_or(default)
    }

    /// The longest hint that pauses a throttle, and the longest wait in its line where there is no `timeout`.
    pub(super) fn longest_shared_pause(&self) -> Duration {
        self.limits.max_retry_after.unwrap_or_default().max(DEFAULT_MAX_RETRY_AFTER)
    }

    pub(super) fn stateful_capacity(&self) -> u32 {
        self.limits.stateful_capacity.unwrap_or(DEFAULT_STATEFUL_CAPACITY)
    }

    pub(super) fn as_breaker_caller(&self) -> Caller<'a> {
        let listeners = self.listeners.copied().unwrap_or(Listeners::NONE);
        let is_jobs_retry = self.job.is_some_and(|job| job.since_failure.is_some());
        Caller {
            sleeper: self.sleeper,
            blocking: self.is_blocking,
            listeners,
            is_job: self.job.is_some(),
            is_jobs_retry,
        }
    }
}

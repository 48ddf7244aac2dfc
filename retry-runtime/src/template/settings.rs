//! What a template holds.

use std::{fmt, sync::Arc, time::Duration};

use super::waits::Waits;
use crate::{
    backoff::BackOffPolicy,
    breaker::CircuitBreaker,
    budget::RetryBudget,
    call::{
        hooks::{BeforeRetry, OnGiveUp, Presentation},
        options::Options,
    },
    hedge::Hedger,
    matching::ErrorRules,
    observe::{Label, Listeners, RetryListener},
    policy::RetryPolicy,
    settings::rules::Problems,
    stateful::StatefulTable,
    time::{SharedSleeper, StopSignal},
};

/// The settings that are plain values, which a config file can give too.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Limits {
    pub(crate) max_attempts: Option<u32>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) attempt_timeout: Option<Duration>,
    pub(crate) max_retry_after: Option<Duration>,
    pub(crate) stateful_capacity: Option<u32>,
    pub(crate) guard_nested: bool,
}

impl Limits {
    pub(crate) fn check(&self, problems: &mut Problems) {
        problems.max_attempts(self.max_attempts.into());
        problems.positive("timeout", self.timeout.into());
        problems.positive("attempt_timeout", self.attempt_timeout.into());
        problems.stateful_capacity("stateful_capacity", self.stateful_capacity.into());
    }
}

pub struct Settings<Kind> {
    pub(crate) label: Option<Label>,
    pub(crate) limits: Limits,
    pub(crate) breaker: Option<CircuitBreaker>,
    pub(crate) budget: Option<RetryBudget>,
    pub(crate) hedge: Option<Hedger>,
    pub(crate) backoff: Option<Waits>,
    pub(super) policy: Option<Arc<dyn RetryPolicy<Kind>>>,
    pub(super) rules: ErrorRules<Kind>,
    pub(crate) listeners: Vec<Arc<dyn RetryListener>>,
    pub(super) before_retry: Option<BeforeRetry<Kind>>,
    pub(super) on_give_up: Option<OnGiveUp<Kind>>,
    pub(super) presentation: Option<Presentation<Kind>>,
    /// Whether a reload has set `max_attempts = 1`.
    pub(super) is_switched_off: bool,
    pub(super) stop: Option<StopSignal>,
    pub(super) sleeper: Option<SharedSleeper>,
    pub(super) stateful: StatefulTable,
    derived: Derived,
}

/// What follows from the settings. It is worked out once, since every call asks.
#[derive(Clone, Copy, Default)]
#[allow(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
struct Derived {
    has_rules: bool,
    has_reset_after: bool,
    is_plain: bool,
    is_plain_but_for_budget: bool,
    only_hedges: bool,
    is_immediate: bool,
}

impl<Kind> Default for Settings<Kind> {
    fn default() -> Self {
        Self {
            label: None,
            limits: Limits::default(),
            breaker: None,
            policy: None,
            backoff: None,
            rules: ErrorRules::none(),
            listeners: Vec::new(),
            budget: None,
            hedge: None,
            before_retry: None,
            on_give_up: None,
            presentation: None,
            is_switched_off: false,
            stop: None,
            sleeper: None,
            stateful: StatefulTable::default(),
            derived: Derived::default(),
        }
    }
}

impl<Kind> Clone for Settings<Kind> {
    fn clone(&self) -> Self {
        Self {
            label: self.label.clone(),
            breaker: self.breaker.clone(),
            policy: self.policy.clone(),
            backoff: self.backoff.clone(),
            rules: self.rules.clone(),
            listeners: self.listeners.clone(),
            budget: self.budget.clone(),
            hedge: self.hedge.clone(),
            before_retry: self.before_retry.clone(),
            on_give_up: self.on_give_up.clone(),
            presentation: self.presentation.clone(),
            stop: self.stop.clone(),
            sleeper: self.sleeper.as_ref().map(|sleeper| SharedSleeper(Arc::clone(&sleeper.0))),
            stateful: self.stateful.clone(),
            ..*self
        }
    }
}

impl<Kind> Settings<Kind> {
    pub(crate) fn breaker_of_policy(&self) -> Option<&CircuitBreaker> {
        self.policy.as_ref()?.circuit_breaker()
    }

    /// Allows one attempt, whatever the policy or an attribute says.
    #[cfg(feature = "serde")]
    pub(crate) fn switch_retries_off(&mut self) {
        self.is_switched_off = true;
        // The policy stays, since it may have a breaker and still says which errors count against that.
        self.limits.max_attempts.take_if(|_| self.policy.is_some());
    }

    /// Makes the settings ready for calls, once the builder has set them all.
    pub(super) fn finalize(mut self) -> Self {
        self.breaker = self.breaker.take().or_else(|| self.breaker_of_policy().cloned());
        self.derived.has_rules = !self.rules.is_empty();
        self.derived.has_reset_after = self.backoff.as_ref().is_some_and(|backoff| backoff.resets_after().is_some());
        self.derived.is_plain = !self.options::<()>("").needs().first_attempt;
        self.derived.is_plain_but_for_budget =
            !Options::<(), _> { budget: None, ..self.options("") }.needs().first_attempt;
        self.derived.only_hedges = self.hedge.is_some()
            && self.rules.in_doubt.is_none()
            && !Options::<(), _> { budget: None, hedge: None, ..self.options("") }.needs().first_attempt;
        self.derived.is_immediate = self.backoff.is_none() && !self.derived.has_rules && self.sleeper.is_none();
        self
    }

    /// Whether no option has anything to do until an attempt fails.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        self.derived.is_plain
    }

    #[inline]
    pub(super) fn is_plain_but_for_budget(&self) -> bool {
        self.derived.is_plain_but_for_budget
    }

    /// Its `hedge`, if nothing else but a budget acts on a first attempt, and no `in_doubt` rules hedging out.
    #[inline]
    pub(super) fn lone_hedger(&self) -> Option<&Hedger> {
        self.hedge.as_ref().filter(|_| self.derived.only_hedges)
    }

    /// Whether it has no backoff, no rule about errors and no sleeper.
    #[inline]
    pub(super) fn is_immediate(&self) -> bool {
        self.derived.is_immediate
    }

    /// Every option is named here, so that a new one does not compile until templates set it or leave it out.
    #[inline]
    pub(super) fn options<T>(&self, caller: &'static str) -> Options<'_, T, Kind> {
        Options {
            caller,
            label: self.label.as_ref(),
            max_attempts: self.limits.max_attempts,
            max_retry_after: self.limits.max_retry_after,
            stateful_capacity: self.limits.stateful_capacity,
            sleeper: self.sleeper.as_ref().map(|sleeper| sleeper as _),
            backoff: self.backoff.as_ref().map(|backoff| backoff as _),
            reset_after: self.derived.has_reset_after.then_some(()),
            timeout: self.limits.timeout,
            listeners: (!self.listeners.is_empty()).then_some(Listeners::Owned(&self.listeners)),
            budget: self.budget.as_ref(),
            hedge: self.hedge.as_ref(),
            guard_nested: self.limits.guard_nested.then_some(()),
            stop: self.stop.as_ref(),
            circuit_breaker: self.breaker.as_ref(),
            attempt_timeout: self.limits.attempt_timeout,
            policy: self.policy.as_deref().map(|policy| policy as _),
            rules: self.derived.has_rules.then_some(&self.rules),
            before_retry: self.before_retry.as_ref(),
            on_give_up: self.on_give_up.as_ref(),
            presentation: self.presentation.as_ref(),
            kill_switch: self.is_switched_off.then_some(()),
            // These belong to one call, which sets them itself.
            context: None,
            recovery: None,
            stateful: None,
            idempotent: None,
            transaction: None,
            until: None,
            first_attempt: None,
        }
    }

    pub(super) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(name)
            .field("label", &self.label.as_ref().map(Label::as_str))
            .field("limits", &self.limits)
            .field("include", &self.rules.include)
            .field("exclude", &self.rules.exclude)
            .finish_non_exhaustive()
    }
}

impl<Kind> fmt::Debug for Settings<Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe("RetryTemplate", f)
    }
}

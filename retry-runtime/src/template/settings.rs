//! What a template holds, and the plan that reads it.

use std::{fmt, marker::PhantomData, sync::Arc, time::Duration};

use super::{ErrorRules, RetryTemplate};
use crate::{
    BackOffPolicy, BackOffStep, CircuitBreaker, RetryBudget, RetryListener, Sleeper, StopSignal,
    config::rules::{DEFAULT_ATTEMPTS, Problems},
    engine::plan::{DEFAULT_MAX_RETRY_AFTER, Limit, Plan},
    observe::{Label, Listeners},
    policy::RetryPolicy,
    shared::stateful::StatefulTable,
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Limits {
    pub(crate) max_attempts: Option<u32>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) attempt_timeout: Option<Duration>,
    pub(crate) max_retry_after: Option<Duration>,
}

impl Limits {
    #[inline]
    fn attempts<'a, Kind>(&self) -> Limit<'a, Kind> {
        Limit::Attempts(self.max_attempts.unwrap_or(DEFAULT_ATTEMPTS))
    }

    pub(crate) fn check(&self, problems: &mut Problems) {
        problems.max_attempts(self.max_attempts.into());
        problems.positive("timeout", self.timeout.into());
        problems.positive("attempt_timeout", self.attempt_timeout.into());
    }
}

pub(super) struct Settings<Kind> {
    pub(super) label: Option<Label>,
    pub(super) limits: Limits,
    pub(super) policy: Option<Box<dyn RetryPolicy<Kind>>>,
    pub(super) backoff: Box<dyn BackOffPolicy>,
    pub(super) rules: ErrorRules<Kind>,
    pub(super) listeners: Vec<Arc<dyn RetryListener>>,
    pub(super) breaker: Option<CircuitBreaker>,
    pub(super) budget: Option<RetryBudget>,
    pub(super) stop: Option<StopSignal>,
    pub(super) sleeper: Option<Arc<dyn Sleeper>>,
    pub(super) stateful: StatefulTable,
    /// Worked out once, since every call asks.
    pub(super) watched: bool,
    /// Whether it has only options that a first attempt which succeeds never meets.
    pub(super) plain: bool,
    pub(super) has_rules: bool,
}

impl<Kind> Settings<Kind> {
    pub(super) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(name)
            .field("label", &self.label.as_ref().map(Label::as_str))
            .field("limits", &self.limits)
            .field("include", &self.rules.include)
            .field("exclude", &self.rules.exclude)
            .finish_non_exhaustive()
    }
}

/// The root plan for a template. `F` is a closure of the caller's, whose name is the default label.
pub struct Inherit<'a, Kind, F>(&'a Settings<Kind>, PhantomData<fn() -> F>);

impl<'a, Kind, F> Inherit<'a, Kind, F> {
    #[inline]
    pub(super) fn new(template: &'a RetryTemplate<Kind>) -> Self {
        Self(&template.settings, PhantomData)
    }

    /// For the attribute, which can give a closure but not name its type.
    #[inline]
    pub fn at(template: &'a RetryTemplate<Kind>, _place: F) -> Self {
        Self::new(template)
    }
}

impl<Kind, F> Plan for Inherit<'_, Kind, F> {
    type Kind = Kind;
    type Base = Self;

    fn base(&self) -> &Self {
        self
    }

    fn label(&self) -> Label {
        self.0.label.clone().unwrap_or_else(Label::of::<F>)
    }

    fn limit(&self) -> Limit<'_, Kind> {
        self.0.policy.as_deref().map_or(self.0.limits.attempts(), Limit::Policy)
    }

    fn wait(&self, step: BackOffStep) -> Duration {
        self.0.backoff.wait(step)
    }

    fn resets_after(&self) -> Option<Duration> {
        self.0.backoff.resets_after()
    }

    fn timeout(&self) -> Option<Duration> {
        self.0.limits.timeout
    }

    fn attempt_timeout(&self) -> Option<Duration> {
        self.0.limits.attempt_timeout
    }

    fn max_retry_after(&self) -> Duration {
        self.0.limits.max_retry_after.unwrap_or(DEFAULT_MAX_RETRY_AFTER)
    }

    fn listeners(&self) -> Listeners<'_> {
        Listeners::Owned(&self.0.listeners)
    }

    fn breaker(&self) -> Option<&CircuitBreaker> {
        self.0.breaker.as_ref()
    }

    fn budget(&self) -> Option<&RetryBudget> {
        self.0.budget.as_ref()
    }

    fn stop(&self) -> Option<&StopSignal> {
        self.0.stop.as_ref()
    }

    fn sleeper(&self) -> Option<Arc<dyn Sleeper>> {
        self.0.sleeper.clone()
    }

    fn rules(&self) -> Option<&ErrorRules<Kind>> {
        self.0.has_rules.then_some(&self.0.rules)
    }

    fn is_watched(&self) -> bool {
        self.0.watched
    }
}

/// The plan of a template that is known to be plain, so that what it lacks compiles to nothing.
pub(super) struct Plain<'a, Kind, F>(pub(super) Inherit<'a, Kind, F>);

impl<'a, Kind, F> Plan for Plain<'a, Kind, F> {
    type Kind = Kind;
    type Base = Inherit<'a, Kind, F>;

    fn base(&self) -> &Self::Base {
        &self.0
    }

    fn limit(&self) -> Limit<'_, Kind> {
        self.0.0.limits.attempts()
    }

    fn resets_after(&self) -> Option<Duration> {
        None
    }

    fn breaker(&self) -> Option<&CircuitBreaker> {
        None
    }

    fn budget(&self) -> Option<&RetryBudget> {
        None
    }

    fn stop(&self) -> Option<&StopSignal> {
        None
    }
}

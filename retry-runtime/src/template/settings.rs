//! What a template holds, and what a loop asks of it.

use std::{fmt, sync::Arc};

use retry_options::Limits;

use super::waits::Waits;
use crate::{
    breaker::CircuitBreaker,
    budget::RetryBudget,
    call::{
        Assessment, Call, Options, Verdict,
        hooks::{HookOutcome, HookRun, give_up_with},
    },
    error::RetryError,
    hedge::Hedger,
    matching::{Covers, ErrorRules, OfError, Subject, Viewer},
    observe::{ErrorText, Formatter, Label, Listeners, RetryContext, RetryListener},
    policy::{RetryPolicy, with_error},
    stateful::StatefulTable,
    throttle::Throttle,
    time::{SharedSleeper, StopSignal},
};

type BeforeRetry<E> = Arc<dyn Fn(&E) -> HookRun<'static, E> + Send + Sync>;
type OnGiveUp<E> = Arc<dyn Fn(E, &RetryContext) -> E + Send + Sync>;

pub struct Settings<Kind> {
    pub(crate) label: Option<Label>,
    pub(crate) limits: Limits,
    pub(crate) breaker: Option<CircuitBreaker>,
    pub(crate) budget: Option<RetryBudget>,
    pub(super) throttle: Option<Throttle>,
    pub(crate) hedge: Option<Hedger>,
    pub(crate) backoff: Option<Waits>,
    pub(super) policy: Option<Arc<dyn RetryPolicy<Kind>>>,
    pub(super) rules: ErrorRules<Kind>,
    pub(super) listeners: Vec<Arc<dyn RetryListener>>,
    pub(super) before_retry: Option<BeforeRetry<Kind>>,
    pub(super) has_async_hook: bool,
    pub(super) on_give_up: Option<OnGiveUp<Kind>>,
    /// How a template from `for_errors` shows its errors.
    pub(super) presentation: Option<(Formatter<Kind>, Viewer<Kind>)>,
    /// Whether a reload has set `max_attempts = 1`.
    pub(super) is_switched_off: bool,
    pub(super) stop: Option<StopSignal>,
    pub(super) sleeper: Option<SharedSleeper>,
    pub(super) stateful: StatefulTable,
}

impl<Kind> Default for Settings<Kind> {
    fn default() -> Self {
        Self {
            label: None,
            limits: Limits::UNSET,
            breaker: None,
            policy: None,
            backoff: None,
            rules: ErrorRules::none(),
            listeners: Vec::new(),
            budget: None,
            throttle: None,
            hedge: None,
            before_retry: None,
            has_async_hook: false,
            on_give_up: None,
            presentation: None,
            is_switched_off: false,
            stop: None,
            sleeper: None,
            stateful: StatefulTable::default(),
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
            throttle: self.throttle.clone(),
            hedge: self.hedge.clone(),
            before_retry: self.before_retry.clone(),
            on_give_up: self.on_give_up.clone(),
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

    /// Whether the option of this name is set, for those that the builder's checks ask about.
    pub(super) fn is_set(&self, option: &str) -> bool {
        match option {
            "circuit_breaker" => self.breaker.is_some(),
            "budget" => self.budget.is_some(),
            "throttle" => self.throttle.is_some(),
            "hedge" => self.hedge.is_some(),
            "in_doubt" => self.rules.in_doubt.is_some(),
            plain => self.limits.is_set(plain),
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

/// What both loops ask of a template.
#[allow(
    missing_docs,
    clippy::missing_errors_doc,
    clippy::must_use_candidate,
    reason = "reached only through `__private`"
)]
impl<Kind> Settings<Kind> {
    /// The template's listeners, followed by a call's `own`.
    pub fn listeners<'a>(&'a self, own: &'a [&'a dyn RetryListener]) -> Listeners<'a> {
        Listeners { owned: &self.listeners, borrowed: own }
    }

    /// The options that a call starts from, before it lays its own over them. `listeners` is from [`Self::listeners`].
    #[inline]
    pub fn options<'a>(&'a self, listeners: &'a Listeners<'a>) -> Options<'a> {
        Options {
            limits: &self.limits,
            backoff: self.backoff.as_ref().map_or(Options::UNSET.backoff, Waits::policy),
            label: self.label.as_ref(),
            sleeper: self.sleeper.as_ref().map(|sleeper| sleeper as _),
            listeners: (!listeners.is_empty()).then_some(listeners),
            circuit_breaker: self.breaker.as_ref(),
            budget: self.budget.as_ref(),
            throttle: self.throttle.as_ref(),
            stop: self.stop.as_ref(),
            hedge: self.hedge.as_ref(),
            policy: self.policy.as_ref().map(|policy| policy as _),
            shows_context: self.on_give_up.is_some(),
            has_async_hook: self.has_async_hook && self.rules.map_error.is_some(),
            has_in_doubt: self.rules.in_doubt.is_some(),
            is_switched_off: self.is_switched_off,
            ..Options::UNSET
        }
    }

    pub fn rules(&self) -> &ErrorRules<Kind> {
        &self.rules
    }

    /// The verdict on an error, in which the template answers for each option that the call has not.
    pub fn verdict<'e, E>(&'e self, own: Assessment<'e>, subject: Subject<'e, E>) -> Verdict<'e>
    where
        Kind: Covers<E>,
    {
        let subject = Kind::view(subject);
        own.inheriting(&self.rules, subject)
            .view(self.presentation.map(|(_, viewer)| viewer(subject.error)).unwrap_or_default())
            .policy(self.policy.as_deref().map(|policy| with_error(policy, subject)))
            .verdict()
    }

    /// Turns `error` into an `E` with the template's `map_error`, or gives it back if there is none.
    pub fn map_error<E>(&self, error: RetryError) -> Result<E, RetryError>
    where
        Kind: Covers<E>,
    {
        match &self.rules.map_error {
            Some(map_error) => Ok(map_error(error).into_error()),
            None => Err(error),
        }
    }

    pub fn has_before_retry(&self) -> bool {
        self.before_retry.is_some()
    }

    pub fn start_before_retry<E>(&self, error: &E) -> HookRun<'static, E>
    where
        Kind: Covers<E>,
    {
        let start = |hook: &BeforeRetry<Kind>| Kind::rename::<HookRuns>(hook(Kind::view_error(error)));
        self.before_retry.as_ref().map_or(HookRun::Over(HookOutcome::Done), start)
    }

    /// Passes the call's final error through the template's `on_give_up`, if that has one.
    pub fn give_up<T, E>(&self, call: &mut Call<'_>, result: Result<T, E>) -> Result<T, E>
    where
        Kind: Covers<E>,
    {
        let Some(hook) = &self.on_give_up else { return result };
        give_up_with(call, result, |error, context| hook(Kind::from_error(error), context).into_error())
    }

    /// How the template's own loop shows an error. A template that knows the error's type has the better way.
    pub(super) fn formatter<E: fmt::Debug>(&self, of_call: Option<Formatter<E>>) -> Formatter<E>
    where
        Kind: Covers<E>,
    {
        match self.presentation {
            Some((formatter, _)) => Kind::rename::<Formatters>(formatter),
            None => of_call.unwrap_or(|error| ErrorText::Debug(error)),
        }
    }
}

struct HookRuns;

impl OfError for HookRuns {
    type Of<E> = HookRun<'static, E>;
}

struct Formatters;

impl OfError for Formatters {
    type Of<E> = Formatter<E>;
}

impl<Kind> fmt::Debug for Settings<Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe("RetryTemplate", f)
    }
}

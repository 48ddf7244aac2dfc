//! Building a template.

use std::{fmt, sync::Arc, time::Duration};

use super::{
    AnyError, ErrorRules, RetryTemplate,
    rules::NamedError,
    settings::{Limits, Settings},
};
use crate::{
    BackOffPolicy, Backoff, CircuitBreaker, ConfigError, Matcher, RetryBudget, RetryError, RetryListener, Sleeper,
    StopSignal, engine::UNLIMITED, observe::Label, policy::RetryPolicy, shared::stateful::StatefulTable,
};

/// The settings of a [`RetryTemplate`]. Each method is the attribute's option of the same name, and
/// replaces what was set before.
#[must_use]
pub struct RetryTemplateBuilder<E = AnyError> {
    settings: Settings<E>,
}

impl<E> RetryTemplateBuilder<E> {
    pub(super) fn new() -> Self {
        let settings = Settings {
            label: None,
            limits: Limits::default(),
            policy: None,
            backoff: Box::new(Backoff::none()),
            rules: ErrorRules::none(),
            listeners: Vec::new(),
            breaker: None,
            budget: None,
            stop: None,
            sleeper: None,
            stateful: StatefulTable::default(),
            watched: false,
            plain: false,
            has_rules: false,
        };
        Self { settings }
    }

    /// Calls of the operation, the first included: 3 by default.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.settings.limits.max_attempts = Some(attempts);
        self
    }

    /// `max_attempts = unlimited`.
    pub fn unlimited_attempts(self) -> Self {
        self.max_attempts(UNLIMITED)
    }

    /// A policy that decides in place of `max_attempts`.
    pub fn policy(mut self, policy: impl RetryPolicy<E> + 'static) -> Self {
        self.settings.policy = Some(Box::new(policy));
        self
    }

    /// The waits: a [`Backoff`] or a policy of your own. None by default.
    pub fn backoff(mut self, backoff: impl BackOffPolicy) -> Self {
        self.settings.backoff = Box::new(backoff);
        self
    }

    /// The total time from entry within which attempts may start.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.limits.timeout = Some(timeout);
        self
    }

    /// Cancels an async attempt that runs this long. It needs [`map_error`](Self::map_error), and a
    /// sync call through this template ends with [`RetryError::Config`].
    pub fn attempt_timeout(mut self, timeout: Duration) -> Self {
        self.settings.limits.attempt_timeout = Some(timeout);
        self
    }

    /// The longest hint to obey, 60 s by default. A longer one stops the retries.
    pub fn max_retry_after(mut self, longest: Duration) -> Self {
        self.settings.limits.max_retry_after = Some(longest);
        self
    }

    /// The name in logs and metrics. By default, the path of the function that makes the call.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.settings.label = Some(Label::Shared(label.into().into()));
        self
    }

    /// Adds a listener to those already set.
    pub fn listener(mut self, listener: impl RetryListener + 'static) -> Self {
        self.settings.listeners.push(Arc::new(listener));
        self
    }

    /// Puts a breaker in front of each attempt. It needs [`map_error`](Self::map_error).
    pub fn circuit_breaker(mut self, breaker: CircuitBreaker) -> Self {
        self.settings.breaker = Some(breaker);
        self
    }

    /// Pays for each retry from a budget.
    pub fn budget(mut self, budget: RetryBudget) -> Self {
        self.settings.budget = Some(budget);
        self
    }

    /// Ends waits when this signal is given.
    pub fn stop(mut self, signal: StopSignal) -> Self {
        self.settings.stop = Some(signal);
        self
    }

    /// Another timer and clock. Without one, each async wait outside tokio takes a thread.
    pub fn sleeper(mut self, sleeper: impl Sleeper) -> Self {
        self.settings.sleeper = Some(Arc::new(sleeper));
        self
    }

    /// Takes the backoff from `config`, and each other setting that it has. A breaker that it
    /// describes is named by the label set so far.
    #[cfg(feature = "serde")]
    pub fn config(mut self, config: &crate::RetryConfig) -> Self {
        let (theirs, ours) = (config.limits, self.settings.limits);
        self.settings.limits = Limits {
            max_attempts: theirs.max_attempts.or(ours.max_attempts),
            timeout: theirs.timeout.or(ours.timeout),
            attempt_timeout: theirs.attempt_timeout.or(ours.attempt_timeout),
            max_retry_after: theirs.max_retry_after.or(ours.max_retry_after),
        };
        if let Some(numbers) = config.breaker {
            let mut breaker = CircuitBreaker::builder();
            breaker.numbers = numbers;
            if let Some(label) = &self.settings.label {
                breaker = breaker.name(label.as_str());
            }
            self.settings.breaker = Some(breaker.assemble());
        }
        self.backoff(config.backoff)
    }

    /// Retries only these errors.
    pub fn include(mut self, errors: Matcher<E>) -> Self {
        self.settings.rules.include = Some(errors);
        self
    }

    /// Does not retry these errors.
    pub fn exclude(mut self, errors: Matcher<E>) -> Self {
        self.settings.rules.exclude = Some(errors);
        self
    }

    /// Keeps these errors from recovery.
    pub fn not_recoverable(mut self, errors: Matcher<E>) -> Self {
        self.settings.rules.not_recoverable = Some(errors);
        self
    }

    /// A further test that an error must pass to be retried.
    pub fn when(mut self, test: impl Fn(&E) -> bool + Send + Sync + 'static) -> Self
    where
        E: NamedError,
    {
        self.settings.rules.when = Some(Box::new(test));
        self
    }

    /// Reads from an error the least time to wait.
    pub fn retry_after(mut self, hint: impl Fn(&E) -> Option<Duration> + Send + Sync + 'static) -> Self
    where
        E: NamedError,
    {
        self.settings.rules.retry_after = Some(Box::new(hint));
        self
    }

    /// Turns the runtime's own errors into `E`. Where `E: From<RetryError>`, pass `E::from`.
    pub fn map_error(mut self, convert: impl Fn(RetryError) -> E + Send + Sync + 'static) -> Self
    where
        E: NamedError,
    {
        self.settings.rules.map_error = Some(Box::new(convert));
        self
    }

    /// Makes the template.
    ///
    /// # Errors
    ///
    /// For whatever the attribute refuses, and for a policy or a backoff that fails its own check.
    pub fn build(mut self) -> Result<RetryTemplate<E>, ConfigError> {
        let settings = &mut self.settings;
        ConfigError::gather(|problems| {
            settings.limits.check(problems);
            problems.absorb("backoff", settings.backoff.validate());
            Matcher::check_lists(settings.rules.include.as_ref(), settings.rules.exclude.as_ref(), problems);
            if let Some(policy) = &settings.policy {
                problems.absorb("policy", policy.validate());
                if settings.limits.max_attempts.is_some() {
                    problems.add(
                        "policy",
                        "`policy` decides in place of `max_attempts`; keep one, or join them in a `Composite`",
                    );
                }
                if let Some(breaker) = policy.circuit_breaker()
                    && settings.breaker.replace(breaker.clone()).is_some()
                {
                    problems.add("policy", "both `policy` and `circuit_breaker` give a breaker; keep one");
                }
            }
            for (option, set) in [
                ("circuit_breaker", settings.breaker.is_some()),
                ("attempt_timeout", settings.limits.attempt_timeout.is_some()),
            ] {
                if set && settings.rules.map_error.is_none() {
                    problems.add(option, format!("`{option}` can end a call with a `RetryError`; start with `RetryTemplate::builder_for::<YourError>()` and add `.map_error(YourError::from)`"));
                }
            }
        })?;
        Ok(self.assemble())
    }

    pub(super) fn assemble(self) -> RetryTemplate<E> {
        let mut settings = self.settings;
        settings.watched = settings.policy.is_some()
            || settings.limits.timeout.is_some()
            || settings.backoff.resets_after().is_some()
            || !settings.listeners.is_empty();
        settings.has_rules = !settings.rules.is_empty();
        let is_shared = settings.breaker.is_some() || settings.budget.is_some() || settings.stop.is_some();
        settings.plain = !(settings.watched || is_shared || settings.limits.attempt_timeout.is_some());
        RetryTemplate { settings: Arc::new(settings) }
    }
}

impl<E> fmt::Debug for RetryTemplateBuilder<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.describe("RetryTemplateBuilder", f)
    }
}

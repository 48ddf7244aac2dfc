//! Building a template.

use std::{fmt, mem, sync::Arc, time::Duration};

use retry_options::{UNLIMITED, conflicts, plain_options};

use super::{handle::RetryTemplate, live::Live, settings::Settings, waits::Waits};
use crate::{
    backoff::BackOffPolicy,
    breaker::CircuitBreaker,
    budget::RetryBudget,
    error::{ConfigError, RetryError},
    hedge::{Hedge, Hedger},
    matching::{AnyError, Matcher, view_as_any},
    observe::{ErrorText, Label, RetryListener},
    policy::RetryPolicy,
    stateful::StatefulTable,
    throttle::Throttle,
    time::{LocalSleeper, SharedSleeper, Sleeper, StopSignal, TimersStay},
    validation::validate,
};

impl RetryTemplate {
    /// Starts a template for any error type. Logs and listeners get each error's `Debug` text.
    pub fn builder() -> RetryTemplateBuilder {
        RetryTemplateBuilder::new()
    }

    /// Starts a template for errors of type `E`, with all options ready for use. Logs and listeners get each error's
    /// `Display` text, and the runtime's own errors become an `E` by `From`.
    ///
    /// ```
    /// use retry_runtime::{CircuitBreaker, RetryTemplate};
    /// use std::io;
    ///
    /// let template = RetryTemplate::for_errors::<io::Error>()
    ///     .when(|error| error.kind() == io::ErrorKind::TimedOut)
    ///     .circuit_breaker(CircuitBreaker::default())
    ///     .build()?;
    /// assert!(template.execute(|| std::fs::read("/no/such/file")).is_err());
    /// # Ok::<(), retry_runtime::ConfigError>(())
    /// ```
    pub fn for_errors<E>() -> RetryTemplateBuilder<E>
    where
        E: fmt::Display + fmt::Debug + From<RetryError> + 'static,
    {
        let mut builder = RetryTemplateBuilder::new().map_error(E::from);
        builder.settings.presentation = Some((|error| ErrorText::Report(error), view_as_any));
        builder
    }

    /// Starts a template for errors of a type `E` that [`for_errors`](Self::for_errors) does not take. Logs and listeners
    /// get each error's `Debug` text.
    pub fn builder_for<E: fmt::Debug>() -> RetryTemplateBuilder<E> {
        RetryTemplateBuilder::new()
    }
}

impl<Kind> RetryTemplate<Kind> {
    /// A builder with the settings that are in force, to make a variant of this template.
    ///
    /// The variant shares the breaker, the budget, the throttle, the stop signal and the listeners. It has `stateful` counts and a
    /// hedging delay of its own, and follows neither this template's kill switch nor its later reloads.
    ///
    /// ```
    /// use retry_runtime::RetryTemplate;
    ///
    /// let billing = RetryTemplate::builder().label("billing").build()?;
    /// let patient = billing.to_builder().max_attempts(10).build()?;
    /// let last = patient.call().execute(|ctx| Err::<(), _>(format!("{} {}", ctx.label(), ctx.attempt())));
    /// assert_eq!(last.unwrap_err(), "billing 10");
    /// # Ok::<(), retry_runtime::ConfigError>(())
    /// ```
    pub fn to_builder(&self) -> RetryTemplateBuilder<Kind> {
        let mut settings = self.live.current().clone();
        settings.stateful = StatefulTable::default();
        settings.hedge = settings.hedge.map(|hedger| Hedger::new(hedger.settings()));
        // The variant could never be switched on again.
        if mem::take(&mut settings.is_switched_off) {
            settings.limits.max_attempts = self.live.built().limits.max_attempts;
        }
        RetryTemplateBuilder { settings }
    }
}

impl Default for RetryTemplate {
    fn default() -> Self {
        Self { live: Arc::new(Live::new(Settings::default())) }
    }
}

/// The settings of a [`RetryTemplate`]. Each method is the attribute's option of the same name, and
/// replaces what was set before, but that `exclude`, `in_doubt` and `not_recoverable` add to it.
///
/// ```
/// use retry_runtime::{Backoff, Jitter, RetryTemplate};
/// use std::{io, time::Duration};
///
/// let template = RetryTemplate::for_errors::<io::Error>()
///     .max_attempts(5)
///     .backoff(Backoff::exponential().jitter(Jitter::Full))
///     .timeout(Duration::from_secs(10))
///     .when(|error| error.kind() != io::ErrorKind::NotFound)
///     .build()?;
/// assert!(template.execute(|| std::fs::read("/no/such/file")).is_err());
/// # Ok::<(), retry_runtime::ConfigError>(())
/// ```
#[must_use]
pub struct RetryTemplateBuilder<E = AnyError> {
    pub(crate) settings: Settings<E>,
}

macro_rules! setters {
    ($(
        $(#[$doc:meta])* $name:ident: $type:ty, check $check:ident, example $example:literal $(, unset $unset:ident)?
        $(=> $(.$method:ident $arguments:tt)+)?;
    )*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, value: $type) -> Self {
            self.settings.limits.$name = Some(value);
            self
        }

        $(
            #[doc = concat!("Takes back [`", stringify!($name), "`](Self::", stringify!($name), ").")]
            pub fn $unset(mut self) -> Self {
                self.settings.limits.$name = None;
                self
            }
        )?
    )*};
}

impl<E> RetryTemplateBuilder<E> {
    fn new() -> Self {
        Self { settings: Settings::default() }
    }

    plain_options!(setters);

    /// Sets no limit on the attempts, as `max_attempts = unlimited` does.
    pub fn unlimited_attempts(self) -> Self {
        self.max_attempts(UNLIMITED)
    }

    /// A policy that decides in place of `max_attempts`.
    pub fn policy(mut self, policy: impl RetryPolicy<E> + 'static) -> Self {
        self.settings.policy = Some(Arc::new(policy));
        self
    }

    /// How long to wait between attempts: a [`Backoff`](crate::Backoff), [`Delays`](crate::Delays) or a policy of your own.
    /// By default there is no wait.
    pub fn backoff(mut self, backoff: impl BackOffPolicy) -> Self {
        self.settings.backoff = Some(Waits::new(backoff));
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

    /// Takes back each [`listener`](Self::listener) so far.
    pub fn no_listeners(mut self) -> Self {
        self.settings.listeners.clear();
        self
    }

    /// Puts a breaker in front of each attempt. It needs [`map_error`](Self::map_error).
    pub fn circuit_breaker(mut self, breaker: CircuitBreaker) -> Self {
        self.settings.breaker = Some(breaker);
        self
    }

    /// Takes back a [`circuit_breaker`](Self::circuit_breaker).
    pub fn no_circuit_breaker(mut self) -> Self {
        self.settings.breaker = None;
        self
    }

    /// Pays for each retry from a budget.
    pub fn budget(mut self, budget: RetryBudget) -> Self {
        self.settings.budget = Some(budget);
        self
    }

    /// Takes back a [`budget`](Self::budget).
    pub fn no_budget(mut self) -> Self {
        self.settings.budget = None;
        self
    }

    /// Makes each attempt wait for its turn at a throttle. It needs [`map_error`](Self::map_error).
    pub fn throttle(mut self, throttle: Throttle) -> Self {
        self.settings.throttle = Some(throttle);
        self
    }

    /// Takes back a [`throttle`](Self::throttle).
    pub fn no_throttle(mut self) -> Self {
        self.settings.throttle = None;
        self
    }

    /// Hedges the async calls through this template, which all learn one delay together.
    ///
    /// A call that cannot hedge runs without, and the first logs a warning: a sync one, one with `stateful`,
    /// `idempotent` or `in_doubt`, and a function or block that names this template but has no `hedge(..)` of its own.
    pub fn hedge(mut self, hedge: Hedge) -> Self {
        self.settings.hedge = Some(Hedger::new(hedge));
        self
    }

    /// Takes back a [`hedge`](Self::hedge).
    pub fn no_hedge(mut self) -> Self {
        self.settings.hedge = None;
        self
    }

    /// Ends the retries, and any wait between them, when this signal is stopped.
    pub fn stop(mut self, signal: StopSignal) -> Self {
        self.settings.stop = Some(signal);
        self
    }

    /// Takes back a [`stop`](Self::stop) signal.
    pub fn no_stop(mut self) -> Self {
        self.settings.stop = None;
        self
    }

    /// A timer and clock in place of the thread's or tokio's. Without one, async waits outside tokio
    /// share a timer thread.
    pub fn sleeper(mut self, sleeper: impl Sleeper) -> Self {
        self.settings.sleeper = Some(SharedSleeper(Arc::new(sleeper)));
        self
    }

    /// As [`sleeper`](Self::sleeper), for one whose timers are not `Send`. A call that moves to another thread in the
    /// middle of a wait starts a new timer there, for the time that is left.
    pub fn local_sleeper(self, sleeper: impl LocalSleeper + Send + Sync) -> Self {
        self.sleeper(TimersStay::new(sleeper))
    }

    /// Makes the template.
    ///
    /// # Errors
    ///
    /// For whatever the attribute refuses, and for a policy or a backoff that fails its own check.
    pub fn build(self) -> Result<RetryTemplate<E>, ConfigError> {
        Ok(RetryTemplate { live: Arc::new(Live::new(self.checked()?)) })
    }

    pub(crate) fn checked(self) -> Result<Settings<E>, ConfigError> {
        let mut settings = self.settings;
        settings.breaker = settings.breaker.take().or_else(|| settings.breaker_of_policy().cloned());
        validate(|problems| {
            settings.limits.check(problems);
            if let Some(backoff) = &settings.backoff {
                problems.add_error("backoff", backoff.policy().validate());
                // One attempt is how retries are switched off.
                let (max_attempts, timeout) = (settings.limits.max_attempts, settings.limits.timeout);
                let (policy, attempts) = (backoff.policy(), max_attempts.filter(|attempts| *attempts > 1));
                let is_exact = matches!(backoff, Waits::Listed(delays) if delays.0.jitter.is_none());
                problems.unused_delays(policy.listed_waits(), attempts, timeout.filter(|_| is_exact));
            }
            if let Some(hedger) = &settings.hedge {
                problems.add_error("hedge", hedger.settings().check());
            }
            for conflict in conflicts(|option| settings.is_set(option)) {
                problems.add(conflict.option, conflict.message());
            }
            Matcher::check_visibility(settings.rules.in_doubt.as_ref(), "in_doubt", problems);
            Matcher::check_visibility(settings.rules.not_recoverable.as_ref(), "not_recoverable", problems);
            Matcher::check_lists(settings.rules.include.as_ref(), settings.rules.exclude.as_ref(), problems);
            if let Some(policy) = &settings.policy {
                problems.add_error("policy", policy.validate());
                if settings.limits.max_attempts.is_some() {
                    problems.add(
                        "policy",
                        "`policy` decides in place of `max_attempts`; keep one, or join them in a `Composite`",
                    );
                }
                if policy.circuit_breaker().zip(settings.breaker.as_ref()).is_some_and(|(its, own)| !its.is_same(own)) {
                    problems.add("policy", "both `policy` and `circuit_breaker` give a breaker; keep one");
                }
            }

            if settings.rules.map_error.is_none() {
                for option in ["circuit_breaker", "throttle", "attempt_timeout"]
                    .into_iter()
                    .filter(|option| settings.is_set(option))
                {
                    problems.add(option, format!("`{option}` can end a call with a `RetryError`; start with `RetryTemplate::for_errors::<YourError>()`, or with `builder_for::<YourError>()` and add `.map_error(..)`"));
                }
            }
        })?;
        Ok(settings)
    }
}

impl<E> fmt::Debug for RetryTemplateBuilder<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.describe("RetryTemplateBuilder", f)
    }
}

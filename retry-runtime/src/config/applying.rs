//! Giving a builder, or a template that is in use, the settings of a config.

use super::{change::Change, file::RetryConfig};
use crate::{
    backoff::Backoff,
    breaker::{BreakerNumbers, CircuitBreaker},
    budget::RetryBudget,
    error::ConfigError,
    hedge::{Hedge, Hedger},
    template::{RetryTemplate, RetryTemplateBuilder},
    validation::validate,
};

impl RetryConfig {
    /// A template with these settings, for any error type.
    ///
    /// # Errors
    ///
    /// If `attempt_timeout` or `circuit_breaker` is set. Those make errors of their own, so they
    /// need a builder from [`for_errors`](RetryTemplate::for_errors).
    pub fn build(&self) -> Result<RetryTemplate, ConfigError> {
        RetryTemplate::builder().backoff(Backoff::fixed()).overlay(self).build()
    }
}

impl<E> RetryTemplateBuilder<E> {
    /// Changes only the settings that `config` has keys for, inside its tables too.
    ///
    /// A breaker or a budget with new numbers keeps its state, and shares that with its other holders, whose numbers
    /// stay. A breaker that the builder did not have is named by the label set so far.
    ///
    /// ```
    /// use retry_runtime::{Backoff, RetryConfig, RetryTemplate};
    ///
    /// let config: RetryConfig = toml::from_str(r#"backoff.delay = "250ms""#)?;
    /// // The waits still double, from 250 ms.
    /// let template = RetryTemplate::builder().backoff(Backoff::exponential()).overlay(&config).build()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn overlay(mut self, config: &RetryConfig) -> Self {
        let breaker_of_policy = self.settings.breaker_of_policy().cloned();
        let settings = &mut self.settings;
        settings.limits = config.limits.over(settings.limits);
        if let Some(keys) = &config.backoff {
            settings.backoff = Some(keys.over(settings.backoff.as_ref()));
        }
        match config.breaker {
            Change::Keep => {}
            Change::Unset => settings.breaker = None,
            Change::Set(keys) => {
                settings.breaker = Some(if let Some(breaker) = settings.breaker.take().or(breaker_of_policy) {
                    breaker.with_numbers(keys.over(breaker.numbers()))
                } else {
                    let mut breaker = CircuitBreaker::builder();
                    breaker.numbers = keys.over(BreakerNumbers::default());
                    settings.label.iter().fold(breaker, |breaker, label| breaker.name(label.as_str())).build_unchecked()
                });
            }
        }
        match config.budget {
            Change::Keep => {}
            Change::Unset => settings.budget = None,
            Change::Set(keys) => {
                let budget = settings.budget.take().unwrap_or_default();
                settings.budget = Some(budget.with_numbers(&keys.over(&budget.numbers())));
            }
        }
        match config.hedge {
            Change::Keep => {}
            Change::Unset => settings.hedge = None,
            Change::Set(keys) => {
                let hedger = settings.hedge.take().unwrap_or_else(|| Hedger::new(Hedge::new()));
                settings.hedge = Some(hedger.with_settings(keys.over(hedger.settings())));
            }
        }
        self
    }
}

impl<Kind> RetryTemplate<Kind> {
    /// Lays `config` over the template as it was built, for all its clones, from their next calls on. The breaker and the
    /// budget keep their state. An empty config undoes the last reload.
    ///
    /// `max_attempts = 1` switches retries off, whatever the template's policy or an attribute that uses it says.
    ///
    /// ```
    /// use retry_runtime::RetryTemplate;
    ///
    /// let template = RetryTemplate::builder().max_attempts(5).build()?;
    /// template.reload(&toml::from_str("max_attempts = 1")?)?;
    /// assert_eq!(template.call().execute(|context| Err::<(), _>(context.attempt())), Err(1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the settings would be wrong together, or if `config` adds an `attempt_timeout`, a `hedge` or a breaker,
    /// for which the code that uses the template may not be ready. Nothing has changed then.
    pub fn reload(&self, config: &RetryConfig) -> Result<(), ConfigError> {
        let built = self.live.built();
        validate(|problems| {
            let additions = [
                ("attempt_timeout", config.limits.attempt_timeout.is_set() && built.limits.attempt_timeout.is_none()),
                ("circuit_breaker", config.breaker.is_set() && built.breaker.is_none()),
                ("hedge", config.hedge.is_set() && built.hedge.is_none()),
            ];
            for (option, _) in additions.into_iter().filter(|(_, is_added)| *is_added) {
                problems.add(option, format!("a reload cannot add `{option}`, since the code that uses the template may not be ready for it; build the template with it, or remove it from the config"));
            }
            if config.breaker == Change::Unset && built.breaker_of_policy().is_some() {
                problems.add("circuit_breaker", "a reload cannot unset a breaker that is part of the template's `policy`; give it to `circuit_breaker(..)` instead");
            }
        })?;
        let mut builder = RetryTemplateBuilder { settings: built.clone() };
        if built.budget.is_none() && config.budget.is_set() {
            // The budget of an earlier reload keeps its balance too.
            let earlier = self.live.current().budget.clone();
            builder.settings.budget = earlier.map(|budget| budget.with_numbers(&RetryBudget::builder()));
        }
        let mut builder = builder.overlay(config);
        if config.limits.max_attempts == Change::Set(1) {
            builder.settings.switch_retries_off();
        }
        self.live.replace(builder.checked()?);
        Ok(())
    }
}

//! The settings that a config file holds.

use serde::{Deserialize, Deserializer, de::Error as _};

use super::{document::Table, reader::Reader};
use crate::{
    backoff::{BackOffPolicy, Backoff},
    breaker::{BreakerNumbers, CircuitBreaker},
    error::ConfigError,
    settings::validate,
    template::{Limits, RetryTemplate, RetryTemplateBuilder},
};

/// Retry settings read through serde, from TOML, JSON, environment variables or the like.
///
/// The keys and their defaults are the attribute's: `max_attempts`, `timeout`, `attempt_timeout`,
/// `max_retry_after`, `stateful_capacity`, and the tables `backoff` and `circuit_breaker`. A key may be spelled
/// `max-attempts`, `maxAttempts` or `MAX_ATTEMPTS` too, any number may come as a string, and `"none"` unsets
/// any key. An unknown key or a wrong value fails the deserialization, by name.
///
/// ```
/// use retry_runtime::RetryConfig;
///
/// let config: RetryConfig = toml::from_str(r#"
///     max_attempts = 5
///     backoff = { delay = "250ms", multiplier = 2, jitter = "full" }
/// "#)?;
/// let template = config.build()?;
/// # assert_eq!(template.execute(|| Ok::<_, ()>(1)), Ok(1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RetryConfig {
    limits: Limits,
    backoff: Backoff,
    breaker: Option<BreakerNumbers>,
    /// The top-level keys that are `"none"`, and so unset what a builder has.
    unset: Vec<&'static str>,
}

impl RetryConfig {
    /// A template with these settings, for any error type.
    ///
    /// # Errors
    ///
    /// If `attempt_timeout` or `circuit_breaker` is set. Those make errors of their own, so they
    /// need [`config`](crate::RetryTemplateBuilder::config) on a builder that has
    /// [`map_error`](crate::RetryTemplateBuilder::map_error).
    pub fn build(&self) -> Result<RetryTemplate, ConfigError> {
        RetryTemplate::builder().config(self).build()
    }
}

impl<E> RetryTemplateBuilder<E> {
    /// Takes the backoff from `config`, and each other setting that it has or unsets. A breaker that it
    /// describes is named by the label set so far.
    pub fn config(mut self, config: &RetryConfig) -> Self {
        let (theirs, ours) = (config.limits, self.settings.limits);
        let keeps = |key| !config.unset.contains(&key);
        self.settings.limits = Limits {
            max_attempts: theirs.max_attempts.or(ours.max_attempts.filter(|_| keeps("max_attempts"))),
            timeout: theirs.timeout.or(ours.timeout.filter(|_| keeps("timeout"))),
            attempt_timeout: theirs.attempt_timeout.or(ours.attempt_timeout.filter(|_| keeps("attempt_timeout"))),
            max_retry_after: theirs.max_retry_after.or(ours.max_retry_after.filter(|_| keeps("max_retry_after"))),
            stateful_capacity: theirs
                .stateful_capacity
                .or(ours.stateful_capacity.filter(|_| keeps("stateful_capacity"))),
        };
        self.settings.breaker.take_if(|_| !keeps("circuit_breaker"));
        if let Some(numbers) = config.breaker {
            let mut breaker = CircuitBreaker::builder();
            breaker.numbers = numbers;
            if let Some(label) = &self.settings.label {
                breaker = breaker.name(label.as_str());
            }
            self.settings.breaker = Some(breaker.build_unchecked());
        }
        self.backoff(config.backoff)
    }
}

fn read(top: &Table, reader: &mut Reader<'_>) -> RetryConfig {
    RetryConfig {
        limits: Limits {
            max_attempts: reader.attempts(top),
            timeout: reader.duration(top, "timeout"),
            attempt_timeout: reader.duration(top, "attempt_timeout"),
            max_retry_after: reader.duration(top, "max_retry_after"),
            stateful_capacity: reader.count(top, "stateful_capacity"),
        },
        backoff: top.table("backoff").map_or(Backoff::fixed(), |table| Backoff {
            delay: reader.duration(table, "delay"),
            max_delay: reader.duration(table, "max_delay"),
            multiplier: reader.number(table, "multiplier").unwrap_or(0.0),
            random: reader.flag(table, "random").unwrap_or(false),
            jitter: reader.jitter(table),
            reset_after: reader.duration(table, "reset_after"),
        }),
        breaker: top.table("circuit_breaker").map(|table| BreakerNumbers {
            failures: reader.count(table, "failures"),
            failure_rate: reader.number(table, "failure_rate"),
            min_calls: reader.count(table, "min_calls"),
            open_timeout: reader.duration(table, "open_timeout"),
            reset_timeout: reader.duration(table, "reset_timeout"),
        }),
        unset: top.unset_keys(),
    }
}

impl<'de> Deserialize<'de> for RetryConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let top = Table::read(deserializer)?;
        let mut config = Self::default();
        // Unreadable values are reported first, since checking the rest without them would blame the wrong key.
        validate(|problems| config = read(&top, &mut Reader(problems))).map_err(D::Error::custom)?;
        validate(|problems| {
            config.limits.check(problems);
            problems.add_error("backoff", config.backoff.validate());
            if let Some(breaker) = config.breaker {
                problems.breaker(breaker.values());
            }
        })
        .map_err(D::Error::custom)?;
        Ok(config)
    }
}

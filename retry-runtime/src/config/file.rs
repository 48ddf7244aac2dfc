//! The keys of a config file.

use serde::{Deserialize, Deserializer, de::Error as _};

use super::scalar::{Reader, Scalar};
use crate::{
    backoff::{BackOffPolicy, Backoff},
    breaker::{BreakerNumbers, CircuitBreaker},
    error::ConfigError,
    settings::validate,
    template::{Limits, RetryTemplate, RetryTemplateBuilder},
};

/// Retry settings read through serde, from TOML, JSON, environment variables or the like.
///
/// The keys, their spellings and their defaults are the attribute's: `max_attempts`, `timeout`,
/// `attempt_timeout`, `max_retry_after`, and the tables `backoff` and `circuit_breaker`. Any number
/// may come as a string. An unknown key or a wrong value fails the deserialization, by name.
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
    /// Takes the backoff from `config`, and each other setting that it has. A breaker that it
    /// describes is named by the label set so far.
    pub fn config(mut self, config: &RetryConfig) -> Self {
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
            self.settings.breaker = Some(breaker.build_unchecked());
        }
        self.backoff(config.backoff)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of retry settings")]
struct Keys {
    max_attempts: Option<Scalar>,
    backoff: Option<BackoffKeys>,
    timeout: Option<Scalar>,
    attempt_timeout: Option<Scalar>,
    max_retry_after: Option<Scalar>,
    circuit_breaker: Option<BreakerKeys>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table for `backoff`, with keys such as `delay`")]
struct BackoffKeys {
    delay: Option<Scalar>,
    max_delay: Option<Scalar>,
    multiplier: Option<Scalar>,
    random: Option<Scalar>,
    jitter: Option<Scalar>,
    reset_after: Option<Scalar>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table for `circuit_breaker`, with keys such as `failures`")]
struct BreakerKeys {
    failures: Option<Scalar>,
    failure_rate: Option<Scalar>,
    min_calls: Option<Scalar>,
    open_timeout: Option<Scalar>,
    reset_timeout: Option<Scalar>,
}

impl Keys {
    fn read(self, reader: &mut Reader<'_>) -> RetryConfig {
        RetryConfig {
            limits: Limits {
                max_attempts: reader.attempts(self.max_attempts),
                timeout: reader.duration("timeout", self.timeout),
                attempt_timeout: reader.duration("attempt_timeout", self.attempt_timeout),
                max_retry_after: reader.duration("max_retry_after", self.max_retry_after),
            },
            backoff: self.backoff.map_or(Backoff::fixed(), |keys| Backoff {
                delay: reader.duration("delay", keys.delay),
                max_delay: reader.duration("max_delay", keys.max_delay),
                multiplier: reader.number("multiplier", keys.multiplier).unwrap_or(0.0),
                random: reader.flag("random", keys.random).unwrap_or(false),
                jitter: reader.jitter(keys.jitter),
                reset_after: reader.duration("reset_after", keys.reset_after),
            }),
            breaker: self.circuit_breaker.map(|keys| BreakerNumbers {
                failures: reader.count("failures", keys.failures),
                failure_rate: reader.number("failure_rate", keys.failure_rate),
                min_calls: reader.count("min_calls", keys.min_calls),
                open_timeout: reader.duration("open_timeout", keys.open_timeout),
                reset_timeout: reader.duration("reset_timeout", keys.reset_timeout),
            }),
        }
    }
}

impl<'de> Deserialize<'de> for RetryConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let keys = Keys::deserialize(deserializer)?;
        let mut config = Self::default();
        // Unreadable values are reported first, since checking the rest without them would blame the wrong key.
        validate(|problems| config = keys.read(&mut Reader(problems))).map_err(D::Error::custom)?;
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

//! The settings of a circuit breaker.

use std::{sync::Arc, time::Duration};

use super::{CircuitBreaker, Inner, Settings, Threshold, machine::Machine};
use crate::{
    ConfigError, RetryListener,
    config::rules::{BreakerValues, MAX_FAILURES},
    shared::Isolated,
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct BreakerNumbers {
    pub(crate) failures: Option<u32>,
    pub(crate) failure_rate: Option<f64>,
    pub(crate) min_calls: Option<u32>,
    pub(crate) open_timeout: Option<Duration>,
    pub(crate) reset_timeout: Option<Duration>,
}

impl BreakerNumbers {
    pub(crate) fn values(self) -> BreakerValues {
        BreakerValues {
            failures: self.failures.into(),
            failure_rate: self.failure_rate.into(),
            min_calls: self.min_calls.into(),
            open_timeout: self.open_timeout.into(),
            reset_timeout: self.reset_timeout.into(),
        }
    }

    /// Fills in the defaults, and moves a wrong value to the nearest safe one.
    fn settings(self) -> Settings {
        let time = |written: Option<Duration>, default_seconds| match written {
            None => Duration::from_secs(default_seconds),
            Some(Duration::ZERO) => Duration::from_millis(1),
            Some(time) => time,
        };
        let threshold = match self.failure_rate {
            // `min` turns NaN into 1.
            Some(share) => Threshold::Rate { share: share.min(1.0), min_calls: self.min_calls.unwrap_or(20) },
            None => Threshold::Count(self.failures.unwrap_or(3).clamp(1, MAX_FAILURES)),
        };
        Settings { threshold, open_timeout: time(self.open_timeout, 5), reset_timeout: time(self.reset_timeout, 20) }
    }
}

/// The settings of a [`CircuitBreaker`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CircuitBreakerBuilder {
    pub(crate) numbers: BreakerNumbers,
    name: Option<String>,
    listeners: Vec<Arc<dyn RetryListener>>,
}

impl CircuitBreakerBuilder {
    /// How many failures within `open_timeout` open it: 3 by default, 10,000 at most.
    pub fn failures(mut self, failures: u32) -> Self {
        self.numbers.failures = Some(failures);
        self
    }

    /// Opens it instead when a failure brings the failed share of the window's attempts to `share`.
    pub fn failure_rate(mut self, share: f64) -> Self {
        self.numbers.failure_rate = Some(share);
        self
    }

    /// How many attempts the window must hold before `failure_rate` applies: 20 by default.
    pub fn min_calls(mut self, attempts: u32) -> Self {
        self.numbers.min_calls = Some(attempts);
        self
    }

    /// The sliding window in which failures are counted: 5 s by default.
    pub fn open_timeout(mut self, window: Duration) -> Self {
        self.numbers.open_timeout = Some(window);
        self
    }

    /// How long it stays open, and how long a probe keeps its place: 20 s by default.
    pub fn reset_timeout(mut self, rest: Duration) -> Self {
        self.numbers.reset_timeout = Some(rest);
        self
    }

    /// Its name in logs and metrics.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Adds a listener that hears of every change of state, whichever call caused it.
    pub fn listener(mut self, listener: impl RetryListener + 'static) -> Self {
        self.listeners.push(Arc::new(listener));
        self
    }

    /// Makes the breaker.
    ///
    /// # Errors
    ///
    /// For whatever `circuit_breaker(..)` refuses in the attribute.
    pub fn build(self) -> Result<CircuitBreaker, ConfigError> {
        self.check()?;
        Ok(self.assemble())
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        ConfigError::gather(|problems| problems.breaker(self.numbers.values()))
    }

    pub(crate) fn assemble(self) -> CircuitBreaker {
        let name = self.name.unwrap_or_else(|| "unnamed".to_owned());
        let machine =
            Isolated::new(if self.numbers.failure_rate.is_some() { Machine::in_rate_mode } else { Machine::default });
        let inner = Inner { name, listeners: self.listeners, settings: self.numbers.settings(), machine };
        CircuitBreaker { inner: Arc::new(inner) }
    }
}

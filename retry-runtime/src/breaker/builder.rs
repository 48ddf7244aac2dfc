//! Building a circuit breaker.

use std::{sync::Arc, time::Duration};

use super::{circuit_breaker::CircuitBreaker, settings::BreakerNumbers};
use crate::{error::ConfigError, observe::RetryListener, validation::validate};

impl CircuitBreaker {
    /// Starts from the defaults: 3 failures within 5 s open it for 20 s.
    pub fn builder() -> CircuitBreakerBuilder {
        CircuitBreakerBuilder::default()
    }
}

impl Default for CircuitBreaker {
    fn default() -> Self {
        Self::builder().build_unchecked()
    }
}

/// The settings of a [`CircuitBreaker`].
///
/// ```
/// use retry_runtime::CircuitBreaker;
/// use std::time::Duration;
///
/// // It opens when half of the attempts in a minute have failed, and there have been at least 50.
/// let builder = CircuitBreaker::builder().failure_rate(0.5).min_calls(50).open_timeout(Duration::from_secs(60));
/// assert_eq!(builder.name("billing").build()?.name(), "billing");
/// # Ok::<(), retry_runtime::ConfigError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CircuitBreakerBuilder {
    pub(crate) numbers: BreakerNumbers,
    name: Option<String>,
    listeners: Vec<Arc<dyn RetryListener>>,
}

impl CircuitBreakerBuilder {
    /// How many failures within `open_timeout` open the breaker: 3 by default, 10,000 at most.
    pub fn failures(mut self, failures: u32) -> Self {
        self.numbers.failures = Some(failures);
        self
    }

    /// In place of `failures`: opens the breaker when this share of the attempts within `open_timeout` have failed.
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

    /// How long the breaker stays open, and how long a probe may run before another is let through: 20 s by default.
    pub fn reset_timeout(mut self, rest: Duration) -> Self {
        self.numbers.reset_timeout = Some(rest);
        self
    }

    /// How many keys [`per`](CircuitBreaker::per) keeps a breaker for: 10,000 by default.
    pub fn capacity(mut self, keys: u32) -> Self {
        self.numbers.capacity = Some(keys);
        self
    }

    /// The breaker's name in logs and metrics.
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
        Ok(self.build_unchecked())
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        validate(|problems| problems.breaker(self.numbers.values()))
    }

    /// Makes the breaker, with each wrong number moved to the nearest safe one.
    pub(crate) fn build_unchecked(self) -> CircuitBreaker {
        let name = self.name.as_deref().unwrap_or("unnamed").into();
        CircuitBreaker::new(name, self.listeners.into(), Arc::new(self.numbers.settings()))
    }
}

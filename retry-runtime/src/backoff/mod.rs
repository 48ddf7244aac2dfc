//! How long to wait before the next attempt.

mod random;
mod schedule;

use std::{fmt, sync::Arc, time::Duration};

use crate::{
    ConfigError,
    config::rules::{BackoffValues, Given, Spread},
};

/// Chooses each wait. [`Backoff`] is the built-in one.
///
/// ```
/// use retry_runtime::{BackOffPolicy, BackOffStep, RetryTemplate};
/// use std::time::Duration;
///
/// struct Linear;
///
/// impl BackOffPolicy for Linear {
///     fn wait(&self, step: BackOffStep) -> Duration {
///         Duration::from_millis(100).saturating_mul(step.number())
///     }
/// }
///
/// let template = RetryTemplate::builder().backoff(Linear).build()?;
/// # Ok::<(), retry_runtime::ConfigError>(())
/// ```
pub trait BackOffPolicy: Send + Sync + 'static {
    /// The wait at this step.
    fn wait(&self, step: BackOffStep) -> Duration;

    /// After an attempt that ran this long, the steps start again from 1.
    fn resets_after(&self) -> Option<Duration> {
        None
    }

    /// Called when a template is built.
    ///
    /// # Errors
    ///
    /// If the policy's settings cannot work.
    fn validate(&self) -> Result<(), ConfigError> {
        Ok(())
    }
}

macro_rules! forward_backoff {
    ($($handle:ty),*) => {$(
        impl<B: BackOffPolicy + ?Sized> BackOffPolicy for $handle {
            fn wait(&self, step: BackOffStep) -> Duration {
                B::wait(self, step)
            }
            fn resets_after(&self) -> Option<Duration> {
                B::resets_after(self)
            }
            fn validate(&self) -> Result<(), ConfigError> {
                B::validate(self)
            }
        }
    )*};
}

forward_backoff!(Box<B>, Arc<B>);

impl fmt::Debug for dyn BackOffPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("dyn BackOffPolicy")
    }
}

/// Where a call stands in its sequence of waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BackOffStep {
    number: u32,
    previous: Option<Duration>,
}

impl BackOffStep {
    /// Wait `number`, counted from 1, which follows a wait of `previous`.
    #[inline]
    #[must_use]
    pub const fn new(number: u32, previous: Option<Duration>) -> Self {
        Self { number, previous }
    }

    /// Which wait this is, from 1.
    #[inline]
    #[must_use]
    pub const fn number(&self) -> u32 {
        self.number
    }

    /// What the policy chose for the step before.
    #[inline]
    #[must_use]
    pub const fn previous(&self) -> Option<Duration> {
        self.previous
    }
}

/// A way to spread a wait `b`, so that clients which failed together do not return together.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Jitter {
    /// From 0 to `b`.
    Full,
    /// From `b / 2` to `b`.
    Equal,
    /// `b`, give or take this share of it. At most 1.
    Fraction(f64),
    /// From `delay` to three times the previous wait. Takes no multiplier.
    Decorrelated,
}

/// The settings of `backoff(..)`, which choose a policy by Spring's rules.
///
/// | Set | Wait n |
/// |---|---|
/// | `multiplier` and `random` | between `b` and `b × multiplier` |
/// | `multiplier` | `b = delay × multiplier^(n-1)`, up to `max_delay` (30 s) |
/// | `max_delay` above `delay` | between the two |
/// | otherwise | `delay` |
///
/// Each constructor starts from the defaults of Spring's policy of that name.
///
/// ```
/// use retry_runtime::{BackOffPolicy, BackOffStep, Backoff};
/// use std::time::Duration;
///
/// let backoff = Backoff::exponential().delay(Duration::from_secs(5));
/// assert_eq!(backoff.wait(BackOffStep::new(3, None)), Duration::from_secs(20));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Backoff {
    pub(crate) delay: Option<Duration>,
    pub(crate) max_delay: Option<Duration>,
    pub(crate) multiplier: f64,
    pub(crate) random: bool,
    pub(crate) jitter: Option<Jitter>,
    pub(crate) reset_after: Option<Duration>,
}

impl Backoff {
    /// No wait.
    pub const fn none() -> Self {
        Self::fixed().delay(Duration::ZERO)
    }

    /// 1 s each time. This is the attribute's default.
    #[inline]
    pub const fn fixed() -> Self {
        Self { delay: None, max_delay: None, multiplier: 0.0, random: false, jitter: None, reset_after: None }
    }

    /// Between 500 ms and 1500 ms each time.
    pub const fn uniform() -> Self {
        Self::fixed().delay(Duration::from_millis(500)).max_delay(Duration::from_millis(1500)).random(true)
    }

    /// 100 ms, doubling up to 30 s.
    pub const fn exponential() -> Self {
        Self::fixed().delay(Duration::from_millis(100)).multiplier(2.0)
    }

    /// Between 100 ms and 200 ms, both doubling up to 30 s.
    pub const fn exponential_random() -> Self {
        Self::exponential().random(true)
    }

    /// The first wait.
    #[inline]
    pub const fn delay(mut self, delay: Duration) -> Self {
        self.delay = Some(delay);
        self
    }

    /// The longest wait.
    #[inline]
    pub const fn max_delay(mut self, max_delay: Duration) -> Self {
        self.max_delay = Some(max_delay);
        self
    }

    /// By how much each wait grows: at least 1, or 0 for unset.
    #[inline]
    pub const fn multiplier(mut self, multiplier: f64) -> Self {
        self.multiplier = multiplier;
        self
    }

    /// Draws each wait between its own step and the next.
    #[inline]
    pub const fn random(mut self, random: bool) -> Self {
        self.random = random;
        self
    }

    /// Spreads a fixed or exponential wait. `max_delay` is then only the cap.
    #[inline]
    pub const fn jitter(mut self, jitter: Jitter) -> Self {
        self.jitter = Some(jitter);
        self
    }

    /// Starts again from `delay` after an attempt that ran this long, as a reconnect loop should.
    #[inline]
    pub const fn reset_after(mut self, healthy: Duration) -> Self {
        self.reset_after = Some(healthy);
        self
    }
}

impl BackOffPolicy for Backoff {
    #[inline]
    fn wait(&self, step: BackOffStep) -> Duration {
        self.constant().unwrap_or_else(|| schedule::varying_wait(self, step))
    }

    #[inline]
    fn resets_after(&self) -> Option<Duration> {
        self.reset_after
    }

    fn validate(&self) -> Result<(), ConfigError> {
        let spread = self.jitter.map(|jitter| match jitter {
            Jitter::Full | Jitter::Equal => Spread::FullOrEqual,
            Jitter::Fraction(share) => Spread::Fraction(share),
            Jitter::Decorrelated => Spread::Decorrelated,
        });
        ConfigError::gather(|problems| {
            problems.backoff(BackoffValues {
                delay: self.delay.into(),
                max_delay: self.max_delay.into(),
                multiplier: Given::Known(self.multiplier),
                random: Given::Known(self.random),
                jitter: spread.into(),
                reset_after: self.reset_after.into(),
            });
        })
    }
}

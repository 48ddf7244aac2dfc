//! The settings of the built-in backoff.

use core::time::Duration;

use retry_options::JitterKind;

/// A way to make each delay `b` random, so that clients which failed together do not retry together.
///
/// ```
/// use retry_runtime::{BackOffPolicy, BackOffStep, Backoff, Jitter};
///
/// let delay = Backoff::fixed().jitter(Jitter::Equal).wait(BackOffStep::new(1, None));
/// assert!((500..=1000).contains(&delay.as_millis()));
/// ```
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

impl Jitter {
    pub(crate) fn kind(self) -> JitterKind {
        match self {
            Self::Full | Self::Equal => JitterKind::FullOrEqual,
            Self::Fraction(share) => JitterKind::Fraction(share),
            Self::Decorrelated => JitterKind::Decorrelated,
        }
    }
}

/// A way for delays to grow more gently than by a multiplier.
///
/// ```
/// use retry_runtime::{BackOffPolicy, BackOffStep, Backoff, Growth};
///
/// let backoff = Backoff::fixed().growth(Growth::Fibonacci);
/// let seconds = [1, 2, 3, 4, 5].map(|number| backoff.wait(BackOffStep::new(number, None)).as_secs());
/// assert_eq!(seconds, [1, 1, 2, 3, 5]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Growth {
    /// `delay` times 1, 2, 3, 4, 5 and so on.
    Linear,
    /// `delay` times 1, 1, 2, 3, 5 and so on.
    Fibonacci,
}

/// The delay between attempts: fixed, random or exponential. It is the attribute's `backoff(..)`, for a template.
///
/// | Set | Wait n |
/// |---|---|
/// | `multiplier` and `random` | between `b` and `b × multiplier` |
/// | `multiplier` | `b = delay × multiplier^(n-1)`, up to `max_delay` (30 s) |
/// | `growth` | `delay` times a step of that [`Growth`], up to `max_delay` (30 s) |
/// | `max_delay` above `delay` | between the two |
/// | otherwise | `delay` |
///
/// Start from the constructor that is nearest, and change its numbers.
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
    pub(crate) growth: Option<Growth>,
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
        Self {
            delay: None,
            max_delay: None,
            multiplier: 0.0,
            growth: None,
            random: false,
            jitter: None,
            reset_after: None,
        }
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

    /// Makes the waits grow in this way, in place of a multiplier.
    #[inline]
    pub const fn growth(mut self, growth: Growth) -> Self {
        self.growth = Some(growth);
        self
    }

    /// Draws each wait between its own step and the next.
    #[inline]
    pub const fn random(mut self, random: bool) -> Self {
        self.random = random;
        self
    }

    /// Spreads a fixed or growing wait. `max_delay` is then only the cap.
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

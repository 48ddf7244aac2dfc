//! The built-in backoff as a policy. Any settings give a safe wait, valid or not.

use core::time::Duration;

use retry_options::{BackoffValues, DEFAULT_CAP, DEFAULT_DELAY, Given};

use super::{
    builtin::{Backoff, Growth, Jitter},
    policy::{BackOffPolicy, BackOffStep},
};
use crate::{error::ConfigError, platform, random, validation::validate};

/// A wait that must grow cannot start from zero.
const SMALLEST_GROWING_DELAY: Duration = Duration::from_millis(1);

impl BackOffPolicy for Backoff {
    fn wait(&self, step: BackOffStep) -> Duration {
        self.constant().unwrap_or_else(|| varying_wait(self, step))
    }

    fn shortest_wait(&self, step: BackOffStep) -> Option<Duration> {
        let (low, high) = range(self, step);
        (low < high).then_some(low)
    }

    #[inline]
    fn resets_after(&self) -> Option<Duration> {
        self.reset_after
    }

    fn validate(&self) -> Result<(), ConfigError> {
        validate(|problems| {
            problems.backoff(BackoffValues {
                delay: self.delay.into(),
                max_delay: self.max_delay.into(),
                multiplier: Given::Known(self.multiplier),
                random: Given::Known(self.random),
                growth: self.growth.map(drop).into(),
                delays: Given::Unset,
                jitter: self.jitter.map(Jitter::kind).into(),
                reset_after: self.reset_after.into(),
            });
        })
    }
}

impl Backoff {
    /// The wait, if it is always the same.
    fn constant(&self) -> Option<Duration> {
        (self.multiplier == 0.0 && self.growth.is_none() && self.max_delay.is_none() && self.jitter.is_none())
            .then(|| self.delay.unwrap_or(DEFAULT_DELAY))
    }
}

fn varying_wait(backoff: &Backoff, step: BackOffStep) -> Duration {
    let (low, high) = range(backoff, step);
    random::between(low, high)
}

/// The shortest and the longest wait at a step.
fn range(backoff: &Backoff, step: BackOffStep) -> (Duration, Duration) {
    let delay = backoff.delay.unwrap_or(DEFAULT_DELAY);
    let multiplier = (backoff.multiplier > 0.0).then(|| backoff.multiplier.clamp(1.0, f64::MAX));
    let grows = multiplier.is_some() || backoff.growth.is_some() || backoff.jitter == Some(Jitter::Decorrelated);
    let max_delay = backoff.max_delay.filter(|max_delay| !max_delay.is_zero());
    let delay = if grows && delay.is_zero() { SMALLEST_GROWING_DELAY } else { delay };
    let cap = max_delay.unwrap_or(if grows { DEFAULT_CAP.max(delay) } else { Duration::MAX });
    let delay = delay.min(cap);

    let base = match (multiplier, backoff.growth) {
        (Some(multiplier), _) => scale(delay, platform::power(multiplier, step.number().saturating_sub(1).into())),
        (None, Some(Growth::Linear)) => delay.saturating_mul(step.number().max(1)),
        (None, Some(Growth::Fibonacci)) => fibonacci(delay, step.number(), cap),
        (None, None) => delay,
    }
    .min(cap);
    let (low, high) = match (backoff.jitter, multiplier) {
        (Some(Jitter::Full), _) => (Duration::ZERO, base),
        (Some(Jitter::Equal), _) => (base / 2, base),
        (Some(Jitter::Fraction(share)), _) if share > 0.0 => {
            let share = share.min(1.0);
            slide_under(cap, scale(base, 1.0 - share), scale(base, 1.0 + share), (1.0 - share) / (1.0 + share))
        }
        (Some(Jitter::Decorrelated), _) => {
            (delay, step.previous().unwrap_or(delay).saturating_mul(3).clamp(delay, cap))
        }
        (None, Some(multiplier)) if backoff.random => {
            let (low, high) = slide_under(cap, base, scale(base, multiplier), multiplier.recip());
            (low.max(delay), high)
        }
        (None, None) if !grows => (delay, max_delay.unwrap_or(delay)),
        (Some(Jitter::Fraction(_)) | None, _) => (base, base),
    };
    (low.max(Duration::from_nanos(1)).min(high), high)
}

/// Wait `number` of those that start from `first` twice. It stops at `cap`, so no `number` takes long.
fn fibonacci(first: Duration, number: u32, cap: Duration) -> Duration {
    let (mut previous, mut wait) = (Duration::ZERO, first);
    for _ in 1..number {
        if wait >= cap {
            break;
        }
        (previous, wait) = (wait, wait.saturating_add(previous));
    }
    wait
}

/// Moves a range below `cap`, keeping its proportions. Cutting it off would make all callers wait exactly `cap`.
fn slide_under(cap: Duration, low: Duration, high: Duration, low_to_high: f64) -> (Duration, Duration) {
    if high < cap { (low, high) } else { (scale(cap, low_to_high), cap) }
}

/// Multiplies a duration. The result saturates, and is rounded to the nanosecond.
fn scale(duration: Duration, factor: f64) -> Duration {
    Duration::try_from_secs_f64(duration.as_secs_f64() * factor).unwrap_or(Duration::MAX)
}

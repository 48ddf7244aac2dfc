//! The arithmetic of a wait. Any settings give a safe wait, valid or not.

use std::time::Duration;

use super::{BackOffStep, Backoff, Jitter, random};
use crate::config::rules::{DEFAULT_CAP, DEFAULT_DELAY};

/// A wait that must grow cannot start from zero.
const SMALLEST_GROWING_DELAY: Duration = Duration::from_millis(1);

impl Backoff {
    /// The wait, if it is always the same. It is apart from the rest so that it folds to a constant.
    #[inline]
    pub(crate) fn constant(&self) -> Option<Duration> {
        (self.multiplier == 0.0 && self.max_delay.is_none() && self.jitter.is_none())
            .then(|| self.delay.unwrap_or(DEFAULT_DELAY))
    }
}

pub(super) fn varying_wait(backoff: &Backoff, step: BackOffStep) -> Duration {
    let delay = backoff.delay.unwrap_or(DEFAULT_DELAY);
    let multiplier = (backoff.multiplier > 0.0).then(|| backoff.multiplier.clamp(1.0, f64::MAX));
    let grows = multiplier.is_some() || backoff.jitter == Some(Jitter::Decorrelated);
    let max_delay = backoff.max_delay.filter(|max_delay| !max_delay.is_zero());
    let delay = if grows && delay.is_zero() { SMALLEST_GROWING_DELAY } else { delay };
    let cap = max_delay.unwrap_or(if grows { DEFAULT_CAP.max(delay) } else { Duration::MAX });
    let delay = delay.min(cap);

    let base = multiplier
        .map_or(delay, |multiplier| scale(delay, multiplier.powf(f64::from(step.number.saturating_sub(1)))).min(cap));
    let (low, high) = match (backoff.jitter, multiplier) {
        (Some(Jitter::Full), _) => (Duration::ZERO, base),
        (Some(Jitter::Equal), _) => (base / 2, base),
        (Some(Jitter::Fraction(share)), _) if share > 0.0 => {
            let share = share.min(1.0);
            slide_under(cap, scale(base, 1.0 - share), scale(base, 1.0 + share), (1.0 - share) / (1.0 + share))
        }
        (Some(Jitter::Decorrelated), _) => (delay, step.previous.unwrap_or(delay).saturating_mul(3).clamp(delay, cap)),
        (None, Some(multiplier)) if backoff.random => {
            let (low, high) = slide_under(cap, base, scale(base, multiplier), multiplier.recip());
            (low.max(delay), high)
        }
        (None, None) => (delay, max_delay.unwrap_or(delay)),
        (Some(Jitter::Fraction(_)), _) | (None, Some(_)) => (base, base),
    };
    random::between(low.max(Duration::from_nanos(1)).min(high), high)
}

/// Cutting a range off at the cap would bring the herd back, so it keeps its proportions instead.
fn slide_under(cap: Duration, low: Duration, high: Duration, low_to_high: f64) -> (Duration, Duration) {
    if high < cap { (low, high) } else { (scale(cap, low_to_high), cap) }
}

/// Saturates, and rounds to the nanosecond.
fn scale(duration: Duration, factor: f64) -> Duration {
    Duration::try_from_secs_f64(duration.as_secs_f64() * factor).unwrap_or(Duration::MAX)
}

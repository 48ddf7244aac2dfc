//! Which settings are wrong, and what to write instead.

use alloc::{borrow::ToOwned, format, string::String, vec::Vec};
use core::{fmt::Display, time::Duration};

pub const DEFAULT_ATTEMPTS: u32 = 3;
/// The `max_attempts` that never runs out.
pub const UNLIMITED: u32 = u32::MAX;
pub const DEFAULT_DELAY: Duration = Duration::from_secs(1);
/// The `max_delay` of a growing backoff that sets none.
pub const DEFAULT_CAP: Duration = Duration::from_secs(30);
/// A breaker remembers when each counted failure happened, so the count is bounded.
pub const MAX_FAILURES: u32 = 10_000;
/// The most attempts of a hedged call that run at once.
pub const MAX_AT_ONCE: u32 = 16;
/// A shorter lease would end before it could be renewed.
pub const MIN_LEASE: Duration = Duration::from_millis(10);
pub const MAX_NAME_BYTES: usize = 256;

/// A setting as the checks see it. The value of an expression is not known until the function runs.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Given<T> {
    #[default]
    Unset,
    Known(T),
    Expression,
}

impl<T> From<Option<T>> for Given<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Unset, Self::Known)
    }
}

impl<T> Given<T> {
    pub fn known(self) -> Option<T> {
        if let Self::Known(value) = self { Some(value) } else { None }
    }

    /// The value that was written, or else `default`. `None` if an expression decides it.
    pub fn or(self, default: T) -> Option<T> {
        match self {
            Self::Unset => Some(default),
            Self::Known(value) => Some(value),
            Self::Expression => None,
        }
    }

    pub fn is_set(&self) -> bool {
        !matches!(self, Self::Unset)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum JitterKind {
    FullOrEqual,
    Fraction(f64),
    Decorrelated,
}

#[derive(Clone, Copy, Default)]
pub struct BackoffValues {
    pub delay: Given<Duration>,
    pub max_delay: Given<Duration>,
    pub multiplier: Given<f64>,
    pub growth: Given<()>,
    /// How many waits are listed.
    pub delays: Given<usize>,
    pub random: Given<bool>,
    pub jitter: Given<JitterKind>,
    pub reset_after: Given<Duration>,
}

#[derive(Clone, Copy, Default)]
pub struct BreakerValues {
    pub failures: Given<u32>,
    pub failure_rate: Given<f64>,
    pub min_calls: Given<u32>,
    pub open_timeout: Given<Duration>,
    pub reset_timeout: Given<Duration>,
    pub capacity: Given<u32>,
}

/// The problems found so far, each as the option to blame and a message. Its methods are the checks.
#[derive(Default)]
pub struct Problems(pub Vec<(&'static str, String)>);

impl Problems {
    pub fn add(&mut self, option: &'static str, message: impl Into<String>) {
        self.0.push((option, message.into()));
    }

    /// Adds the error of another check, if it found one.
    pub fn add_error(&mut self, option: &'static str, checked: Result<(), impl Display>) {
        if let Err(error) = checked {
            self.add(option, format!("{error}"));
        }
    }

    /// The check of an option that takes every value of its type.
    pub fn any<T>(&mut self, _option: &'static str, _value: Given<T>) {}

    pub fn max_attempts(&mut self, option: &'static str, attempts: Given<u32>) {
        if attempts == Given::Known(0) {
            self.add(option, "`max_attempts` counts the first call, so 0 would never run the body; write 1 for no retries, or `unlimited`");
        }
    }

    pub fn stateful_capacity(&mut self, option: &'static str, keys: Given<u32>) {
        if keys == Given::Known(0) {
            self.add(
                option,
                format!("a `{option}` of 0 has no room for a count; write how many keys can be failing at once"),
            );
        }
    }

    pub fn positive(&mut self, option: &'static str, duration: Given<Duration>) {
        if duration == Given::Known(Duration::ZERO) {
            self.add(option, format!("`{option}` cannot be 0; write a longer time, or leave it out"));
        }
    }

    pub fn backoff(&mut self, values: BackoffValues) {
        self.positive("reset_after", values.reset_after);
        let multiplier = match values.multiplier.or(0.0) {
            Some(m) if !(m == 0.0 || (m.is_finite() && m >= 1.0)) => {
                self.add("multiplier", format!("`multiplier` must be a finite number of at least 1, not {m}; write 2 to double each wait, or leave it out"));
                None
            }
            valid => valid,
        };
        let is_exponential = multiplier.is_some_and(|m| m > 0.0);
        let decorrelated = values.jitter == Given::Known(JitterKind::Decorrelated);
        match values.jitter {
            Given::Known(JitterKind::Fraction(share)) if !(0.0..=1.0).contains(&share) => {
                self.add(
                    "jitter",
                    format!("a `jitter` fraction lies between 0 and 1, not {share}; write 0.5 for ±50%"),
                );
            }
            _ => {}
        }
        if values.delays.is_set() {
            return self.listed_delays(values);
        }
        if values.growth.is_set() {
            return self.growth(values, is_exponential);
        }
        if is_exponential && decorrelated {
            self.add("multiplier", "`jitter = decorrelated` grows by its own rule; remove `multiplier`");
        }
        let range_is_valid = self.delay_range(values, is_exponential || decorrelated);
        if values.random == Given::Known(true) {
            if values.jitter.is_set() {
                self.add("random", "`random` and `jitter` both spread the wait; keep one of them");
            } else if range_is_valid {
                self.randomness(values, multiplier);
            }
        }
    }

    fn listed_delays(&mut self, values: BackoffValues) {
        if values.delays == Given::Known(0) {
            self.add("delays", "`delays` is empty; list at least one wait, as in `delays = [100, \"1s\"]`");
        }
        let others = [
            ("delay", values.delay.is_set()),
            ("max_delay", values.max_delay.is_set()),
            ("multiplier", values.multiplier.or(0.0) != Some(0.0)),
            ("growth", values.growth.is_set()),
        ];
        for (other, _) in others.into_iter().filter(|(_, is_set)| *is_set) {
            self.add(other, format!("`delays` lists every wait, which leaves nothing to `{other}`; keep one of them"));
        }
        self.spread_by_jitter_only(values, "delays");
    }

    fn growth(&mut self, values: BackoffValues, is_exponential: bool) {
        if is_exponential {
            self.add("multiplier", "`growth` and `multiplier` both say how the waits grow; keep one of them");
        }
        self.spread_by_jitter_only(values, "growth");
        self.delay_range(values, true);
    }

    /// Refuses the two ways to spread a wait that choose the next one too, which `option` does already.
    fn spread_by_jitter_only(&mut self, values: BackoffValues, option: &str) {
        if values.random == Given::Known(true) {
            self.add("random", format!("`random` does not spread the waits of `{option}`; write `jitter = equal`"));
        }
        if values.jitter == Given::Known(JitterKind::Decorrelated) {
            self.add(
                "jitter",
                format!("`jitter = decorrelated` grows by its own rule; beside `{option}` write `jitter = equal`"),
            );
        }
    }

    /// Checks `delay` against `max_delay`, and returns whether they fit together.
    fn delay_range(&mut self, values: BackoffValues, grows: bool) -> bool {
        let Some(delay) = values.delay.or(DEFAULT_DELAY) else { return true };
        let origin = if values.delay.is_set() { "" } else { " by default" };
        let (option, message) = match values.max_delay {
            Given::Known(cap) if cap < delay => (
                "max_delay",
                format!(
                    "`max_delay` ({cap:?}) is below `delay` ({delay:?}{origin}); raise `max_delay` or write a shorter `delay`"
                ),
            ),
            _ if grows && delay.is_zero() => {
                ("delay", "a `delay` of 0 can never grow; write `delay = 1` or more".to_owned())
            }
            _ if values.jitter.is_set() && delay.is_zero() => {
                ("delay", "a `delay` of 0 leaves `jitter` nothing to spread; write `delay = 1` or more".to_owned())
            }
            Given::Known(cap) if grows && cap == delay => (
                "max_delay",
                format!(
                    "`max_delay` equals `delay` ({delay:?}{origin}), so the wait can never grow; raise `max_delay`"
                ),
            ),
            Given::Unset if grows && delay > DEFAULT_CAP => (
                "delay",
                format!("`delay` ({delay:?}) is over the default cap of {DEFAULT_CAP:?}; add a larger `max_delay`"),
            ),
            _ => return true,
        };
        self.add(option, message);
        false
    }

    /// Checks that `random = true` has a range to draw from.
    fn randomness(&mut self, values: BackoffValues, multiplier: Option<f64>) {
        let Some(multiplier) = multiplier else { return };
        let unset_cap = if multiplier > 0.0 { DEFAULT_CAP } else { Duration::ZERO };
        let no_room = match (values.delay.or(DEFAULT_DELAY), values.max_delay.or(unset_cap)) {
            (Some(delay), Some(cap)) => cap <= delay,
            (None, Some(cap)) => cap.is_zero(),
            (_, None) => false,
        };
        if no_room || (multiplier > 0.0 && multiplier <= 1.0) {
            self.add("random", "`random = true` has no range to draw from here; it needs a `multiplier` above 1 or none, and room between `delay` and `max_delay`; to spread a fixed wait write `jitter = 0.5`");
        }
    }

    pub fn breaker(&mut self, values: BreakerValues) {
        self.positive("open_timeout", values.open_timeout);
        self.positive("reset_timeout", values.reset_timeout);
        if let Some(count) = values.failures.known().filter(|count| !(1..=MAX_FAILURES).contains(count)) {
            self.add(
                "failures",
                format!(
                    "`failures` must be from 1 to {MAX_FAILURES}, not {count}; for heavy traffic write `failure_rate`"
                ),
            );
        }
        if let Some(rate) = values.failure_rate.known().filter(|&rate| !(rate > 0.0 && rate <= 1.0)) {
            self.add(
                "failure_rate",
                format!("`failure_rate` is a share above 0 and up to 1, not {rate}; write 0.5 for 50%"),
            );
        }
        if values.capacity == Given::Known(0) {
            self.add(
                "capacity",
                "a `capacity` of 0 has room for no breaker; write how many keys can be in use at once",
            );
        }
        if values.min_calls == Given::Known(0) {
            self.add("min_calls", "`min_calls` cannot be 0; write 1 or more");
        }
        if values.failure_rate.is_set() && values.failures.is_set() {
            self.add("failures", "a breaker opens on `failures` or on `failure_rate`; keep one of them");
        }
        if !values.failure_rate.is_set() && values.min_calls.is_set() {
            self.add("min_calls", "`min_calls` belongs to `failure_rate`; add `failure_rate = 0.5`, or remove it");
        }
    }

    pub fn hedge(&mut self, max: Given<u32>, extra_load: Given<f64>) {
        if let Some(max) = max.known().filter(|max| !(2..=MAX_AT_ONCE).contains(max)) {
            self.add("max", format!("`max` counts the first attempt too, and must be from 2 to {MAX_AT_ONCE}, not {max}; write 2 for one hedge"));
        }
        if let Some(share) = extra_load.known().filter(|share| !(0.0..=1.0).contains(share)) {
            self.add("extra_load", format!("`extra_load` is a share from 0 to 1, not {share}; write 0.05 for 5%"));
        }
    }

    pub fn idempotency(&mut self, name: Option<&str>, ttl: Given<Duration>, lease: Given<Duration>) {
        if name.is_some_and(|name| name.is_empty() || name.len() > MAX_NAME_BYTES) {
            self.add("name", format!("`name` must be 1 to {MAX_NAME_BYTES} bytes long, such as \"payment\""));
        }
        self.positive("ttl", ttl);
        if matches!(lease, Given::Known(lease) if lease < MIN_LEASE) {
            self.add("lease", format!("`lease` is too short to renew; write {MIN_LEASE:?} or more"));
        }
    }

    /// Refuses a list of `delays` of which the limits would never let the last be used.
    pub fn unused_delays(&mut self, delays: &[Duration], max_attempts: Option<u32>, timeout: Option<Duration>) {
        let (count, needed) = (delays.len(), attempts_for_delays(delays.len()));
        if let Some(attempts) = max_attempts.filter(|attempts| (1..=count).contains(&(*attempts as usize))) {
            self.add("max_attempts", format!("`max_attempts = {attempts}` uses only {} of the {count} `delays`; remove it, which makes {needed} attempts, or shorten the list", attempts - 1));
        }
        let total = delays.iter().fold(Duration::ZERO, |total, delay| total.saturating_add(*delay));
        if let Some(timeout) = timeout.filter(|timeout| !timeout.is_zero() && *timeout <= total) {
            self.add("timeout", format!("the `delays` add up to {total:?}, so `timeout` ({timeout:?}) ends the call before the last; raise it, or shorten the list"));
        }
    }
}

/// The default of `max_attempts` beside a list of this many delays.
#[inline]
pub fn attempts_for_delays(count: usize) -> u32 {
    u32::try_from(count).unwrap_or(UNLIMITED).saturating_add(1).max(DEFAULT_ATTEMPTS)
}

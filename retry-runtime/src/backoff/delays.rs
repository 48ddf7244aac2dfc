//! A backoff whose waits are listed one by one.

use alloc::vec::Vec;
use core::time::Duration;

use retry_options::{BackoffValues, DEFAULT_DELAY, Given};

use super::{
    builtin::{Backoff, Jitter},
    policy::{BackOffPolicy, BackOffStep},
};
use crate::{error::ConfigError, validation::validate};

/// A backoff with a list of delays. The last one repeats. This is the attribute's `backoff(delays = [..])`.
///
/// ```
/// use retry_runtime::{BackOffPolicy, BackOffStep, Delays};
/// use std::time::Duration;
///
/// let backoff = Delays::new([1, 5, 30].map(Duration::from_secs));
/// assert_eq!(backoff.wait(BackOffStep::new(2, None)), Duration::from_secs(5));
/// assert_eq!(backoff.wait(BackOffStep::new(9, None)), Duration::from_secs(30));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Delays(pub(crate) DelayList<Vec<Duration>>);

impl Delays {
    /// A backoff with these waits. A template refuses one that has none.
    pub fn new(waits: impl IntoIterator<Item = Duration>) -> Self {
        Self(DelayList::new(waits.into_iter().collect()))
    }

    /// Spreads each wait. [`Jitter::Decorrelated`] is refused, since it chooses the waits itself.
    pub fn jitter(self, jitter: Jitter) -> Self {
        Self(self.0.jitter(jitter))
    }

    /// Starts again from the first wait after an attempt that ran this long.
    pub fn reset_after(self, healthy: Duration) -> Self {
        Self(self.0.reset_after(healthy))
    }
}

impl BackOffPolicy for Delays {
    fn wait(&self, step: BackOffStep) -> Duration {
        self.0.wait(step)
    }

    fn shortest_wait(&self, step: BackOffStep) -> Option<Duration> {
        self.0.shortest_wait(step)
    }

    fn resets_after(&self) -> Option<Duration> {
        self.0.resets_after()
    }

    fn listed_waits(&self) -> &[Duration] {
        self.0.listed_waits()
    }

    fn validate(&self) -> Result<(), ConfigError> {
        self.0.validate()
    }
}

/// [`Delays`] in any list. The attribute's is an array, so that a call allocates nothing.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct DelayList<List> {
    pub(crate) waits: List,
    pub(crate) jitter: Option<Jitter>,
    pub(crate) reset_after: Option<Duration>,
}

#[allow(missing_docs, reason = "reached only through `__private`")]
impl<List: AsRef<[Duration]>> DelayList<List> {
    #[inline]
    pub const fn new(waits: List) -> Self {
        Self { waits, jitter: None, reset_after: None }
    }

    #[inline]
    pub const fn jitter(mut self, jitter: Jitter) -> Self {
        self.jitter = Some(jitter);
        self
    }

    #[inline]
    pub const fn reset_after(mut self, healthy: Duration) -> Self {
        self.reset_after = Some(healthy);
        self
    }

    /// The fixed backoff that gives this step's wait.
    fn at(&self, step: BackOffStep) -> Backoff {
        let reached = self.waits.as_ref().iter().take(step.number().max(1) as usize);
        let jitter = self.jitter.filter(|jitter| *jitter != Jitter::Decorrelated);
        Backoff { jitter, ..Backoff::fixed().delay(reached.copied().next_back().unwrap_or(DEFAULT_DELAY)) }
    }
}

impl<List: AsRef<[Duration]> + Send + Sync + 'static> BackOffPolicy for DelayList<List> {
    fn wait(&self, step: BackOffStep) -> Duration {
        self.at(step).wait(step)
    }

    fn shortest_wait(&self, step: BackOffStep) -> Option<Duration> {
        self.at(step).shortest_wait(step)
    }

    #[inline]
    fn resets_after(&self) -> Option<Duration> {
        self.reset_after
    }

    fn listed_waits(&self) -> &[Duration] {
        self.waits.as_ref()
    }

    fn validate(&self) -> Result<(), ConfigError> {
        validate(|problems| {
            problems.backoff(BackoffValues {
                delays: Given::Known(self.waits.as_ref().len()),
                jitter: self.jitter.map(Jitter::kind).into(),
                reset_after: self.reset_after.into(),
                ..BackoffValues::default()
            });
        })
    }
}

//! The settings of hedging.

use std::time::Duration;

use retry_options::MAX_AT_ONCE;

use crate::{error::ConfigError, validation::validate};

const DEFAULT_MAX: u32 = 2;
const DEFAULT_EXTRA_LOAD: f64 = 0.05;

/// Starts another attempt beside a slow one, and takes the first success. It is the attribute's `hedge(..)`, for a
/// template.
///
/// ```
/// use retry_runtime::{Hedge, RetryTemplate};
/// use std::{io, time::Duration};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let reads = RetryTemplate::builder().hedge(Hedge::new().after(Duration::from_millis(10))).build()?;
/// let winner = reads.call().execute_async(|ctx| async move {
///     if ctx.attempt() == 1 {
///         tokio::time::sleep(Duration::from_secs(3600)).await;
///     }
///     io::Result::Ok(ctx.attempt())
/// });
/// assert_eq!(winner.await?, 2);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Hedge {
    pub(crate) after: Option<Duration>,
    pub(crate) max: Option<u32>,
    pub(crate) extra_load: Option<f64>,
}

impl Hedge {
    /// Starts from the defaults: a learned delay, 2 attempts at once, and 5% of extra load.
    pub fn new() -> Self {
        Self::default()
    }

    /// How long after an attempt began the next starts beside it. By default it is learned from recent latencies.
    pub fn after(mut self, delay: Duration) -> Self {
        self.after = Some(delay);
        self
    }

    /// The most attempts that run at once, the first among them: from 2 to 16.
    pub fn max(mut self, attempts: u32) -> Self {
        self.max = Some(attempts);
        self
    }

    /// The cap on hedges, as a share of calls from 0 to 1. A reserve of 10 hedges comes on top.
    pub fn extra_load(mut self, share: f64) -> Self {
        self.extra_load = Some(share);
        self
    }

    pub(crate) fn check(self) -> Result<(), ConfigError> {
        validate(|problems| problems.hedge(self.max.into(), self.extra_load.into()))
    }

    /// The `max` in force. A wrong one, which only an attribute's expression can give, becomes the nearest that is right.
    #[inline]
    pub(super) fn most_at_once(self) -> u32 {
        self.max.unwrap_or(DEFAULT_MAX).clamp(2, MAX_AT_ONCE)
    }

    /// The `extra_load` in force, corrected likewise.
    pub(super) fn share(self) -> f64 {
        self.extra_load.filter(|share| !share.is_nan()).unwrap_or(DEFAULT_EXTRA_LOAD).clamp(0.0, 1.0)
    }
}

//! A breaker's numbers: as the user wrote them, and as it uses them.

use std::time::Duration;

use retry_options::{BreakerValues, MAX_FAILURES};

/// The numbers as written. `None` is one that was left out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct BreakerNumbers {
    pub(crate) failures: Option<u32>,
    pub(crate) failure_rate: Option<f64>,
    pub(crate) min_calls: Option<u32>,
    pub(crate) open_timeout: Option<Duration>,
    pub(crate) reset_timeout: Option<Duration>,
    pub(crate) capacity: Option<u32>,
}

/// The numbers in force.
#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub(super) threshold: Threshold,
    pub(super) open_timeout: Duration,
    pub(super) reset_timeout: Duration,
    /// How many keys can have a breaker of their own.
    pub(super) capacity: usize,
    #[cfg_attr(not(feature = "serde"), allow(dead_code, reason = "a config's keys are laid over these"))]
    pub(super) written: BreakerNumbers,
}

/// What opens the breaker: a count of failures, or their share of all attempts.
#[derive(Clone, Copy, Debug)]
pub(super) enum Threshold {
    Count(u32),
    Rate { share: f64, min_calls: u32 },
}

impl BreakerNumbers {
    /// The same numbers in the form that the rules check.
    pub(crate) fn values(self) -> BreakerValues {
        BreakerValues {
            failures: self.failures.into(),
            failure_rate: self.failure_rate.into(),
            min_calls: self.min_calls.into(),
            open_timeout: self.open_timeout.into(),
            reset_timeout: self.reset_timeout.into(),
            capacity: self.capacity.into(),
        }
    }

    /// Fills in the defaults, and moves a wrong value to the nearest safe one.
    pub(super) fn settings(self) -> Settings {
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
        Settings {
            threshold,
            open_timeout: time(self.open_timeout, 5),
            reset_timeout: time(self.reset_timeout, 20),
            capacity: self.capacity.unwrap_or(10_000).max(1) as usize,
            written: self,
        }
    }
}

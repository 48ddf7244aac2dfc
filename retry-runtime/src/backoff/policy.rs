//! The trait for a backoff of the user's own.

use alloc::{boxed::Box, sync::Arc};
use core::{fmt, time::Duration};

use crate::error::ConfigError;

/// Chooses the delay before each retry. [`Backoff`](crate::Backoff) is the built-in one.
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

    /// For a policy that draws its waits at random, the shortest that it could draw at this step.
    ///
    /// After a longer `retry_after` hint, a call waits for the hint and then for as much as its draw was above this.
    /// With the default of `None`, all calls that are given one hint return at the same moment.
    fn shortest_wait(&self, _step: BackOffStep) -> Option<Duration> {
        None
    }

    /// How long an attempt must run for the steps to start again from 1. By default they never do.
    fn resets_after(&self) -> Option<Duration> {
        None
    }

    /// The waits, if they are a list. A call then makes enough attempts by default to use each.
    fn listed_waits(&self) -> &[Duration] {
        &[]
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
            fn shortest_wait(&self, step: BackOffStep) -> Option<Duration> {
                B::shortest_wait(self, step)
            }
            fn resets_after(&self) -> Option<Duration> {
                B::resets_after(self)
            }
            fn listed_waits(&self) -> &[Duration] {
                B::listed_waits(self)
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

/// Which delay of a call a [`BackOffPolicy`] is asked for.
///
/// ```
/// use retry_runtime::{BackOffPolicy, BackOffStep, Backoff};
/// use std::time::Duration;
///
/// let third = BackOffStep::new(3, None);
/// assert_eq!(Backoff::exponential().wait(third), Duration::from_millis(400));
/// ```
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

    /// The wait that the policy chose for the step before.
    #[inline]
    #[must_use]
    pub const fn previous(&self) -> Option<Duration> {
        self.previous
    }
}

//! The clock and timer that one call uses.

use std::{sync::Arc, time::Duration};

#[cfg(feature = "test-util")]
use super::virtual_clock::VirtualClock;
use super::{
    default_timer,
    sleeper::{Sleep, Sleeper},
};
use crate::platform;

/// A call's source of time: the virtual clock if one is in scope, else the user's sleeper, else the
/// target's own.
#[derive(Clone, Debug)]
pub(crate) struct Clock {
    sleeper: Option<Arc<dyn Sleeper>>,
    /// Whether the call is sync, and so waits by blocking its thread.
    blocking: bool,
}

impl Clock {
    #[inline]
    pub(crate) fn new(sleeper: Option<&dyn SleeperSource>, blocking: bool) -> Self {
        #[cfg(feature = "test-util")]
        if let Some(clock) = VirtualClock::current() {
            return Self { sleeper: Some(Arc::new(clock)), blocking };
        }
        Self { sleeper: sleeper.map(SleeperSource::share), blocking }
    }

    /// A clock that is this sleeper's, under a virtual clock too.
    #[cfg(feature = "test-util")]
    pub(crate) fn of(sleeper: Arc<dyn Sleeper>) -> Self {
        Self { sleeper: Some(sleeper), blocking: false }
    }

    pub(crate) fn is_blocking(&self) -> bool {
        self.blocking
    }

    pub(super) fn has_sleeper(&self) -> bool {
        self.sleeper.is_some()
    }

    /// The clock for records that all callers share. A sleeper's own time may count from anywhere.
    #[cfg(feature = "idempotency")]
    pub(crate) fn without_sleeper(&self) -> Self {
        Self::new(None, self.blocking)
    }

    /// Awaits `future`, or in a sync call blocks the thread on it.
    #[cfg(feature = "idempotency")]
    pub(crate) async fn wait_for<F: Future>(&self, future: F) -> F::Output {
        if self.blocking { super::blocking::block_on(future) } else { future.await }
    }

    pub(crate) fn now(&self) -> Duration {
        match &self.sleeper {
            Some(sleeper) => sleeper.now(),
            // A sleeping thread does not move a paused tokio clock, so sync code must not read it.
            None if self.blocking => platform::now(),
            None => default_timer::now(),
        }
    }

    pub(crate) fn timer(&self, duration: Duration) -> Sleep {
        self.sleeper.as_ref().map_or_else(|| default_timer::sleep(duration), |sleeper| sleeper.sleep(duration))
    }
}

/// A reading of a call's clock, whose age can be asked later and from outside that call.
#[derive(Clone, Debug)]
pub(crate) struct Moment {
    pub(crate) time: Duration,
    /// It is never a virtual clock, which owns what it times and so would never be dropped.
    clock: Clock,
}

impl Moment {
    pub(crate) fn now(sleeper: Option<&dyn SleeperSource>, blocking: bool) -> Self {
        let clock = Clock { sleeper: sleeper.map(SleeperSource::share), blocking };
        Self { time: Self::read(&clock), clock }
    }

    pub(crate) fn age(&self) -> Duration {
        Self::read(&self.clock).saturating_sub(self.time)
    }

    fn read(clock: &Clock) -> Duration {
        #[cfg(feature = "test-util")]
        if let Some(clock) = VirtualClock::current() {
            return clock.now();
        }
        clock.now()
    }
}

/// A sleeper as a call's options hold it. It is only cloned into an `Arc` once the call needs the time.
pub trait SleeperSource: Sync {
    fn share(&self) -> Arc<dyn Sleeper>;
}

impl<S: Sleeper + Clone> SleeperSource for S {
    fn share(&self) -> Arc<dyn Sleeper> {
        Arc::new(self.clone())
    }
}

/// A template's sleeper, which is in an `Arc` already.
pub(crate) struct SharedSleeper(pub(crate) Arc<dyn Sleeper>);

impl SleeperSource for SharedSleeper {
    fn share(&self) -> Arc<dyn Sleeper> {
        Arc::clone(&self.0)
    }
}

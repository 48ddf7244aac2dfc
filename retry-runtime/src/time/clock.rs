//! The clock and timer that one call uses.

use std::{sync::Arc, time::Duration};

#[cfg(feature = "test-util")]
use super::virtual_clock::VirtualClock;
use super::{
    sleeper::{Sleep, Sleeper, SleeperSource},
    system, thread_timer,
};

/// A call's source of time: the virtual clock if one is in scope, else the user's sleeper, else the
/// thread's or tokio's timer.
#[derive(Clone, Debug)]
pub(crate) struct Clock {
    sleeper: Option<Arc<dyn Sleeper>>,
    /// Whether the call is sync, and so waits by blocking its thread.
    blocking: bool,
}

impl Clock {
    pub(crate) fn new(sleeper: Option<&dyn SleeperSource>, blocking: bool) -> Self {
        #[cfg(feature = "test-util")]
        if let Some(clock) = VirtualClock::current() {
            return Self { sleeper: Some(Arc::new(clock)), blocking };
        }
        Self { sleeper: sleeper.map(SleeperSource::share), blocking }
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
            #[cfg(feature = "tokio")]
            None if !self.blocking => system::since_origin(tokio::time::Instant::now().into_std()),
            None => system::system_now(),
        }
    }

    pub(crate) fn timer(&self, duration: Duration) -> Sleep {
        match &self.sleeper {
            Some(sleeper) => sleeper.sleep(duration),
            #[cfg(feature = "tokio")]
            None if tokio::runtime::Handle::try_current().is_ok() => {
                // A runtime that was built without timers says so only by panicking.
                std::panic::catch_unwind(|| Box::pin(tokio::time::sleep(duration)) as Sleep)
                    .unwrap_or_else(|_| thread_timer::sleep(duration))
            }
            None => thread_timer::sleep(duration),
        }
    }
}

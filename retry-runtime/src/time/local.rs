//! Making a `Sleeper` of a `LocalSleeper`, by leaving what is not `Send` on the thread that made it.

use std::{future::poll_fn, sync::Arc, task::Poll, time::Duration};

use fragile::Sticky;

use super::sleeper::{LocalSleep, LocalSleeper, Sleep, Sleeper};
use crate::platform;

/// A sleeper whose timers stay on their threads. A wait that moves to another starts a new timer there.
pub struct TimersStay<S>(Arc<S>);

impl<S> TimersStay<S> {
    pub(crate) fn new(sleeper: S) -> Self {
        Self(Arc::new(sleeper))
    }
}

impl<S> Clone for TimersStay<S> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<S: LocalSleeper + Send + Sync> Sleeper for TimersStay<S> {
    fn sleep(&self, duration: Duration) -> Sleep {
        let (sleeper, ends) = (Arc::clone(&self.0), self.now().saturating_add(duration));
        let mut timer = Sticky::new(sleeper.local_sleep(duration));
        Box::pin(poll_fn(move |cx| -> Poll<()> {
            if !timer.is_valid() {
                timer = Sticky::new(sleeper.local_sleep(ends.saturating_sub(sleeper.local_now())));
            }
            timer.with_mut(|timer| timer.as_mut().poll(cx))
        }))
    }

    fn now(&self) -> Duration {
        self.0.local_now()
    }
}

/// A sleeper that stays on its thread. Its call must not be `Send`, and then only a copy of the call's context can leave.
pub struct SleeperStays<S: 'static>(Sticky<S>);

impl<S> SleeperStays<S> {
    pub(crate) fn new(sleeper: S) -> Self {
        Self(Sticky::new(sleeper))
    }
}

impl<S: LocalSleeper> LocalSleeper for SleeperStays<S> {
    fn local_sleep(&self, duration: Duration) -> LocalSleep {
        self.0.with(|sleeper| sleeper.local_sleep(duration))
    }

    fn local_now(&self) -> Duration {
        self.0.try_with(S::local_now).unwrap_or_else(|_| platform::now())
    }
}

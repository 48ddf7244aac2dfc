//! A wait that a stop signal can end early.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll},
    thread,
    time::Duration,
};

#[cfg(feature = "test-util")]
use super::virtual_clock::VirtualClock;
use super::{
    blocking::{block_on, block_on_within},
    clock::Clock,
    default_timer,
    sleeper::Sleep,
    stop::StopSignal,
    yielding,
};
use crate::platform;

/// A wait in progress. It is boxed, so that the future of a call that never waits has no room for a timer.
#[must_use]
pub struct Pause(Option<Sleep>);

impl Pause {
    /// A pause with nothing left to wait for.
    pub(crate) const OVER: Self = Self(None);

    /// Waits for `duration` or until `stop`. With a blocking clock, the wait is over when this returns.
    pub(crate) fn new(clock: &Clock, duration: Duration, stop: Option<&StopSignal>) -> Self {
        if clock.is_blocking() {
            block_thread(clock, duration, stop);
            return Self::OVER;
        }
        Self(Some(stoppable_timer(clock, duration, stop)))
    }

    /// Waits for `work` to end.
    fn until(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(Some(Box::pin(work)))
    }

    /// Takes no time, but gives other tasks a turn.
    ///
    /// A sleeper means another executor, which tokio's scheduler would never wake, even on one of its own threads.
    pub(crate) fn yielding(has_sleeper: bool) -> Self {
        // Where sync code cannot block, there is only the one event loop.
        if has_sleeper && platform::CAN_BLOCK {
            Self::until(yielding::yield_now())
        } else {
            Self::until(default_timer::yield_now())
        }
    }
}

impl Future for Pause {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.0.as_mut().map_or(Poll::Ready(()), |timer| timer.as_mut().poll(cx))
    }
}

fn block_thread(clock: &Clock, duration: Duration, stop: Option<&StopSignal>) {
    // A virtual timer would queue behind those of the tasks that this thread holds up.
    #[cfg(feature = "test-util")]
    if let Some(clock) = VirtualClock::current() {
        if !stop.is_some_and(StopSignal::is_stopped) {
            clock.advance(duration);
        }
        return;
    }
    match stop {
        _ if clock.has_sleeper() => block_on(stoppable_timer(clock, duration, stop)),
        Some(stop) => block_on_within(stop.stopped(), duration),
        None => thread::sleep(duration),
    }
}

fn stoppable_timer(clock: &Clock, duration: Duration, stop: Option<&StopSignal>) -> Sleep {
    let timer = clock.timer(duration);
    match stop {
        Some(stop) => Box::pin(first_of(stop.stopped(), timer)),
        None => timer,
    }
}

/// The output of whichever ends first. `preferred` is polled first.
pub(crate) async fn first_of<T>(preferred: impl Future<Output = T>, other: impl Future<Output = T>) -> T {
    let (mut preferred, mut other) = (pin!(preferred), pin!(other));
    poll_fn(|cx| match preferred.as_mut().poll(cx) {
        Poll::Pending => other.as_mut().poll(cx),
        ready @ Poll::Ready(_) => ready,
    })
    .await
}

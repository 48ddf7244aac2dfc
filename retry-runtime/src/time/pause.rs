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
    clock::{Clock, SleeperSource},
    default_timer,
    sleeper::Sleep,
    stop::StopSignal,
    yielding,
};
use crate::platform;

/// A wait in progress. It is boxed, so that the future of a call that never waits has no room for a timer.
#[must_use]
pub struct Pause<'a>(Option<Pin<Box<dyn Future<Output = ()> + Send + 'a>>>);

impl<'a> Pause<'a> {
    /// A pause with nothing left to wait for.
    pub(crate) const OVER: Self = Self(None);

    /// Waits for `duration` or until `stop`. With a blocking clock, the wait is over when this returns.
    #[cold]
    pub(crate) fn new(clock: &Clock, duration: Duration, stop: Option<&StopSignal>) -> Self {
        if clock.is_blocking() {
            block_thread(clock, duration, stop);
            return Self::OVER;
        }
        Self(Some(stoppable_timer(clock, duration, stop)))
    }

    /// Starts an async wait. Making the clock here, and not in the caller, saves a first success 4 instructions.
    #[cold]
    pub(crate) fn start(sleeper: Option<&dyn SleeperSource>, duration: Duration, stop: Option<&StopSignal>) -> Self {
        Self::new(&Clock::new(sleeper, false), duration, stop)
    }

    /// Makes a sync call's wait, which is over when this returns.
    #[inline]
    pub(crate) fn block<const BLOCKING: bool>(
        sleeper: Option<&dyn SleeperSource>,
        duration: Duration,
        stop: Option<&StopSignal>,
    ) -> Self {
        block::<BLOCKING>(sleeper, duration, stop);
        Self::OVER
    }

    /// Waits for `work` to end.
    pub(crate) fn until(work: impl Future<Output = ()> + Send + 'a) -> Self {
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

impl Future for Pause<'_> {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.0.as_mut().map_or(Poll::Ready(()), |timer| timer.as_mut().poll(cx))
    }
}

/// Freeing the timer out of line saves a first success up to 10 instructions.
impl Drop for Pause<'_> {
    #[inline]
    fn drop(&mut self) {
        #[inline(never)]
        fn free<T>(_: T) {}

        if let Some(timer) = self.0.take() {
            free(timer);
        }
    }
}

/// Blocks the thread for a wait.
///
/// The unused parameter has this compiled in the user's crate, where the arguments that are always `None` fold away.
/// That saves a first success 4 instructions.
#[cold]
fn block<const BLOCKING: bool>(sleeper: Option<&dyn SleeperSource>, duration: Duration, stop: Option<&StopSignal>) {
    drop(Pause::new(&Clock::new(sleeper, true), duration, stop));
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

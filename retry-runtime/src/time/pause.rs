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
    blocking::{block_on, block_on_within, poll_once},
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
            block_thread(clock, duration, stop.map(StopSignal::stopped));
            return Self::OVER;
        }
        Self(Some(stoppable_timer(clock, duration, stop)))
    }

    /// Runs `work`, whose waits are those of `clock`. With a blocking one, it is over when this returns.
    pub(crate) fn running(clock: &Clock, work: impl Future<Output = ()> + Send + 'static) -> Self {
        if clock.is_blocking() {
            poll_once(work);
            return Self::OVER;
        }
        Self::until(work)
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

/// Waits for `duration`, or until `event`. With a blocking clock it never suspends.
pub(crate) async fn sleep_unless(clock: &Clock, duration: Duration, event: impl Future<Output = ()>) {
    if clock.is_blocking() {
        block_thread(clock, duration, Some(event));
    } else {
        first_of(event, clock.timer(duration)).await;
    }
}

fn block_thread(clock: &Clock, duration: Duration, event: Option<impl Future<Output = ()>>) {
    // A virtual timer would queue behind those of the tasks that this thread holds up.
    #[cfg(feature = "test-util")]
    if let Some(clock) = VirtualClock::current() {
        if event.is_none_or(|event| pin!(event).poll(&mut Context::from_waker(std::task::Waker::noop())).is_pending()) {
            clock.advance(duration);
        }
        return;
    }
    match (event, clock.has_sleeper()) {
        (Some(event), true) => block_on(first_of(event, clock.timer(duration))),
        (Some(event), false) => block_on_within(event, duration),
        (None, true) => block_on(clock.timer(duration)),
        (None, false) => thread::sleep(duration),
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

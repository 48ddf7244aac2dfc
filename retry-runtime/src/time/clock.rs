//! The clock and timer that one call uses.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::{Arc, LazyLock},
    task::{Context, Poll},
    thread,
    time::{Duration, Instant},
};

use super::{Sleep, Sleeper, StopSignal, blocking::block_on};

/// In order of precedence: a virtual clock, the user's sleeper, then the thread's or tokio's timer.
#[derive(Clone, Debug)]
pub struct Clock {
    sleeper: Option<Arc<dyn Sleeper>>,
    #[cfg_attr(not(any(feature = "tokio", feature = "idempotency")), allow(dead_code))]
    blocking: bool,
}

impl Clock {
    pub(crate) fn new(sleeper: Option<Arc<dyn Sleeper>>, blocking: bool) -> Self {
        #[cfg(feature = "test-util")]
        let sleeper = super::virtual_clock::VirtualClock::current().map(|clock| Arc::new(clock) as _).or(sleeper);
        Self { sleeper, blocking }
    }

    #[cfg(feature = "idempotency")]
    pub(crate) fn is_blocking(&self) -> bool {
        self.blocking
    }

    /// The clock for records that all callers share. A sleeper's own time may count from anywhere.
    #[cfg(feature = "idempotency")]
    pub(crate) fn without_sleeper(&self) -> Self {
        Self::new(None, self.blocking)
    }

    pub(crate) fn now(&self) -> Duration {
        match &self.sleeper {
            Some(sleeper) => sleeper.now(),
            // A sleeping thread does not move a paused tokio clock, so sync code must not read it.
            #[cfg(feature = "tokio")]
            None if !self.blocking => since_origin(tokio::time::Instant::now().into_std()),
            None => system_now(),
        }
    }

    pub(crate) fn timer(&self, duration: Duration) -> Sleep {
        match &self.sleeper {
            Some(sleeper) => sleeper.sleep(duration),
            #[cfg(feature = "tokio")]
            None if tokio::runtime::Handle::try_current().is_ok() => Box::pin(tokio::time::sleep(duration)),
            None => super::thread_timer::sleep(duration),
        }
    }

    /// Waits for `duration` or until `stop`. A blocking clock has waited by the time this returns.
    #[cfg(feature = "idempotency")]
    pub(crate) fn pause(&self, duration: Duration, stop: Option<&StopSignal>) -> Pause {
        if !self.blocking {
            return Pause::start(self.sleeper.clone(), duration, stop);
        }
        block(self.sleeper.clone(), duration, stop);
        Pause::OVER
    }

    fn stoppable_timer(&self, duration: Duration, stop: Option<&StopSignal>) -> Sleep {
        let timer = self.timer(duration);
        match stop {
            Some(stop) => Box::pin(first_of(stop.stopped(), timer)),
            None => timer,
        }
    }
}

/// Blocks the thread for `duration` or until `stop`.
///
/// It is generic so that the caller's crate has a copy to call directly: the address of one in another
/// crate would take a register from the first attempt.
#[cold]
pub(crate) fn block(sleeper: Option<Arc<dyn Sleeper>>, duration: impl Into<Duration>, stop: Option<&StopSignal>) {
    let (clock, duration) = (Clock::new(sleeper, true), duration.into());
    // A virtual timer would queue behind those of the tasks that this thread holds up.
    #[cfg(feature = "test-util")]
    if let Some(clock) = super::virtual_clock::VirtualClock::current() {
        if !stop.is_some_and(StopSignal::is_stopped) {
            clock.advance(duration);
        }
        return;
    }
    match (&clock.sleeper, stop) {
        (None, None) => thread::sleep(duration),
        (None, Some(stop)) => block_on(stop.stopped(), duration),
        (Some(_), _) => block_on(clock.stoppable_timer(duration, stop), Duration::MAX),
    }
}

async fn first_of(stopped: impl Future<Output = ()>, mut timer: Sleep) {
    let mut stopped = pin!(stopped);
    poll_fn(|cx| if stopped.as_mut().poll(cx).is_ready() { Poll::Ready(()) } else { timer.as_mut().poll(cx) }).await;
}

/// A wait in progress. The timer is boxed, so a call that never waits does not carry it.
#[must_use]
pub struct Pause(Option<Sleep>);

impl Pause {
    pub(crate) const OVER: Self = Self(None);

    /// A wait for `duration` or until `stop`.
    #[cold]
    #[inline(never)]
    pub(crate) fn start(sleeper: Option<Arc<dyn Sleeper>>, duration: Duration, stop: Option<&StopSignal>) -> Self {
        Self(Some(Clock::new(sleeper, false).stoppable_timer(duration, stop)))
    }

    /// No wait, but other tasks and timers get a turn.
    pub(crate) fn yielding() -> Self {
        // Only tokio's own yield lets its timers run before the task is polled again.
        #[cfg(feature = "tokio")]
        use tokio::task::yield_now;
        Self(Some(Box::pin(yield_now())))
    }
}

impl Future for Pause {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.0.as_mut().map_or(Poll::Ready(()), |timer| timer.as_mut().poll(cx))
    }
}

/// Unlike tokio's, this needs no help from a scheduler, so sync code can block on it.
#[cfg(any(feature = "test-util", not(feature = "tokio")))]
pub(super) fn yield_now() -> impl Future<Output = ()> {
    let mut yielded = false;
    poll_fn(move |cx| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

pub(super) fn system_now() -> Duration {
    since_origin(Instant::now())
}

fn since_origin(instant: Instant) -> Duration {
    // A paused tokio clock can stand before the first reading, so the origin lies well before it.
    const HEAD_START: Duration = Duration::from_hours(24 * 365);
    static FIRST_READING: LazyLock<Instant> = LazyLock::new(Instant::now);
    HEAD_START
        .saturating_add(instant.saturating_duration_since(*FIRST_READING))
        .saturating_sub(FIRST_READING.saturating_duration_since(instant))
}

//! The times of one round: when its next hedge is due, and how long its first attempt takes.

use std::{
    task::{Context, Poll},
    time::Duration,
};

use super::hedger::Hedger;
use crate::{
    platform,
    time::{Clock, Sleep},
};

/// Only a round's first attempt is timed. A hedge that ends has usually been the faster of two, and would pull the
/// delay down.
pub(crate) struct Timing<'a> {
    hedger: &'a Hedger,
    clock: Clock,
    delay: Option<Duration>,
    /// It is `None` once that attempt has been timed, or if the delay is not learned.
    first_began: Option<Duration>,
    hedges_left: u32,
    next_hedge: Option<Alarm>,
}

struct Alarm {
    due: Duration,
    /// The timer is only made once the attempts have had to wait.
    timer: Option<Sleep>,
}

impl<'a> Timing<'a> {
    /// Starts the times of a round whose first attempt begins `now`.
    #[inline]
    pub(crate) fn start(hedger: &'a Hedger, clock: Clock, now: Duration, delay: Option<Duration>) -> Self {
        let hedges_left = hedger.settings().most_at_once() - 1;
        let first_began = hedger.learns().then_some(now);
        let mut timing = Self { hedger, clock, delay, first_began, hedges_left, next_hedge: None };
        timing.set_alarm(now);
        timing
    }

    /// Ready when a hedge is due. No other follows unless [`Self::hedge_began`] is called.
    pub(crate) fn poll_due(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(Alarm { due, timer }) = &mut self.next_hedge else { return Poll::Pending };
        // A body that keeps using up tokio's cooperative budget starves the timer, so later polls read the clock too.
        let is_due = if timer.is_some() { self.clock.now() >= *due } else { self.delay == Some(Duration::ZERO) };
        if !is_due && timer.get_or_insert_with(|| self.clock.timer_until(*due)).as_mut().poll(cx).is_pending() {
            return Poll::Pending;
        }
        self.next_hedge = None;
        Poll::Ready(())
    }

    pub(crate) fn hedge_began(&mut self) {
        self.hedges_left -= 1;
        self.set_alarm(self.clock.now());
    }

    /// Notes that an attempt has ended, after which the round starts no more.
    pub(crate) fn attempt_ended(&mut self, is_hedge: bool) {
        self.next_hedge = None;
        if let Some(began) = self.first_began.take_if(|_| !is_hedge) {
            self.hedger.record(self.clock.now().saturating_sub(began));
        }
    }

    #[inline]
    fn set_alarm(&mut self, now: Duration) {
        let delay = self.delay.filter(|_| self.hedges_left > 0);
        self.next_hedge = delay.map(|delay| Alarm { due: now.saturating_add(delay), timer: None });
    }
}

/// A first attempt that is dropped was at least as slow as it had been. Short of the delay, that says nothing.
impl Drop for Timing<'_> {
    fn drop(&mut self) {
        let Some(began) = self.first_began.filter(|_| !platform::is_panicking()) else { return };
        let latency = self.clock.now().saturating_sub(began);
        if self.delay.is_none_or(|delay| latency >= delay) {
            self.hedger.record(latency);
        }
    }
}

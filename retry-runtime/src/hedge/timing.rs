//! The times of one round: when its next hedge is due, and how long its first attempt takes.

use std::{
    task::{Context, Poll, ready},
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
    first_began: Duration,
    /// It is false once that attempt has been timed, or if the delay is not learned.
    times_first: bool,
    latest_began: Duration,
    attempts: u32,
    next_hedge: NextHedge,
    /// It is only made once the attempts have had to wait.
    timer: Option<Sleep>,
}

#[derive(Clone, Copy)]
enum NextHedge {
    AfterDelay,
    Due,
    Never,
}

impl<'a> Timing<'a> {
    /// Starts the times of a round whose first attempt begins `now`.
    pub(crate) fn start(hedger: &'a Hedger, clock: Clock, now: Duration, delay: Option<Duration>) -> Self {
        let times_first = hedger.learns();
        Self {
            hedger,
            clock,
            delay,
            first_began: now,
            times_first,
            latest_began: now,
            attempts: 1,
            next_hedge: NextHedge::AfterDelay,
            timer: None,
        }
    }

    /// Ready while a hedge is due, which is until it has begun or been refused.
    pub(crate) fn poll_due(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let delay = match (self.next_hedge, self.delay) {
            (NextHedge::AfterDelay, Some(delay)) => delay,
            (NextHedge::Due, _) => return Poll::Ready(()),
            _ => return Poll::Pending,
        };
        // A body that keeps using up tokio's cooperative budget starves the timer, so the clock is read too.
        let left = self.latest_began.saturating_add(delay).saturating_sub(self.clock.now());
        if !left.is_zero() {
            ready!(self.timer.get_or_insert_with(|| self.clock.timer(left)).as_mut().poll(cx));
        }
        self.timer = None;
        self.next_hedge = NextHedge::Due;
        Poll::Ready(())
    }

    pub(crate) fn hedge_began(&mut self) {
        self.attempts += 1;
        let has_room = self.attempts < self.hedger.settings().most_at_once();
        self.next_hedge = if has_room { NextHedge::AfterDelay } else { NextHedge::Never };
        self.latest_began = self.clock.now();
    }

    /// After a refusal, the round starts no more hedges.
    pub(crate) fn hedge_refused(&mut self) {
        self.next_hedge = NextHedge::Never;
    }

    /// Notes that an attempt has ended, after which the round starts no more.
    pub(crate) fn attempt_ended(&mut self, is_hedge: bool) {
        (self.next_hedge, self.timer) = (NextHedge::Never, None);
        if self.times_first && !is_hedge {
            self.times_first = false;
            self.hedger.record(self.age_of_first());
        }
    }

    fn age_of_first(&self) -> Duration {
        self.clock.now().saturating_sub(self.first_began)
    }
}

/// A first attempt that is dropped was at least as slow as it had been. Short of the delay, that says nothing.
impl Drop for Timing<'_> {
    fn drop(&mut self) {
        if self.times_first && !platform::is_panicking() {
            let latency = self.age_of_first();
            if self.delay.is_none_or(|delay| latency >= delay) {
                self.hedger.record(latency);
            }
        }
    }
}

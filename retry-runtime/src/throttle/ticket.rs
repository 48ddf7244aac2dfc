//! One call's waits at a throttle.

use std::{
    future::poll_fn,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{
    handle::Throttle,
    line::{Line, NotYet, Place},
};
use crate::{
    sync::lock,
    time::{Clock, Pause, StopSignal, first_of, sleep_unless},
};

/// A call that is not first in line still looks at it now and then, in case nobody polls the one that is.
const SHORTEST_NAP: Duration = Duration::from_secs(1);

/// A call's number in the line, and the place that its latest wait has ended in.
pub(crate) struct Ticket {
    line: Line,
    number: u64,
    max_concurrent: u32,
    place: Mutex<Option<Place>>,
}

impl Ticket {
    /// The call shares it with its waits.
    pub(crate) fn new(throttle: &Throttle) -> Arc<Self> {
        Self::numbered_from(0, throttle)
    }

    /// A ticket whose turn comes only when no call with a plain one is waiting.
    pub(crate) fn behind_others(throttle: &Throttle) -> Arc<Self> {
        Self::numbered_from(u64::MAX / 2, throttle)
    }

    fn numbered_from(first: u64, throttle: &Throttle) -> Arc<Self> {
        let line = throttle.line();
        Arc::new(Self {
            number: first + line.next_number(),
            line,
            max_concurrent: throttle.max_concurrent,
            place: Mutex::default(),
        })
    }

    /// Waits in line once `before` is over, until the time `ends` at the latest.
    pub(crate) fn wait_after(
        self: &Arc<Self>,
        before: Pause,
        clock: &Clock,
        ends: Duration,
        stop: Option<&StopSignal>,
    ) -> Pause {
        let (ticket, own_clock, stop) = (Arc::clone(self), clock.clone(), stop.cloned());
        Pause::running(clock, async move {
            before.await;
            let place = ticket.wait(&own_clock, ends, stop.as_ref()).await;
            *lock(&ticket.place) = place;
        })
    }

    /// Passes on the `hint` of an attempt that has left its place, as an open stream has.
    pub(crate) fn pause(&self, now: Duration, hint: Duration) {
        self.line.pause(now, hint);
    }

    pub(crate) fn has_place(&self) -> bool {
        lock(&self.place).is_some()
    }

    pub(crate) fn take_place(&self) -> Option<Place> {
        lock(&self.place).take()
    }

    /// A place that needs no wait.
    pub(crate) fn try_place(&self, now: Duration) -> Option<Place> {
        self.line.join(self.number, self.max_concurrent).take_place(now).ok()
    }

    /// How long it is at the least until the line lets another call in.
    pub(crate) fn time_until_next_start(&self, now: Duration) -> Duration {
        let not_yet = self.line.join(self.number, self.max_concurrent).take_place(now).err();
        not_yet.map_or(Duration::ZERO, |not_yet| not_yet.next_start.saturating_sub(now))
    }

    async fn wait(&self, clock: &Clock, ends: Duration, stop: Option<&StopSignal>) -> Option<Place> {
        let (in_line, began) = (self.line.join(self.number, self.max_concurrent), clock.now());
        let mut now = began;
        loop {
            let NotYet { next_start, is_first } = match in_line.take_place(now) {
                Ok(place) => return Some(place),
                Err(not_yet) => not_yet,
            };
            if next_start.max(now) >= ends || stop.is_some_and(StopSignal::is_stopped) {
                return None;
            }
            let nap = match next_start.checked_sub(now).filter(|nap| is_first && !nap.is_zero()) {
                Some(nap) => nap,
                None => now.saturating_sub(began).max(SHORTEST_NAP).min(ends.saturating_sub(now)),
            };
            let woken = poll_fn(|cx| in_line.poll_woken(cx));
            match stop {
                Some(stop) => sleep_unless(clock, nap, first_of(stop.stopped(), woken)).await,
                None => sleep_unless(clock, nap, woken).await,
            }
            now = clock.now();
            if now >= ends {
                return None;
            }
        }
    }
}

//! A retry's wait for an empty budget, which ends sooner if other calls earn retries meanwhile.

use std::time::Duration;

use super::{floor::Booking, handle::RetryBudget};
use crate::time::{Clock, Pause, StopSignal};

/// A call looks at the line again after this share of its wait, so that a long wait takes few looks.
const LOOKS_PER_WAIT: u32 = 8;
const SHORTEST_NAP: Duration = Duration::from_millis(100);

pub(crate) struct Turn {
    booking: Booking,
    /// The call's own delay, which no turn shortens.
    delay: Duration,
}

impl Turn {
    /// It is `None` unless the turn comes later than `delay` ends.
    pub(crate) fn after(delay: Duration, booking: Booking) -> Option<Box<Self>> {
        (booking.wait > delay).then(|| Box::new(Self { booking, delay }))
    }

    pub(crate) fn wait(&self, budget: &RetryBudget, clock: &Clock, stop: Option<&StopSignal>) -> Pause {
        let (budget, own_clock, stop) = (budget.clone(), clock.clone(), stop.cloned());
        let (booking, delay) = (self.booking, self.delay);
        Pause::running(clock, async move {
            // The naps are added up, since a sleeper of the user's may have no clock that moves.
            let mut waited = Duration::ZERO;
            while !stop.as_ref().is_some_and(StopSignal::is_stopped) {
                let left = budget.time_until(booking, own_clock.now()).min(booking.wait.saturating_sub(waited));
                let until_next_look = (left / LOOKS_PER_WAIT).max(SHORTEST_NAP).min(left);
                let nap = until_next_look.max(delay.saturating_sub(waited));
                if nap.is_zero() {
                    break;
                }
                Pause::new(&own_clock, nap, stop.as_ref()).await;
                waited = waited.saturating_add(nap);
            }
        })
    }
}

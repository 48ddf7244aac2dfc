//! The clock and timer of async code that has no sleeper, in a browser or in node.

use std::time::Duration;

use futures_timer::Delay;

use super::sleeper::Sleep;
pub(super) use crate::platform::now;

/// `setTimeout` fires at once if it is given more than 24 days.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

pub(super) fn sleep(duration: Duration) -> Sleep {
    let ends = now().saturating_add(duration);
    Box::pin(async move {
        while let Some(left) = ends.checked_sub(now()).filter(|left| !left.is_zero()) {
            // The timer counts whole milliseconds, and would round down.
            Delay::new(left.min(LONGEST_TIMEOUT) + Duration::from_micros(999)).await;
        }
    })
}

/// A task that only wakes itself would keep JavaScript's event loop from ever turning.
pub(super) fn yield_now() -> Delay {
    Delay::new(Duration::ZERO)
}

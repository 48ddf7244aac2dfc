//! The clock and timer of async code that has no sleeper: tokio's inside its runtime, and otherwise the system's.
//!
//! Any crate in a build can turn the `tokio` feature on, so that alone does not show where code runs.

use std::time::Duration;

/// Unlike ours, tokio's yield lets its timers run before the task does again.
#[cfg(feature = "tokio")]
pub(super) use tokio::task::yield_now;

#[cfg(not(feature = "tokio"))]
pub(super) use super::yielding::yield_now;
use super::{sleeper::Sleep, timer_thread};
use crate::platform;

pub(super) fn now() -> Duration {
    #[cfg(feature = "tokio")]
    return platform::since_origin(tokio::time::Instant::now().into_std());
    #[cfg(not(feature = "tokio"))]
    platform::now()
}

pub(super) fn sleep(duration: Duration) -> Sleep {
    #[cfg(feature = "tokio")]
    if let Some(timer) = tokios_timer(|| tokio::time::sleep(duration)) {
        return timer;
    }
    timer_thread::sleep(duration)
}

/// A timer that ends when [`now`] reaches `due`. tokio's needs no reading of the clock.
pub(super) fn sleep_until(due: Duration) -> Sleep {
    let left = || due.saturating_sub(now());
    #[cfg(feature = "tokio")]
    if let Some(instant) = platform::instant_at(due) {
        return tokios_timer(|| tokio::time::sleep_until(instant.into()))
            .unwrap_or_else(|| timer_thread::sleep(left()));
    }
    sleep(left())
}

#[cfg(feature = "tokio")]
fn tokios_timer(make: impl FnOnce() -> tokio::time::Sleep + std::panic::UnwindSafe) -> Option<Sleep> {
    tokio::runtime::Handle::try_current().ok()?;
    // A runtime that was built without timers says so only by panicking.
    std::panic::catch_unwind(|| Box::pin(make()) as Sleep).ok()
}

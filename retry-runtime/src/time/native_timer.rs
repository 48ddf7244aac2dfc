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
    if let Some(sleep) = with_tokios_timers(|| Box::pin(tokio::time::sleep(duration))) {
        return sleep;
    }
    timer_thread::sleep(duration)
}

/// Runs `make`, unless there is no tokio runtime with timers here.
#[cfg(feature = "tokio")]
fn with_tokios_timers<T>(make: impl FnOnce() -> T) -> Option<T> {
    tokio::runtime::Handle::try_current().ok()?;
    // A runtime that was built without timers says so only by panicking, before `make` has changed anything.
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(make)).ok()
}

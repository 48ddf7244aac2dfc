//! The system's monotonic clock, as a `Duration` since a fixed origin.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

pub(super) fn system_now() -> Duration {
    since_origin(Instant::now())
}

pub(super) fn since_origin(instant: Instant) -> Duration {
    // A paused tokio clock can stand before the first reading, so the origin lies well before it.
    const HEAD_START: Duration = Duration::from_hours(24 * 365);
    static FIRST_READING: LazyLock<Instant> = LazyLock::new(Instant::now);
    HEAD_START
        .saturating_add(instant.saturating_duration_since(*FIRST_READING))
        .saturating_sub(FIRST_READING.saturating_duration_since(instant))
}

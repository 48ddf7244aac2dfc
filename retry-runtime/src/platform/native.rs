//! A target with an operating system.

use std::{
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
    time::{Duration, Instant, SystemTime},
};

/// A paused tokio clock can stand before the first reading, so the origin lies well before it.
const HEAD_START: Duration = Duration::from_secs(365 * 24 * 3600);
static FIRST_READING: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The time since a fixed moment, by a clock that never goes back.
pub(crate) fn now() -> Duration {
    since_origin(Instant::now())
}

pub(crate) fn since_origin(instant: Instant) -> Duration {
    match instant.checked_duration_since(*FIRST_READING) {
        Some(since) => Duration::new(since.as_secs().saturating_add(HEAD_START.as_secs()), since.subsec_nanos()),
        None => HEAD_START.saturating_sub(FIRST_READING.duration_since(instant)),
    }
}

pub(crate) fn since_unix_epoch() -> Duration {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

/// Each `RandomState` has keys of its own from the system. The process id keeps forks apart.
pub(crate) fn entropy() -> u64 {
    RandomState::new().hash_one(fork_id())
}

/// A number above 0 that changes in the child of a fork. Some targets without `fork` have no process ids either.
pub(crate) fn fork_id() -> u32 {
    if cfg!(unix) { std::process::id() } else { 1 }
}

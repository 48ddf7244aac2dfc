//! WebAssembly in a browser or in node, where the clock and the entropy are JavaScript's.

use std::{sync::LazyLock, time::Duration};

use web_time::{Instant, SystemTime};

/// The time since a fixed moment, by a clock that never goes back.
pub(crate) fn now() -> Duration {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed()
}

pub(crate) fn since_unix_epoch() -> Duration {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

pub(crate) fn entropy() -> u64 {
    js_sys::Math::random().to_bits()
}

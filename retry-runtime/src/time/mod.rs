//! Reading the time, waiting, and ending a wait early.

mod sleeper;
pub use self::sleeper::{LocalSleep, LocalSleeper, Sleep, Sleeper};

#[cfg(not(feature = "std"))]
mod without_std;
#[cfg(not(feature = "std"))]
pub(crate) use self::without_std::{Clock, Pause, SleeperSource, StopSignal, block_on};

#[cfg(feature = "std")]
mod blocking;
#[cfg(all(feature = "wasm", target_family = "wasm", target_os = "unknown"))]
mod browser_timer;
#[cfg(feature = "std")]
mod clock;
#[cfg(feature = "std")]
mod isolated;
#[cfg(feature = "std")]
mod local;
#[cfg(all(feature = "std", not(all(feature = "wasm", target_family = "wasm", target_os = "unknown"))))]
mod native_timer;
#[cfg(feature = "std")]
mod pause;
#[cfg(feature = "std")]
mod retry_after;
#[cfg(feature = "std")]
mod stop;
#[cfg(all(feature = "std", not(all(feature = "wasm", target_family = "wasm", target_os = "unknown"))))]
mod timer_thread;
#[cfg(feature = "test-util")]
mod virtual_clock;
#[cfg(feature = "test-util")]
mod virtual_timer;
#[cfg(feature = "std")]
mod yielding;

#[cfg(feature = "idempotency")]
pub(crate) use self::blocking::{block_on, block_on_within};
#[cfg(all(feature = "wasm", target_family = "wasm", target_os = "unknown"))]
use self::browser_timer as default_timer;
#[cfg(all(feature = "std", not(all(feature = "wasm", target_family = "wasm", target_os = "unknown"))))]
use self::native_timer as default_timer;
#[cfg(feature = "test-util")]
pub use self::virtual_clock::VirtualClock;
#[cfg(feature = "std")]
pub use self::{
    blocking::poll_once, clock::SleeperSource, isolated::PerFunction, pause::Pause, retry_after::parse_retry_after,
    stop::StopSignal,
};
#[cfg(feature = "std")]
pub(crate) use self::{
    clock::{Clock, Moment, SharedSleeper},
    isolated::Isolated,
    local::{SleeperStays, TimersStay},
    pause::{first_of, sleep_unless},
};

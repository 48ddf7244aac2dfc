//! Reading the time, waiting, and ending a wait early.

mod blocking;
mod clock;
mod isolated;
mod pause;
mod retry_after;
mod sleeper;
mod stop;
mod system;
mod thread_timer;
#[cfg(feature = "test-util")]
mod virtual_clock;
#[cfg(feature = "test-util")]
mod virtual_timer;
mod yielding;

#[cfg(feature = "test-util")]
pub use self::virtual_clock::VirtualClock;
#[cfg(feature = "idempotency")]
pub(crate) use self::{blocking::block_on, pause::first_of};
pub use self::{
    blocking::poll_once,
    isolated::PerFunction,
    pause::Pause,
    retry_after::parse_retry_after,
    sleeper::{Sleep, Sleeper, SleeperSource},
    stop::StopSignal,
};
pub(crate) use self::{clock::Clock, isolated::Isolated, sleeper::SharedSleeper};

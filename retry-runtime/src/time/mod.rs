//! Reading the time, waiting, and ending a wait early.

mod blocking;
mod clock;
mod retry_after;
mod sleeper;
mod stop;
mod thread_timer;
#[cfg(feature = "test-util")]
pub(crate) mod virtual_clock;
#[cfg(feature = "test-util")]
mod virtual_timer;

pub use blocking::finish_now;
pub(crate) use clock::block;
pub use clock::{Clock, Pause};
pub use retry_after::parse_retry_after;
pub use sleeper::{Sleep, Sleeper};
pub use stop::StopSignal;

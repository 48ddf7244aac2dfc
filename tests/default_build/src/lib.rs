//! retry-runtime as most users get it, with a stand-in for the one thing that the tests cannot do without.
//!
//! The real `VirtualClock` is the `test-util` feature, which changes how the library reads the time and waits. This
//! one leaves the library alone, and replaces the operating system's clock beneath it. It needs Linux.

mod system_clock;
mod virtual_clock;

pub use default_runtime::*;

pub mod test_util {
    pub use crate::virtual_clock::VirtualClock;
}

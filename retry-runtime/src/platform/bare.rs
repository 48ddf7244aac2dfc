//! A target without `std`, which has no clock.

use core::time::Duration;

pub(crate) fn now() -> Duration {
    Duration::ZERO
}

pub(crate) fn is_panicking() -> bool {
    false
}

pub(crate) use libm::pow as power;

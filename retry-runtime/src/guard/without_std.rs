//! Stand-ins for a target without thread-locals, where no call can be a guard.

use core::time::Duration;

use crate::{observe::Label, time::Clock};

pub struct Frame;

impl Frame {
    pub(crate) fn for_attempt(_: Option<(&Clock, Duration)>) -> Self {
        Self
    }

    pub(crate) fn enter<R>(&mut self, body: impl FnOnce() -> R) -> R {
        body()
    }

    pub(crate) fn given_up(&self) -> Option<Label> {
        None
    }

    pub(crate) fn has_doubt(&self) -> bool {
        false
    }
}

pub(crate) fn time_left() -> Option<Duration> {
    None
}

#[allow(clippy::unnecessary_wraps, reason = "it stands in for one that can refuse")]
pub(crate) fn if_it_fits(wait: Duration) -> Option<Duration> {
    Some(wait)
}

pub(crate) fn report_give_up(_: Label) {}

pub(crate) fn report_doubt() {}

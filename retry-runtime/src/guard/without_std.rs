//! Stand-ins for a target without thread-locals, where no call can be a guard.

use core::time::Duration;

use crate::{observe::Label, time::Clock};

pub(crate) struct Guard;

impl Guard {
    pub(crate) fn new(_: &Clock, _: Option<Duration>) -> Self {
        Self
    }

    pub(crate) fn current() -> Self {
        Self
    }

    pub(crate) fn limiting_waits(self, _: &Clock, _: Duration) -> Self {
        self
    }

    pub(crate) fn swap_with_current(&mut self) {}

    pub(crate) fn given_up(&self) -> Option<Label> {
        None
    }
}

pub(crate) fn time_left() -> Option<Duration> {
    None
}

pub(crate) fn time_to_wait() -> Option<Duration> {
    None
}

pub(crate) fn report_give_up(_: &Label) {}

//! Stand-ins for a target without thread-locals, where no call can be a guard.

use core::time::Duration;

use crate::{observe::Label, time::Clock};

pub struct Frame;

pub struct GuardDeadline;

impl GuardDeadline {
    pub(crate) fn at(_: Clock, _: Duration) -> Self {
        Self
    }

    pub(crate) fn enter(&mut self) -> impl Sized {}
}

impl Frame {
    pub(crate) fn for_attempt() -> Self {
        Self
    }

    pub(crate) fn enter(&mut self) -> impl Sized {}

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

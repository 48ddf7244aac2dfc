//! Telling a call that was dropped from one that ended.

use super::{label::Label, metrics, telemetry};
use crate::platform;

const IS_REPORTED: bool = cfg!(feature = "tracing") || metrics::ENABLED;

/// Whether dropping a call now would cancel it. It has no size unless a feature reports cancellations.
#[derive(Clone, Copy)]
pub(crate) struct Progress {
    is_under_way: [bool; IS_REPORTED as usize],
}

impl Progress {
    pub(crate) const UNDER_WAY: Self = Self { is_under_way: [true; IS_REPORTED as usize] };
    pub(crate) const ENDED: Self = Self { is_under_way: [false; IS_REPORTED as usize] };

    /// Reports a cancellation, if that is why the call is being dropped.
    #[inline]
    pub(crate) fn on_drop(self, label: impl Fn() -> Label) {
        if self.is_under_way.first() == Some(&true) && !platform::is_panicking() {
            telemetry::cancelled(label);
        }
    }
}

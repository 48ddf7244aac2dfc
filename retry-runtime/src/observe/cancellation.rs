//! Telling a call that was dropped from one that ended.

use core::mem;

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

/// Reports a cancellation when it is dropped, for an attempt that runs before its call has been made.
pub(crate) struct CancelGuard<L: Fn() -> Label + Copy> {
    #[allow(dead_code, reason = "only some features read it")]
    label: [L; IS_REPORTED as usize],
}

impl<L: Fn() -> Label + Copy> CancelGuard<L> {
    #[inline]
    pub(crate) fn new(label: L) -> Self {
        Self { label: [label; IS_REPORTED as usize] }
    }

    #[inline]
    #[allow(clippy::forget_non_drop, reason = "only some features give it a `drop`")]
    pub(crate) fn disarm(self) {
        mem::forget(self);
    }
}

/// Even an empty `drop` would give the future a flag to keep, at 5 instructions.
#[cfg(any(feature = "tracing", feature = "metrics-024", feature = "metrics-025"))]
impl<L: Fn() -> Label + Copy> Drop for CancelGuard<L> {
    #[inline]
    fn drop(&mut self) {
        if let Some(label) = self.label.first() {
            Progress::UNDER_WAY.on_drop(label);
        }
    }
}

//! What passes between a `guard_nested` call and the calls inside it: its deadline goes down, and their give-ups come up.

#[cfg(feature = "std")]
mod deadline;
#[cfg(feature = "std")]
mod frame;
#[cfg(feature = "std")]
mod retry_scope;
#[cfg(not(feature = "std"))]
mod without_std;

use core::time::Duration;

#[cfg(feature = "std")]
pub use self::retry_scope::RetryScope;
#[cfg(not(feature = "std"))]
pub(crate) use self::without_std::{Guard, report_give_up, time_left, time_to_wait};
#[cfg(feature = "std")]
pub(crate) use self::{
    deadline::{time_left, time_to_wait},
    frame::{Guard, report_give_up},
};

/// The shorter of two limits, of which `None` is none.
#[inline]
pub(crate) fn earlier(one: Option<Duration>, other: Option<Duration>) -> Option<Duration> {
    match (one, other) {
        (Some(one), Some(other)) => Some(one.min(other)),
        _ => one.or(other),
    }
}

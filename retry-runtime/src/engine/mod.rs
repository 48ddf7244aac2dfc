//! The one engine behind the attribute and the template, sync and async.
//!
//! A [`Plan`](plan::Plan) holds the options, [`decision`] answers "wait or stop", and a
//! [`Call`](call::Call) carries one call's state from attempt to attempt. A driver is the loop
//! around them: the attribute expands to one, and the template has its own.

pub(crate) mod call;
mod cutoff;
mod decision;
pub(crate) mod failure;
mod gates;
#[cfg(feature = "idempotency")]
mod idempotent;
pub(crate) mod memory;
pub(crate) mod plan;
mod probing;
mod stateful;
pub(crate) mod values;

pub(crate) use memory::Waits;

/// The `max_attempts` that never runs out.
pub const UNLIMITED: u32 = u32::MAX;

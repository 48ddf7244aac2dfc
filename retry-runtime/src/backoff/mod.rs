//! How long to wait before the next attempt.

mod builtin;
mod delays;
mod history;
mod policy;
mod schedule;

pub(crate) use self::history::WaitHistory;
pub use self::{
    builtin::{Backoff, Growth, Jitter},
    delays::{DelayList, Delays},
    policy::{BackOffPolicy, BackOffStep},
};

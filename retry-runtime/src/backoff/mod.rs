//! How long to wait before the next attempt.

mod builtin;
mod history;
mod policy;
mod schedule;

pub(crate) use self::history::WaitHistory;
pub use self::{
    builtin::{Backoff, Jitter},
    policy::{BackOffPolicy, BackOffStep},
};

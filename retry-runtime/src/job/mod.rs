//! One run of a durable job, as the engine sees it. A run makes one attempt at most, and its queue does the waiting.

#![allow(missing_docs, clippy::must_use_candidate, reason = "reached only through `__private`")]
#![cfg_attr(not(feature = "idempotency"), allow(dead_code, reason = "no job can be made"))]

mod history;
#[cfg_attr(not(feature = "idempotency"), path = "without_idempotency.rs")]
mod run;

#[cfg(feature = "idempotency")]
pub use self::history::JobHistory;
pub use self::{
    history::{DEFAULT_ATTEMPT_TIMEOUT, JobStep, Postponement},
    run::JobRun,
};

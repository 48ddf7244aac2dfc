//! `#[retryable]` functions whose retries survive a restart, on SQLite or across machines on PostgreSQL.
//!
//! ```
//! use retry_durable::{Jobs, retryable, sqlx::SqlitePool};
//!
//! #[retryable(durable(name = "greet"), repeatable = true, backoff(delays = ["5s", "5m", "2h"]))]
//! async fn greet(name: String) -> std::io::Result<()> {
//!     println!("hello, {name}");
//!     Ok(())
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let jobs = Jobs::new(SqlitePool::connect("sqlite::memory:").await?);
//! jobs.migrate().await?;
//! jobs.enqueue(greet("Ann".to_owned())).await?;
//! // A service calls `.run(shutdown)`.
//! jobs.worker().add(greet_handler()).run_to_end().await?;
//! assert_eq!(jobs.counts().await?.done, 1);
//! # Ok(())
//! # }
//! ```
//!
//! [The guide](docs) says what is guaranteed. This crate exports all of [`retry_runtime`] too, and the `sqlx` that it takes a pool of.
//!
//! The features `sqlite` (the default) and `postgres` each add one database, and `metrics` turns those on. It runs on tokio, and turns on no TLS back end.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_docs)]

mod database;
mod error;
#[allow(missing_docs, clippy::missing_errors_doc, clippy::must_use_candidate, reason = "most of it is for expansions")]
mod handler;
mod id;
#[allow(
    missing_docs,
    clippy::must_use_candidate,
    clippy::return_self_not_must_use,
    reason = "most of it is for expansions"
)]
mod job;
mod jobs;
mod listing;
#[allow(
    missing_docs,
    clippy::missing_errors_doc,
    clippy::must_use_candidate,
    reason = "reached only through `__private`"
)]
mod run;
mod schedule;
mod schema;
mod spacing;
mod stored;
#[allow(missing_docs, clippy::missing_panics_doc, reason = "reached only through `__private`")]
mod transaction;
mod worker;

/// As [`retry_runtime::enable_retry`].
#[doc(inline)]
pub use retry_macros::enable_retry_through_durable as enable_retry;
/// As [`retry_runtime::matcher`].
#[doc(inline)]
pub use retry_macros::matcher_through_durable as matcher;
/// As [`retry_runtime::recover`].
#[doc(inline)]
pub use retry_macros::recover_through_durable as recover;
/// As [`retry_runtime::retryable`].
#[doc(inline)]
pub use retry_macros::retryable_through_durable as retryable;
/// As [`retry_runtime::retrying`].
#[doc(inline)]
pub use retry_macros::retrying_through_durable as retrying;
pub use retry_runtime::*;
pub use retry_sqlx::is_transient;
pub use sqlx;

pub use crate::{
    database::Database,
    error::JobError,
    handler::Handler,
    id::JobId,
    job::Job,
    jobs::Jobs,
    listing::{Counts, JobState, ListedJob},
    worker::Worker,
};

/// What the macros' output calls. None of it is covered by semver.
#[doc(hidden)]
pub mod __private {
    pub use std::sync::Arc;

    pub use retry_runtime::__private::*;

    pub use crate::{handler::handler, job::JobBuilder, run::Run};
}

// The guide's samples use other crates, so the workspace's tests run them.
#[cfg(all(doc, not(doctest)))]
#[doc = include_str!("../docs/jobs.md")]
pub mod docs {}

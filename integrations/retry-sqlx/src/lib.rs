//! An idempotency store in PostgreSQL or SQLite, for [`retry_runtime`].
//!
//! With `transaction = tx`, a key's record commits together with the body's writes, or neither does. So those writes
//! happen exactly once, whatever is killed when. Effects outside the database are not covered.
//!
//! ```
//! use retry_runtime::retryable;
//! use retry_sqlx::SqlStore;
//!
//! #[retryable(
//!     when = retry_sqlx::is_transient,
//!     idempotent(key = order, store = store, name = "payment", transaction = tx),
//! )]
//! async fn pay(store: &SqlStore<sqlx::Postgres>, order: i64) -> Result<String, Box<dyn std::error::Error + Send + Sync>> {
//!     sqlx::query("insert into ledger values ($1)").bind(order).execute(&mut *tx).await?;
//!     Ok(format!("receipt for {order}"))
//! }
//! ```
//!
//! [The guide](docs) says what is guaranteed. The rest of the manual, with a recipe for a payment endpoint, is in
//! `retry_runtime::docs`.
//!
//! The features `postgres` and `sqlite` each add one database. It runs on tokio, and turns on no TLS back end.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_docs)]
#![cfg_attr(not(any(feature = "postgres", feature = "sqlite")), allow(dead_code, unused_macros, unused_imports))]

mod background;
mod claim;
mod dialect;
mod errors;
mod holders;
mod lane;
#[cfg(feature = "postgres")]
mod postgres;
mod savepoint;
mod schema;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;
mod swap;
mod table;
mod transaction;

#[cfg(feature = "postgres")]
pub use crate::postgres::Isolation;
pub use crate::{
    dialect::Dialect,
    errors::{is_connection_lost, is_transient},
    store::SqlStore,
    transaction::SqlTransaction,
};

/// What retry-durable shares with this crate. It is outside semver.
#[doc(hidden)]
#[allow(missing_docs)]
pub mod __private {
    #[cfg(feature = "postgres")]
    pub use crate::postgres::RESTORE_BODY_SETTINGS;
    pub use crate::{
        dialect::{CommitGuard, Driver},
        savepoint::{BEFORE_BODY, has_ended_early, shows_early_end},
    };
}

// The guide's samples use other crates, so the workspace's tests run them.
#[cfg(all(doc, not(doctest)))]
#[doc = include_str!("../docs/sql.md")]
pub mod docs {}

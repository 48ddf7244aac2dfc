//! The store that users hold.

use std::{fmt, sync::Arc};

use sqlx::Pool;
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::{dialect::Dialect, holders::Holders};

/// Idempotency records in the table `retry_records`. Make one and clone it.
///
/// It is a store like the others, with leases, for the attribute, templates and `IdempotencyLayer`. With
/// `transaction = tx` it does more: the record commits together with the body's writes.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> sqlx::Result<()> {
/// let store = retry_sqlx::SqlStore::new(sqlx::SqlitePool::connect("sqlite::memory:").await?);
/// store.migrate().await?;
/// // Call this now and then, since nothing else deletes expired records.
/// assert_eq!(store.purge_expired().await?, 0);
/// # Ok(())
/// # }
/// ```
pub struct SqlStore<DB: Dialect> {
    pub(crate) pool: Pool<DB>,
    pub(crate) holders: Arc<Holders>,
    /// The statement that begins a transaction.
    pub(crate) begin: &'static str,
    writers: Arc<Mutex<()>>,
}

/// A turn to write to a database that has one writer at a time.
pub(crate) type Turn = Option<OwnedMutexGuard<()>>;

impl<DB: Dialect> SqlStore<DB> {
    /// The statements that make version 1 of the tables, for migrations of your own.
    pub const SCHEMA_V1: &'static str = DB::SQL.schema;

    /// A store on the connections of `pool`. Its tables must exist: see [`migrate`](Self::migrate).
    #[must_use]
    pub fn new(pool: Pool<DB>) -> Self {
        Self { pool, holders: Arc::default(), begin: DB::SQL.begin, writers: Arc::default() }
    }

    /// SQLite's own wait polls, is not fair, and keeps a connection. So this process's writers queue here first.
    pub(crate) async fn turn(&self) -> sqlx::Result<Turn> {
        if !DB::HAS_ONE_WRITER {
            return Ok(None);
        }
        self.within_pool_timeout(Arc::clone(&self.writers).lock_owned()).await.map(Some)
    }

    pub(crate) async fn within_pool_timeout<T>(&self, waiting: impl Future<Output = T>) -> sqlx::Result<T> {
        tokio::time::timeout(self.pool.options().get_acquire_timeout(), waiting)
            .await
            .or(Err(sqlx::Error::PoolTimedOut))
    }
}

impl<DB: Dialect> Clone for SqlStore<DB> {
    fn clone(&self) -> Self {
        let Self { pool, holders, begin, writers } = self;
        Self { pool: pool.clone(), holders: Arc::clone(holders), begin, writers: Arc::clone(writers) }
    }
}

impl<DB: Dialect> fmt::Debug for SqlStore<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlStore").field("database", &DB::NAME).finish_non_exhaustive()
    }
}

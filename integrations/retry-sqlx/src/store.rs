//! The store that users hold.

use std::{fmt, ops::Deref, sync::Arc};

use retry_runtime::{
    StoreError,
    idempotency::{AsyncIdempotencyStore, Page, Store, Swap, Swapped},
};
use sqlx::Pool;

use crate::{dialect::Dialect, holders::Holders, table::Table};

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
/// assert_eq!(store.purge_expired().await?, 0);
/// # Ok(())
/// # }
/// ```
pub struct SqlStore<DB: Dialect> {
    pub(crate) table: Table<DB>,
    pub(crate) holders: Arc<Holders>,
    /// The statement that begins a transaction.
    pub(crate) begin: &'static str,
    store: Store,
}

impl<DB: Dialect> SqlStore<DB> {
    /// The statements that make version 1 of the tables, for migrations of your own.
    pub const SCHEMA_V1: &'static str = DB::SQL.schema;

    /// A store on the connections of `pool`. Its tables must exist: see [`migrate`](Self::migrate).
    #[must_use]
    pub fn new(pool: Pool<DB>) -> Self {
        let table = Table::new(pool);
        Self { store: Store::from_async(table.clone()), table, holders: Arc::default(), begin: DB::SQL.begin }
    }
}

impl<DB: Dialect> Clone for SqlStore<DB> {
    fn clone(&self) -> Self {
        let Self { table, holders, begin, store } = self;
        Self { table: table.clone(), holders: Arc::clone(holders), begin, store: store.clone() }
    }
}

impl<DB: Dialect> Deref for SqlStore<DB> {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl<DB: Dialect> From<SqlStore<DB>> for Store {
    fn from(sql: SqlStore<DB>) -> Self {
        sql.store
    }
}

/// This is for a store of your own around it, and for `check_store_async`.
impl<DB: Dialect> AsyncIdempotencyStore for SqlStore<DB> {
    async fn swap_async(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        self.table.swap_async(swap).await
    }

    async fn scan_async(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        self.table.scan_async(prefix, cursor).await
    }
}

impl<DB: Dialect> fmt::Debug for SqlStore<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlStore").field("database", &DB::NAME).finish_non_exhaustive()
    }
}

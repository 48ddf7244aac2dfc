//! The table of records, with its compare-and-swap for calls without `transaction`, and its listing.

use std::{sync::Arc, time::Duration};

use retry_runtime::{
    StoreError,
    idempotency::{AsyncIdempotencyStore, Page, Swap, Swapped},
};
use sqlx::Pool;
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::{
    dialect::{
        Dialect,
        Value::{Bytes, Millis},
    },
    errors::{is_serialization_failure, store_error},
};

/// Expired rows count too, so that a page takes the same short time however many of those there are.
const ROWS_PER_PAGE: u16 = 1000;

pub(crate) struct Table<DB: Dialect> {
    pub(crate) pool: Pool<DB>,
    writers: Arc<Mutex<()>>,
}

/// A turn to write to a database that has one writer at a time.
pub(crate) type Turn = Option<OwnedMutexGuard<()>>;

impl<DB: Dialect> Table<DB> {
    pub(crate) fn new(pool: Pool<DB>) -> Self {
        Self { pool, writers: Arc::default() }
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

impl<DB: Dialect> Clone for Table<DB> {
    fn clone(&self) -> Self {
        Self { pool: self.pool.clone(), writers: Arc::clone(&self.writers) }
    }
}

impl<DB: Dialect> AsyncIdempotencyStore for Table<DB> {
    async fn swap_async(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        let _turn = self.turn().await.map_err(store_error)?;
        let mut connection = self.pool.acquire().await.map_err(store_error)?;
        // Each further round means that another swap of this key has been made, and the runtime limits the time.
        loop {
            match try_swap::<DB>(&mut connection, swap).await {
                Ok(Some(swapped)) => return Ok(swapped),
                Err(error) if !is_serialization_failure(&error) => return Err(store_error(error)),
                Ok(None) | Err(_) => {}
            }
        }
    }

    async fn scan_async(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        // No byte of UTF-8 is that high.
        let end = [prefix.as_bytes(), &[u8::MAX]].concat();
        let between = [cursor.unwrap_or(prefix).as_bytes(), &end];
        let record_bytes = Page::RECORD_BYTES.try_into().unwrap_or(i32::MAX);
        let mut connection = self.pool.acquire().await.map_err(store_error)?;
        let rows = DB::scan(&mut connection, between, record_bytes, ROWS_PER_PAGE.into()).await.map_err(store_error)?;
        let text = |key: &[u8]| String::from_utf8_lossy(key).into_owned();
        let next = rows.last().filter(|_| rows.len() == usize::from(ROWS_PER_PAGE)).map(|(key, ..)| text(key));
        let live =
            rows.into_iter().filter_map(|(key, record, is_live)| Some((text(&key), record.filter(|_| is_live)?)));
        Ok(Page::new(live.collect(), next))
    }
}

/// Gives `None` if the record has changed between the write and the read that explains its refusal.
async fn try_swap<DB: Dialect>(connection: &mut DB::Connection, swap: &Swap<'_>) -> sqlx::Result<Option<Swapped>> {
    let (key, expected) = (Bytes(swap.key().as_bytes()), Bytes(swap.expected()));
    let changed = if let Some(record) = swap.replacement() {
        let sql = if swap.accepts(None) { DB::SQL.write_if_absent_or_expected } else { DB::SQL.write_if_expected };
        DB::change(connection, sql, &[key, Bytes(record), Millis(millis(swap.ttl())), expected]).await?
    } else {
        DB::change(connection, DB::SQL.delete_if_expected, &[key, expected]).await?
    };
    if changed > 0 {
        return Ok(Some(Swapped::Done));
    }
    let current = DB::read(connection, swap.key()).await?;
    if !swap.accepts(current.as_deref()) {
        return Ok(Some(Swapped::Refused(current)));
    }
    let has_nothing_to_delete = current.is_none() && swap.replacement().is_none();
    Ok(has_nothing_to_delete.then_some(Swapped::Done))
}

/// It is rounded up, so that no record ends early.
pub(crate) fn millis(ttl: Duration) -> i64 {
    ttl.as_micros().div_ceil(1000).try_into().unwrap_or(i64::MAX)
}

//! `transaction = tx`: a transaction that writes an empty record under its key first, and the real one last.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    time::Duration,
};

use retry_runtime::idempotency::{Begun, CommitError, Store, TransactionalStore};
use tokio::task::JoinHandle;

use crate::{
    claim::Claim,
    dialect::Dialect,
    errors::{is_serialization_failure, with_advice},
    holders::Holder,
    savepoint::has_ended_early,
    store::SqlStore,
    swap::{leave_if_read_only, millis},
};

/// A claim lasts `ttl` plus `ttl / HEADROOM`. A transaction that ends within that extra time leaves the expiry as it is, and
/// PostgreSQL then writes the record with no new index entries.
const HEADROOM: i64 = 100;

/// An open transaction that holds a key. The body gets the connection that it dereferences to.
///
/// ```
/// use retry_runtime::{RetryTemplate, idempotency::Idempotency};
/// use retry_sqlx::SqlStore;
///
/// type Error = Box<dyn std::error::Error + Send + Sync>;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Error> {
/// let store = SqlStore::new(sqlx::SqlitePool::connect("sqlite::memory:").await?);
/// store.migrate().await?;
/// let (template, payments) = (RetryTemplate::default(), Idempotency::builder("payment").build()?);
///
/// let call = template.call().execute_in_transaction(&store, payments.request(7), Error::from, |mut tx, _| async move {
///     Ok(sqlx::query_scalar::<_, i64>("select 42").fetch_one(&mut *tx).await?)
/// });
/// assert_eq!(call.await?, 42);
/// # Ok(())
/// # }
/// ```
pub struct SqlTransaction<DB: Dialect>(
    /// It is `None` once it has been handed to the task that ends it.
    Option<Claim<DB>>,
);

impl<DB: Dialect> TransactionalStore for SqlStore<DB> {
    type Transaction = SqlTransaction<DB>;
    type Error = sqlx::Error;

    async fn begin_with_key(&self, key: &str, ttl: Duration) -> sqlx::Result<Begun<SqlTransaction<DB>>> {
        if self.is_held_here(key).await? {
            return Ok(Begun::HeldElsewhere);
        }
        let mut hold = None;
        if DB::HAS_ONE_WRITER {
            // Neither a replay nor a duplicate should queue behind the writers.
            if let Some(record) = self.table.read(key).await.map_err(with_advice)? {
                return Ok(Begun::Recorded(record));
            }
            let Some(first) = self.holders.hold(key) else { return self.found_under(key).await };
            hold = Some(first);
        }
        let lifetime = millis(ttl).saturating_add(millis(ttl) / HEADROOM);
        let (turn, mut stale_sessions) = (self.table.turn().await?, self.table.pool.size());
        loop {
            let mut transaction = self.table.pool.begin_with(self.begin).await?;
            let claimed = DB::claim(&mut transaction, key, lifetime).await;
            if let Ok(Some(session)) = claimed {
                self.table.count_new_key();
                let hold = hold.or_else(|| self.holders.hold(key));
                let claim =
                    Claim::new(transaction, session, self.table.clone(), hold, turn, self.flush_guard()).await?;
                return Ok(Begun::Holding(SqlTransaction(Some(claim))));
            }
            // After a failover, each of the pool's connections may be one to leave.
            if leave_if_read_only::<DB>(&mut transaction, claimed.as_ref().err()).await && stale_sessions > 0 {
                stale_sessions -= 1;
                continue;
            }
            let rolled_back = transaction.rollback().await;
            // That failure means that the key's row has changed since the snapshot was taken, so another is needed.
            if !claimed.as_ref().is_err_and(is_serialization_failure) {
                claimed.and(rolled_back).map_err(with_advice)?;
                break;
            }
        }
        drop((hold, turn));
        self.found_under(key).await
    }

    async fn commit_with_record(
        &self,
        mut open: SqlTransaction<DB>,
        key: &str,
        record: &[u8],
        ttl: Duration,
    ) -> Result<(), CommitError<sqlx::Error>> {
        let committed = open.0.as_mut().expect(STILL_OPEN).commit(key, record, millis(ttl)).await;
        self.roll_back(open).await;
        committed
    }

    async fn roll_back(&self, mut open: SqlTransaction<DB>) {
        if let Some(ending) = open.start_ending() {
            // It fails only if the runtime is shutting down, which closes the connection too.
            let _ended = ending.await;
        }
    }

    fn records(&self) -> Option<&Store> {
        Some(self)
    }

    async fn has_ended_early(&self, open: &mut SqlTransaction<DB>) -> bool {
        has_ended_early::<DB>(open).await
    }

    fn keep_on_rollback(&self, open: &mut SqlTransaction<DB>, key: &str, record: &[u8], ttl: Duration) {
        open.0.as_mut().expect(STILL_OPEN).keep_on_rollback(key, record, millis(ttl));
    }
}

impl<DB: Dialect> SqlStore<DB> {
    /// Waits out a holder that is being rolled back, so that a cancelled call's key is free for the very next.
    async fn is_held_here(&self, key: &str) -> sqlx::Result<bool> {
        match self.holders.of(key) {
            Some(Holder::RollingBack) => self.table.within_pool_timeout(self.holders.is_held_after_rollback(key)).await,
            holder => Ok(holder.is_some()),
        }
    }

    /// What stands in the way of a key that could not be claimed.
    async fn found_under(&self, key: &str) -> sqlx::Result<Begun<SqlTransaction<DB>>> {
        Ok(self.table.read(key).await?.map_or(Begun::HeldElsewhere, Begun::Recorded))
    }
}

impl<DB: Dialect> SqlTransaction<DB> {
    fn start_ending(&mut self) -> Option<JoinHandle<()>> {
        self.0.take()?.start_ending()
    }
}

impl<DB: Dialect> Drop for SqlTransaction<DB> {
    fn drop(&mut self) {
        self.start_ending();
    }
}

const STILL_OPEN: &str = "only the steps that end a transaction take it out";

impl<DB: Dialect> Deref for SqlTransaction<DB> {
    type Target = DB::Connection;

    fn deref(&self) -> &DB::Connection {
        self.0.as_ref().and_then(|claim| claim.transaction.as_ref()).expect(STILL_OPEN)
    }
}

impl<DB: Dialect> DerefMut for SqlTransaction<DB> {
    fn deref_mut(&mut self) -> &mut DB::Connection {
        self.0.as_mut().and_then(|claim| claim.transaction.as_mut()).expect(STILL_OPEN)
    }
}

impl<DB: Dialect> fmt::Debug for SqlTransaction<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlTransaction").finish_non_exhaustive()
    }
}

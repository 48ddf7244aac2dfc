//! The table of records, with its compare-and-swap for calls without `transaction`, and its listing.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use retry_runtime::{
    StoreError, StoreErrorKind,
    idempotency::{AsyncIdempotencyStore, Page, Swap, Swapped},
};
use sqlx::{Pool, pool::PoolConnection};
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::timeout,
};

use crate::{
    dialect::{Dialect, OwnedSwap, Value},
    errors::{READ_ONLY, has_code, is_refusal, is_serialization_failure, store_error},
    lane::Lane,
    swap::on_one_session,
};

/// Expired rows count too, so that a page takes the same short time however many of those there are.
const ROWS_PER_PAGE: u16 = 1000;
/// The runtime cuts a swap off after 5 s. One that has waited for this long is refused, so that those which start can finish.
const LONGEST_WAIT: Duration = Duration::from_millis(3500);

/// Each batch is a transaction of its own, so that calls get their turns in between.
pub(crate) const PURGED_AT_ONCE: u16 = 1000;
/// It is half a batch, so that the table shrinks while it has anything to purge.
const NEW_KEYS_PER_PURGE: u32 = 500;
/// A record that has only just expired may still be of use to whoever looks into an incident.
const PURGED_AFTER_MILLIS: i64 = 60 * 60 * 1000;

pub(crate) struct Table<DB: Dialect> {
    pub(crate) pool: Pool<DB>,
    lanes: Arc<OnceLock<Option<Lanes<DB>>>>,
    /// The writers of a database that has one at a time queue at the first lock. A lane takes only the second.
    writers: [Arc<Mutex<()>>; 2],
    new_keys: Arc<AtomicU32>,
}

/// Large results, and on SQLite new keys, must not hold up renewals.
struct Lanes<DB: Dialect> {
    renewals: Lane<DB>,
    saves: Lane<DB>,
}

/// A turn to write to a database that has one writer at a time.
pub(crate) type Turn = Option<[OwnedMutexGuard<()>; 2]>;

impl<DB: Dialect> Table<DB> {
    pub(crate) fn new(pool: Pool<DB>) -> Self {
        Self { pool, lanes: Arc::default(), writers: Default::default(), new_keys: Arc::default() }
    }

    /// It is `None` for a database that only the pool's own connections can reach. A file may not exist before the first swap.
    fn lanes(&self) -> Option<&Lanes<DB>> {
        let new = || Lanes { renewals: Lane::default(), saves: Lane::default() };
        self.lanes.get_or_init(|| DB::is_shared(&self.pool).then(new)).as_ref()
    }

    /// SQLite's own wait polls, is not fair, and keeps a connection. So this process's writers queue here first.
    pub(crate) async fn turn(&self) -> sqlx::Result<Turn> {
        if !DB::HAS_ONE_WRITER {
            return Ok(None);
        }
        let [line, writer] = self.writers.clone();
        self.within_pool_timeout(async { Some([line.lock_owned().await, writer.lock_owned().await]) }).await
    }

    pub(crate) async fn within_pool_timeout<T>(&self, waiting: impl Future<Output = T>) -> sqlx::Result<T> {
        timeout(self.pool.options().get_acquire_timeout(), waiting).await.or(Err(sqlx::Error::PoolTimedOut))
    }

    pub(crate) async fn read(&self, key: &str) -> sqlx::Result<Option<Vec<u8>>> {
        let mut connection = self.pool.acquire().await?;
        on_one_session!(&mut connection, |session| DB::read(session, key))
    }

    /// Renewals wait for a turn too, so one is not kept for long while the pool has no connection.
    async fn turn_and_connection(&self) -> sqlx::Result<(Turn, PoolConnection<DB>)> {
        let turn = self.turn().await?;
        let limit = if turn.is_some() { LONGEST_WAIT } else { Duration::MAX };
        Ok((turn, timeout(limit, self.pool.acquire()).await.or(Err(sqlx::Error::PoolTimedOut))??))
    }

    /// A swap that is no part of a lease, and so opens no lane.
    pub(crate) async fn swap_alone(&self, swap: &OwnedSwap) -> sqlx::Result<Swapped> {
        let (_turn, mut connection) = self.turn_and_connection().await?;
        swap_on::<DB>(&mut connection, swap).await
    }

    /// Deletes one batch of the records that expired over this many milliseconds ago, and gives their number.
    pub(crate) async fn purge(&self, age: i64) -> sqlx::Result<u64> {
        let (_turn, mut connection) = self.turn_and_connection().await?;
        let values = [Value::Number(PURGED_AT_ONCE.into()), Value::Millis(age)];
        on_one_session!(&mut connection, |session| DB::change(session, DB::SQL.purge, &values))
    }

    /// Starts a purge now and then, so that the table does not grow for ever.
    pub(crate) fn count_new_key(&self) {
        if self.new_keys.fetch_add(1, Relaxed) % NEW_KEYS_PER_PURGE == NEW_KEYS_PER_PURGE - 1 {
            let table = self.clone();
            tokio::spawn(async move {
                if let Err(error) = table.purge(PURGED_AFTER_MILLIS).await {
                    tracing::warn!(target: "retry", error = store_error(error).to_string(), "cannot delete expired records");
                }
            });
        }
    }

    /// Gives `None` for a swap that is left to the pool.
    async fn swap_in_lane(&self, swap: &Swap<'_>, owned: &Arc<OwnedSwap>) -> Result<Option<Swapped>, StoreError> {
        let Some(Lanes { renewals, saves }) = self.lanes() else { return Ok(None) };
        let writer = DB::HAS_ONE_WRITER.then_some(&*self.writers[1]);
        if swap.renews_lease() {
            renewals.swap(owned, &self.pool, writer).await
        } else if swap.ends_lease() {
            saves.swap(owned, &self.pool, writer).await
        } else if DB::HAS_ONE_WRITER {
            // One writer's commits cannot overlap, so a burst of new keys gets through only by sharing them.
            renewals.ensure_open(&self.pool).await.map_err(store_error)?;
            saves.swap(owned, &self.pool, writer).await
        } else {
            Ok(None)
        }
    }

    /// After a failover, each of the pool's connections may be one that is read-only, and is dropped for that.
    async fn swap_in_pool(&self, swap: &OwnedSwap) -> Result<Swapped, StoreError> {
        let mut stale_sessions = self.pool.size();
        loop {
            let (_turn, mut connection) = self.admit().await.map_err(store_error)?;
            match swap_on::<DB>(&mut connection, swap).await {
                Err(error) if has_code(&error, READ_ONLY) && stale_sessions > 0 => stale_sessions -= 1,
                // The swap may have been made, and a claim that nobody withdraws would become a doubt.
                Err(error) if !is_refusal(&error) => return Err(store_error(error).with_kind(StoreErrorKind::TimedOut)),
                answer => return answer.map_err(store_error),
            }
        }
    }

    async fn admit(&self) -> sqlx::Result<(Turn, PoolConnection<DB>)> {
        let admitted = async {
            if let Some(lanes) = self.lanes() {
                lanes.renewals.ensure_open(&self.pool).await?;
                lanes.saves.ensure_open(&self.pool).await?;
            }
            Ok((self.turn().await?, self.pool.acquire().await?))
        };
        timeout(LONGEST_WAIT, admitted).await.unwrap_or(Err(sqlx::Error::PoolTimedOut))
    }
}

/// Each further round means that another swap of this key has been made, and the caller limits the time.
async fn swap_on<DB: Dialect>(connection: &mut DB::Connection, swap: &OwnedSwap) -> sqlx::Result<Swapped> {
    loop {
        match on_one_session!(connection, |session| swap.try_on::<DB>(session)) {
            Ok(Some(swapped)) => return Ok(swapped),
            Err(error) if !is_serialization_failure(&error) => return Err(error),
            Ok(None) | Err(_) => {}
        }
    }
}

impl<DB: Dialect> Clone for Table<DB> {
    fn clone(&self) -> Self {
        let Self { pool, lanes, writers, new_keys } = self;
        Self { pool: pool.clone(), lanes: Arc::clone(lanes), writers: writers.clone(), new_keys: Arc::clone(new_keys) }
    }
}

impl<DB: Dialect> AsyncIdempotencyStore for Table<DB> {
    async fn swap_async(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        let owned = Arc::new(OwnedSwap::from(swap));
        let swapped = match self.swap_in_lane(swap, &owned).await? {
            Some(swapped) => swapped,
            None => self.swap_in_pool(&owned).await?,
        };
        if owned.accepts_absent && matches!(swapped, Swapped::Done) {
            self.count_new_key();
        }
        Ok(swapped)
    }

    async fn scan_async(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        // No byte of UTF-8 is that high.
        let end = [prefix.as_bytes(), &[u8::MAX]].concat();
        let between = [cursor.unwrap_or(prefix).as_bytes(), &end];
        let record_bytes = Page::RECORD_BYTES.try_into().unwrap_or(i32::MAX);
        let mut connection = self.pool.acquire().await.map_err(store_error)?;
        let rows =
            on_one_session!(&mut connection, |session| DB::scan(session, between, record_bytes, ROWS_PER_PAGE.into()));
        let rows = rows.map_err(store_error)?;
        let text = |key: &[u8]| String::from_utf8_lossy(key).into_owned();
        let next = rows.last().filter(|_| rows.len() == usize::from(ROWS_PER_PAGE)).map(|(key, ..)| text(key));
        let live =
            rows.into_iter().filter_map(|(key, record, is_live)| Some((text(&key), record.filter(|_| is_live)?)));
        Ok(Page::new(live.collect(), next))
    }
}

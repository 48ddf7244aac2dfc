//! The store in this process's memory.

use std::{fmt, ops::Deref, sync::Arc};

use super::{
    backend::{AsyncIdempotencyStore, IdempotencyStore},
    page::Page,
    records::{Records, Size},
    store::{Backend, Store},
    swap::{Swap, Swapped},
};
use crate::{
    error::StoreError,
    time::{Clock, PerFunction, poll_once},
};

const DEFAULT_LIMIT: Size = Size { records: 1_000_000, bytes: 256 << 20 };

/// Idempotency records for one process. Clones share them.
///
/// It is bounded, and never evicts a live record: it logs a warning when it is 80% full, and when it is full, calls
/// with a new key end with `RetryError::Store`. Records expire by the system's clock, or in tests by a virtual or
/// paused one.
///
/// ```
/// use retry_runtime::{RetryError, idempotency::MemoryStore, retryable};
///
/// #[retryable(idempotent(key = order, store = store, name = "payment", fingerprint = None), repeatable = true)]
/// async fn pay(store: &MemoryStore, order: u64, receipt: u32) -> Result<u32, RetryError> {
///     Ok(receipt)
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let store = MemoryStore::with_limits(10_000, 16 << 20);
/// assert_eq!(pay(&store, 7, 1).await, Ok(1));
/// assert_eq!(pay(&store, 7, 2).await, Ok(1));
/// # }
/// ```
#[derive(Clone)]
pub struct MemoryStore {
    limit: Size,
    records: Arc<Records>,
    store: Store,
}

impl MemoryStore {
    /// An empty store for 1,000,000 records or 256 MiB of keys and records.
    #[must_use]
    pub fn new() -> Self {
        Self::with_limits(DEFAULT_LIMIT.records, DEFAULT_LIMIT.bytes)
    }

    /// An empty store that takes no new key once it has this many records or bytes. A call that
    /// already holds its key can always save its result, so the bytes can pass the limit by 1 MiB for each call that is running.
    #[must_use]
    pub fn with_limits(max_records: usize, max_bytes: usize) -> Self {
        let limit = Size { records: max_records, bytes: max_bytes };
        Self::of(Records::within(limit), limit)
    }

    fn of(records: Records, limit: Size) -> Self {
        let records = Arc::new(records);
        Self { limit, store: Store(Backend::Memory(Arc::clone(&records))), records }
    }

    /// The store that `idempotent(..)` uses when it is given none.
    ///
    /// Each `name` has the room of a [`new`](Self::new) store to itself, and all names together have 8 times that.
    #[must_use]
    pub fn shared() -> Self {
        static SHARED: PerFunction<MemoryStore> = PerFunction::empty();
        (*SHARED.get(|| Self::of(Records::with_a_room_for_each_name(DEFAULT_LIMIT), DEFAULT_LIMIT))).clone()
    }
}

impl Deref for MemoryStore {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl From<MemoryStore> for Store {
    fn from(memory: MemoryStore) -> Self {
        memory.store
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore")
            .field("max_records", &self.limit.records)
            .field("max_bytes", &self.limit.bytes)
            .finish_non_exhaustive()
    }
}

impl IdempotencyStore for MemoryStore {
    fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        self.records.swap(swap)
    }

    fn scan(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        poll_once(self.store.try_scan(prefix, cursor, &Clock::new(None, true)))
    }
}

impl AsyncIdempotencyStore for MemoryStore {
    async fn swap_async(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        self.swap(swap)
    }

    async fn scan_async(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        self.store.try_scan(prefix, cursor, &Clock::new(None, false)).await
    }
}

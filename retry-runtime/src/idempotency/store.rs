//! A store of any kind, as calls and operators hold it.

use std::{
    fmt,
    panic::{RefUnwindSafe, UnwindSafe},
    sync::Arc,
};

use serde::{Serialize, de::DeserializeOwned};

use super::{
    adapter::{AsyncDriver, BlockingDriver, UsersStore},
    backend::{AsyncIdempotencyStore, IdempotencyStore},
    codec,
    dispatch::{OpenLink, Operation, Urgency},
    key::{self, IdempotencyKey},
    record::StoredResult,
    records::Records,
    settle::{Settlement, settle},
    swap::Answer,
    tries::holder_starts_by,
};
use crate::{
    error::StoreError,
    time::{Clock, block_on, poll_once},
};

/// An idempotency store, with its queue and its threads. Make one and clone it: clones share those.
///
/// [`MemoryStore`](super::MemoryStore), `RedisStore` and `SqlStore` each dereference to one, and convert into one. A store of
/// your own is wrapped once, by [`new`](Self::new) or [`from_async`](Self::from_async).
///
/// ```
/// use retry_runtime::{RetryError, idempotency::{MemoryStore, Store}, retryable};
///
/// #[retryable(idempotent(key = order, store = store, name = "payment"))]
/// fn pay(store: &Store, order: u64) -> Result<u64, RetryError> {
///     Ok(order)
/// }
///
/// let store = Store::from(MemoryStore::new());
/// assert_eq!(pay(&store, 7), Ok(7));
/// store.flush()?;
/// # Ok::<(), retry_runtime::StoreError>(())
/// ```
#[derive(Clone)]
pub struct Store(pub(super) Backend);

#[derive(Clone)]
pub(super) enum Backend {
    /// It answers at once, on the caller's thread.
    Memory(Arc<Records>),
    /// It is reached through a dispatcher.
    Remote(Arc<dyn OpenLink>),
}

// A panic in a caller cannot leave a backend half used, since only the store's own threads call one that is remote.
impl UnwindSafe for Store {}
impl RefUnwindSafe for Store {}

impl Store {
    /// A store on a backend of your own whose driver blocks. It starts threads as it needs them.
    pub fn new(backend: impl IdempotencyStore) -> Self {
        Self(Backend::Remote(UsersStore::new(BlockingDriver(backend))))
    }

    /// A store on a backend of your own whose driver is async. It serves sync calls too.
    pub fn from_async(backend: impl AsyncIdempotencyStore) -> Self {
        Self(Backend::Remote(UsersStore::new(AsyncDriver(backend))))
    }

    /// Blocks until each pending save is made or given up. Call it before the process exits. If calls reach this store
    /// through one of your own, flush that one.
    ///
    /// # Errors
    ///
    /// If one of those saves was given up, which happens once its lease has ended.
    pub fn flush(&self) -> Result<(), StoreError> {
        block_on(self.flush_async())
    }

    /// As [`flush`](Self::flush), for async code.
    #[allow(clippy::missing_errors_doc)]
    pub async fn flush_async(&self) -> Result<(), StoreError> {
        match &self.0 {
            Backend::Memory(_) => Ok(()),
            Backend::Remote(store) => Arc::clone(store).open().dispatcher().flush().await,
        }
    }

    /// Settles a key that is in doubt: the effect did happen, and later calls get `result`, which must be of the function's
    /// success type. This blocks while the store answers.
    ///
    /// # Errors
    ///
    /// If the store is down, or the key, the record or `result` is not valid.
    #[allow(clippy::needless_pass_by_value, reason = "a reference to a tuple is no key, so callers need not borrow")]
    pub fn settle_as_done<Shape>(
        &self,
        name: &str,
        key: impl IdempotencyKey<Shape>,
        result: &impl Serialize,
    ) -> Result<Settlement, StoreError> {
        poll_once(self.settle(key::stored(name, &key), codec::encode_as_cbor(result).map(Some), true))
    }

    /// As [`settle_as_done`](Self::settle_as_done), for async code. It also fails if `result` could not be replayed.
    #[allow(clippy::missing_errors_doc, clippy::needless_pass_by_value)]
    pub fn settle_as_done_async<Shape>(
        &self,
        name: &str,
        key: impl IdempotencyKey<Shape>,
        result: &(impl Serialize + DeserializeOwned),
    ) -> impl Future<Output = Result<Settlement, StoreError>> + Send {
        let result = codec::encode(result).and_then(codec::Encoded::into_replayable);
        self.settle(key::stored(name, &key), result.map(Some), false)
    }

    /// Settles a key that is in doubt: the effect did not happen, and the next call runs the body. This blocks while the
    /// store answers.
    ///
    /// # Errors
    ///
    /// If the store is down, or the key or the record is not valid.
    #[allow(clippy::needless_pass_by_value)]
    pub fn settle_as_failed<Shape>(
        &self,
        name: &str,
        key: impl IdempotencyKey<Shape>,
    ) -> Result<Settlement, StoreError> {
        poll_once(self.settle(key::stored(name, &key), Ok(None), true))
    }

    /// As [`settle_as_failed`](Self::settle_as_failed), for async code.
    #[allow(clippy::missing_errors_doc, clippy::needless_pass_by_value)]
    pub fn settle_as_failed_async<Shape>(
        &self,
        name: &str,
        key: impl IdempotencyKey<Shape>,
    ) -> impl Future<Output = Result<Settlement, StoreError>> + Send {
        self.settle(key::stored(name, &key), Ok(None), false)
    }

    async fn settle(
        &self,
        key: Result<String, StoreError>,
        result: Result<Option<StoredResult<Vec<u8>>>, StoreError>,
        is_blocking: bool,
    ) -> Result<Settlement, StoreError> {
        let clock = Clock::new(None, is_blocking);
        settle(&key?, result?, &clock, |operation| self.try_swap(operation, &clock)).await
    }

    /// One try of a swap that belongs to no call.
    async fn try_swap(&self, operation: Arc<Operation>, clock: &Clock) -> Answer {
        let link = match &self.0 {
            Backend::Memory(records) => return records.swap(&operation.swap()),
            Backend::Remote(store) => Arc::clone(store).open(),
        };
        let own_link = Arc::clone(&link);
        let task = async move { own_link.try_swap(&operation, holder_starts_by()).await };
        clock.wait_for(link.dispatcher().run(Urgency::Newcomer, task)).await
    }
}

impl<S: Clone + Into<Store>> From<Arc<S>> for Store {
    fn from(store: Arc<S>) -> Self {
        Arc::unwrap_or_clone(store).into()
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}

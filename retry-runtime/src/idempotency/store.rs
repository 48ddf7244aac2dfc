//! A store of any kind, as calls and operators hold it.

use std::{
    fmt,
    panic::{RefUnwindSafe, UnwindSafe},
    sync::Arc,
};

use super::{
    adapter::{AsyncDriver, BlockingDriver, UsersStore},
    backend::{AsyncIdempotencyStore, IdempotencyStore},
    dispatch::OpenLink,
    pending::Pending,
    records::Records,
};

/// An idempotency store, with its queue and its threads. Make one and clone it: clones share those.
///
/// [`MemoryStore`](super::MemoryStore), `RedisStore` and `SqlStore` each dereference to one, and convert into one. A store of
/// your own is wrapped once, by [`new`](Self::new) or [`from_async`](Self::from_async).
///
/// ```
/// use retry_runtime::{RetryError, idempotency::{MemoryStore, Store}, retryable};
///
/// #[retryable(idempotent(key = order, store = store, name = "payment"), repeatable = true)]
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
}

impl Backend {
    /// The calls of this process that hold a key.
    pub(super) fn holders(&self) -> Arc<Pending> {
        match self {
            Self::Memory(records) => Arc::clone(&records.holders),
            Self::Remote(store) => Arc::clone(&Arc::clone(store).open().dispatcher().holders),
        }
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

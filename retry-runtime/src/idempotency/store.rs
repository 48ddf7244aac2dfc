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
///
/// # Under load and in outages
///
/// - Renewals, saves and new claims each have room of their own, and no claim starts while a renewal or a save is waiting.
/// - A claim has 3 tries, which must leave the queue within 5 s, and the call's `timeout` covers them. One that reaches the store after
///   its call has ended is released. If the store is then down for a whole `lease`, the key is left in doubt, or under `repeatable` is
///   blocked for that lease.
/// - A caller waits for its save for 3 tries, or 5 s, even past its `timeout`. It then gets its `Ok`, and the save is tried in the
///   background until it has failed for the length of a `lease`, and the lease is over. Duplicates meanwhile get `InProgress`, `InDoubt`
///   or `Store`.
/// - A renewal or a save that fails is tried again within a second, and sooner as the lease runs out.
/// - A process that can start no thread for the store refuses the call before it claims, since it could not renew.
/// - If one store wraps another, flush the outer one.
///
/// | What | Redis | Your own, blocking | Your own, async |
/// |---|---|---|---|
/// | one try, once it has left the queue | 1 s, with DNS, TCP, TLS and the handshake; see `with_timeout` | 5 s | 5 s |
/// | claims in flight; as many saves, and twice as many renewals | 4,096 for each server; fewer claims and saves if they have over 1 KiB, or after timeouts | 32 | 128 |
/// | connections | 8 for each server, of which 1 is kept for renewals | | |
/// | threads, which end after 10 s without work | 1, and 1 for each busy connection | 1, and 1 for each swap in flight | 1 |
/// | claims waiting; another gets `Store` at once | 100,000 | 100,000 | 100,000 |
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

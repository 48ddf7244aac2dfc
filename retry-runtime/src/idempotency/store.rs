//! The traits for stores: one for drivers that block, and one for async drivers.

use std::{any::Any, fmt, future::ready, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};

use super::{
    codec,
    dispatch::Operation,
    key::{self, IdempotencyKey},
    route::{Route, Way},
    settle::{Settlement, settle},
    swap::{Swap, Swapped},
};
use crate::{
    error::StoreError,
    time::{block_on, poll_once},
};

/// Where idempotency records live: bytes under a key, with one atomic operation.
///
/// The runtime builds claiming, renewing, completing and releasing on [`swap`](Self::swap), and owns
/// the record format. The attribute clones its `store` for each call, so put yours in an `Arc`, by which the
/// runtime also tells it from others. For an async driver, implement [`AsyncIdempotencyStore`] in place of this.
/// `test_util::check_store` tests either kind.
///
/// ```
/// use retry_runtime::{StoreError, idempotency::{IdempotencyStore, Swap, Swapped}};
/// use std::{collections::HashMap, sync::Mutex, time::Instant};
///
/// struct Table(Mutex<HashMap<String, (Vec<u8>, Instant)>>);
///
/// impl IdempotencyStore for Table {
///     fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
///         let mut rows = self.0.lock().map_err(StoreError::new)?;
///         let live = rows.get(swap.key()).filter(|(_, expires)| Instant::now() < *expires);
///         let current = live.map(|(record, _)| record.as_slice());
///         if !swap.accepts(current) {
///             return Ok(Swapped::Refused(current.map(<[u8]>::to_vec)));
///         }
///         match swap.replacement() {
///             Some(record) => rows.insert(swap.key().to_owned(), (record.to_vec(), Instant::now() + swap.ttl())),
///             None => rows.remove(swap.key()),
///         };
///         Ok(Swapped::Done)
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `IdempotencyStore`",
    note = "an `AsyncIdempotencyStore` has its own `async_store`, `flush_async` and `check_store_async`"
)]
pub trait IdempotencyStore: Send + Sync + 'static {
    /// In one atomic step: if the swap [accepts](Swap::accepts) the key's current record, replaces
    /// it. An expired record counts as absent.
    ///
    /// This may block, since it runs on threads that are this store's alone, 128 at most. The runtime stops waiting
    /// for it after 5 s, but only a deadline of its own gives the thread back.
    ///
    /// # Errors
    ///
    /// If the store is down or full. The runtime then tries the same swap again.
    fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError>;

    /// Whether this is a [`MemoryStore`](super::MemoryStore), which neither blocks nor needs renewals.
    #[doc(hidden)]
    fn is_in_process(&self) -> bool {
        false
    }

    #[doc(hidden)]
    fn __route(&self) -> Route {
        if self.is_in_process() { Route(Way::InProcess) } else { Route::of_users_store::<Self>() }
    }

    /// Settles a key that is in doubt: the effect did happen, and later calls get `result`,
    /// which must be of the function's success type.
    /// This blocks while the store answers.
    ///
    /// # Errors
    ///
    /// If the store is down, or the key, the record or `result` is not valid.
    fn settle_as_done<Shape>(
        &self,
        name: &str,
        key: impl IdempotencyKey<Shape>,
        result: &impl Serialize,
    ) -> Result<Settlement, StoreError>
    where
        Self: Sized,
    {
        let (key, result) = (key::stored(name, &key)?, codec::encode_as_cbor(result)?);
        poll_once(settle(&key, Some(result), true, |operation| ready(self.swap(&operation.swap()))))
    }

    /// Settles a key that is in doubt: the effect did not happen, and the next call runs the body.
    /// This blocks while the store answers.
    ///
    /// # Errors
    ///
    /// If the store is down, or the key or the record is not valid.
    fn settle_as_failed<Shape>(&self, name: &str, key: impl IdempotencyKey<Shape>) -> Result<Settlement, StoreError>
    where
        Self: Sized,
    {
        let key = key::stored(name, &key)?;
        poll_once(settle(&key, None, true, |operation| ready(self.swap(&operation.swap()))))
    }
}

/// Blocks until each save that `store` has pending is made or given up. Call it before the process exits.
///
/// Our own stores have this as a method, and an async store has [`flush_async`](AsyncIdempotencyStore::flush_async).
///
/// ```
/// use retry_runtime::idempotency::{self, IdempotencyStore, MemoryStore};
/// use std::sync::Arc;
///
/// let store: Arc<dyn IdempotencyStore> = Arc::new(MemoryStore::new());
/// idempotency::flush(&store)?;
/// # Ok::<(), retry_runtime::StoreError>(())
/// ```
///
/// # Errors
///
/// If one of those saves was given up, which happens once its lease has ended.
// As a method of the trait, this would take the place of a store's own `flush` wherever that store is in an `Arc`.
pub fn flush(store: &(impl IdempotencyStore + ?Sized)) -> Result<(), StoreError> {
    block_on(store.__route().flush())
}

/// An [`IdempotencyStore`] whose driver is async.
///
/// The attribute's `store` takes either kind, and so do sync and async functions. For a template, give it to
/// [`async_store`](super::IdempotencyBuilder::async_store).
///
/// ```
/// use retry_runtime::{RetryError, StoreError, retryable};
/// use retry_runtime::idempotency::{AsyncIdempotencyStore, MemoryStore, Swap, Swapped};
/// use std::{sync::Arc, time::Duration};
///
/// /// A store that is a millisecond away.
/// struct Distant(MemoryStore);
///
/// impl AsyncIdempotencyStore for Distant {
///     async fn swap_async(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
///         tokio::time::sleep(Duration::from_millis(1)).await;
///         self.0.swap_async(swap).await
///     }
/// }
///
/// #[retryable(idempotent(key = order, store = store, name = "payment"))]
/// async fn pay(store: &Arc<Distant>, order: u64) -> Result<u64, RetryError> {
///     Ok(order)
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), StoreError> {
/// let store = Arc::new(Distant(MemoryStore::new()));
/// assert_eq!(pay(&store, 7).await, Ok(7));
/// store.flush_async().await?;
/// # Ok(())
/// # }
/// ```
pub trait AsyncIdempotencyStore: Send + Sync + 'static {
    /// As [`IdempotencyStore::swap`].
    ///
    /// The future is polled on a thread of this store's, in the context of the caller's tokio runtime if there is
    /// one, and must not block. Up to 512 run at once, and one that takes over 5 s is dropped.
    ///
    /// The runtime that has the driver's sockets and timers must keep running, or leases cannot be renewed. So if a
    /// body blocks, or a sync function is called from async code, that runtime needs another thread.
    ///
    /// # Errors
    ///
    /// If the store is down or full. The runtime then tries the same swap again.
    fn swap_async(&self, swap: &Swap<'_>) -> impl Future<Output = Result<Swapped, StoreError>> + Send;

    /// For a handle that is cloned without being put in an `Arc`: one that all its clones hold. By it the runtime knows
    /// them for one store, with one queue and one thread.
    fn shared_by_clones(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        None
    }

    #[doc(hidden)]
    fn __async_route(&self) -> Route {
        let route = Route::of_users_store::<Self>();
        match self.shared_by_clones() {
            Some(shared) => route.inside(&shared),
            None => route,
        }
    }

    /// Waits until each save that this store has pending is made or given up. Await it before the process exits.
    ///
    /// # Errors
    ///
    /// If one of those saves was given up, which happens once its lease has ended.
    fn flush_async(&self) -> impl Future<Output = Result<(), StoreError>> + Send {
        self.__async_route().flush()
    }

    /// As [`IdempotencyStore::settle_as_done`].
    ///
    /// # Errors
    ///
    /// If the store is down, the key or the record is not valid, or `result` could not be replayed.
    fn settle_as_done_async<Shape>(
        &self,
        name: &str,
        key: impl IdempotencyKey<Shape>,
        result: &(impl Serialize + DeserializeOwned),
    ) -> impl Future<Output = Result<Settlement, StoreError>> + Send {
        let key = key::stored(name, &key);
        let result = codec::encode(result).and_then(codec::Encoded::into_replayable);
        async move { settle(&key?, Some(result?), false, |operation| swap_in(self, operation)).await }
    }

    /// As [`IdempotencyStore::settle_as_failed`].
    ///
    /// # Errors
    ///
    /// If the store is down, or the key or the record is not valid.
    fn settle_as_failed_async<Shape>(
        &self,
        name: &str,
        key: impl IdempotencyKey<Shape>,
    ) -> impl Future<Output = Result<Settlement, StoreError>> + Send {
        let key = key::stored(name, &key);
        async move { settle(&key?, None, false, |operation| swap_in(self, operation)).await }
    }
}

async fn swap_in(
    store: &(impl AsyncIdempotencyStore + ?Sized),
    operation: Arc<Operation>,
) -> Result<Swapped, StoreError> {
    store.swap_async(&operation.swap()).await
}

impl<S: IdempotencyStore + ?Sized> IdempotencyStore for Box<S> {
    fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        S::swap(self, swap)
    }

    fn is_in_process(&self) -> bool {
        S::is_in_process(self)
    }

    fn __route(&self) -> Route {
        S::__route(self)
    }
}

impl<S: IdempotencyStore + ?Sized> IdempotencyStore for Arc<S> {
    fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        S::swap(self, swap)
    }

    fn is_in_process(&self) -> bool {
        S::is_in_process(self)
    }

    fn __route(&self) -> Route {
        S::__route(self).inside(self)
    }
}

impl<S: AsyncIdempotencyStore> AsyncIdempotencyStore for Box<S> {
    fn swap_async(&self, swap: &Swap<'_>) -> impl Future<Output = Result<Swapped, StoreError>> + Send {
        S::swap_async(self, swap)
    }

    fn __async_route(&self) -> Route {
        S::__async_route(self)
    }
}

impl<S: AsyncIdempotencyStore> AsyncIdempotencyStore for Arc<S> {
    fn swap_async(&self, swap: &Swap<'_>) -> impl Future<Output = Result<Swapped, StoreError>> + Send {
        S::swap_async(self, swap)
    }

    fn __async_route(&self) -> Route {
        S::__async_route(self).inside(self)
    }
}

impl fmt::Debug for dyn IdempotencyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("dyn IdempotencyStore")
    }
}

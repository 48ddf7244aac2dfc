//! What a store of the user's own implements: one trait for drivers that block, and one for async drivers.

use std::{fmt, sync::Arc};

use super::{
    page::{Page, cannot_scan},
    swap::{Swap, Swapped},
};
use crate::error::StoreError;

/// Where idempotency records live: bytes under a key, with one atomic operation.
///
/// The runtime builds claiming, renewing, completing and releasing on [`swap`](Self::swap), and owns
/// the record format. Wrap yours once, in [`Store::new`](super::Store::new), and give the attribute that. For an async
/// driver, implement [`AsyncIdempotencyStore`] in place of this.
/// `test_util::check_store` tests either kind.
///
/// It runs on its `Store`'s threads. Give its errors a kind, with `StoreError::with_kind`: after `TimedOut` or `Other` the runtime assumes that
/// the swap may have been made. Only `keys_in_doubt` needs [`scan`](Self::scan).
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
    note = "an `AsyncIdempotencyStore` has its own `Store::from_async` and `check_store_async`"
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

    /// One page of the records that have not expired and whose keys start with `prefix`. Only
    /// [`keys_in_doubt`](super::Store::keys_in_doubt) needs it. `cursor` is `None` at first, and then what the last page gave.
    ///
    /// A page should take milliseconds, and hold no lock for longer. A key may be on several.
    ///
    /// # Errors
    ///
    /// If the store is down, and by default always.
    #[allow(unused_variables, reason = "the names are for those who implement it")]
    fn scan(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        Err(cannot_scan())
    }
}

/// An [`IdempotencyStore`] whose driver is async.
///
/// Wrap it once, in [`Store::from_async`](super::Store::from_async). That serves sync and async functions alike.
/// The driver's runtime must keep running: on a `current_thread` one, a body that blocks stops the renewals, and a sync call gets `Store`.
///
/// ```
/// use retry_runtime::{RetryError, StoreError, retryable};
/// use retry_runtime::idempotency::{AsyncIdempotencyStore, MemoryStore, Store, Swap, Swapped};
/// use std::time::Duration;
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
/// #[retryable(idempotent(key = order, store = store, name = "payment"), repeatable = true)]
/// async fn pay(store: &Store, order: u64) -> Result<u64, RetryError> {
///     Ok(order)
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), StoreError> {
/// let store = Store::from_async(Distant(MemoryStore::new()));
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

    /// As [`IdempotencyStore::scan`].
    #[allow(unused_variables, clippy::missing_errors_doc, reason = "the names are for those who implement it")]
    fn scan_async(&self, prefix: &str, cursor: Option<&str>) -> impl Future<Output = Result<Page, StoreError>> + Send {
        async { Err(cannot_scan()) }
    }
}

macro_rules! forward {
    ($($handle:ty),*) => {$(
        impl<S: IdempotencyStore + ?Sized> IdempotencyStore for $handle {
            fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
                S::swap(self, swap)
            }

            fn scan(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
                S::scan(self, prefix, cursor)
            }
        }

        impl<S: AsyncIdempotencyStore> AsyncIdempotencyStore for $handle {
            fn swap_async(&self, swap: &Swap<'_>) -> impl Future<Output = Result<Swapped, StoreError>> + Send {
                S::swap_async(self, swap)
            }

            fn scan_async(
                &self,
                prefix: &str,
                cursor: Option<&str>,
            ) -> impl Future<Output = Result<Page, StoreError>> + Send {
                S::scan_async(self, prefix, cursor)
            }
        }
    )*};
}

forward!(Box<S>, Arc<S>);

impl fmt::Debug for dyn IdempotencyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("dyn IdempotencyStore")
    }
}

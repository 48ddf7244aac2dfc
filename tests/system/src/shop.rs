//! The functions that the tests call.

use std::time::Duration;

use retry_runtime::{
    RetryError, StoreError,
    idempotency::{IdempotencyStore, RedisStore, Swap, Swapped},
    retryable,
};

pub use retry_runtime::idempotency::Store;

pub const LEASE: Duration = Duration::from_secs(1);

#[retryable(max_attempts = 1, keep = body, idempotent(key = order, store = store, name = "pay", lease = LEASE, fingerprint = None), repeatable = true)]
pub fn pay(store: &Store, order: u32, mut body: impl FnMut() -> u32) -> Result<u32, RetryError> {
    Ok(body())
}

/// The receipt is the order's number.
pub fn pay_async(store: &Store, order: u32) -> Result<u32, RetryError> {
    #[retryable(max_attempts = 1, sleeper = |_| async {}, idempotent(key = order, store = store, name = "pay"), repeatable = true)]
    async fn pay(store: &Store, order: u32) -> Result<u32, RetryError> {
        Ok(order)
    }
    futures_lite::future::block_on(pay(store, order))
}

pub fn never() -> u32 {
    panic!("the body ran")
}

#[track_caller]
pub fn store_error(result: Result<u32, RetryError>) -> StoreError {
    match result {
        Err(RetryError::Store(error)) => error,
        other => panic!("expected a store error, got {other:?}"),
    }
}

/// A store on Redis as it is, and inside a store of the user's own.
pub fn both_kinds(store: impl Fn() -> RedisStore) -> [Store; 2] {
    struct Own(RedisStore);
    impl IdempotencyStore for Own {
        fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
            self.0.swap(swap)
        }
    }
    [Store::from(store().with_prefix("ours:")), Store::new(Own(store().with_prefix("theirs:")))]
}

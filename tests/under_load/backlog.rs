//! More claims at once than a store lets wait.

use std::sync::{Arc, OnceLock};

use retry_runtime::{
    RetryError, StoreError, StoreErrorKind,
    idempotency::{AsyncIdempotencyStore, MemoryStore, Store, Swap, Swapped},
    retryable,
};
use smol::future::poll_once;
use tokio::sync::Notify;

use crate::shop::{alone, store_error};

const MOST_WAITING: usize = 100_000;

/// Until it thaws, order 1 blocks the thread that runs the claims. So none can end, however long the test takes.
#[derive(Default)]
struct Frozen {
    records: MemoryStore,
    thaw: OnceLock<()>,
}

impl AsyncIdempotencyStore for Frozen {
    async fn swap_async(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        if swap.key().ends_with('1') {
            self.thaw.wait();
        }
        self.records.swap_async(swap).await
    }
}

#[retryable(idempotent(key = order, store = store, name = "pay"), repeatable = true)]
async fn pay(store: &Store, order: u32) -> Result<u32, RetryError> {
    Ok(order)
}

#[retryable(idempotent(key = 3, store = store, name = "pay", fingerprint = None), repeatable = true)]
async fn pay_when_told(store: &Store, has_key: &Notify, may_end: &Notify) -> Result<u32, RetryError> {
    has_key.notify_one();
    may_end.notified().await;
    Ok(300)
}

#[test]
fn one_claim_too_many_is_refused_at_once_but_no_save_is_and_there_is_room_again_afterwards() {
    alone(async {
        let frozen = Arc::<Frozen>::default();
        let store = Store::from_async(Arc::clone(&frozen));
        let (has_key, may_end) = (Notify::new(), Notify::new());
        let mut holder = Box::pin(pay_when_told(&store, &has_key, &may_end));
        tokio::select! {
            paid = &mut holder => panic!("the holder has ended with {paid:?}"),
            () = has_key.notified() => {}
        }

        let mut calls: Vec<_> = (0..MOST_WAITING).map(|_| Box::pin(pay(&store, 1))).collect();
        for call in &mut calls {
            assert!(poll_once(call).await.is_none());
        }
        let last = poll_once(pay(&store, 1)).await.expect("the last claim has joined the queue");
        assert_eq!(store_error(last).kind(), StoreErrorKind::Overloaded);

        may_end.notify_one();
        assert!(poll_once(&mut holder).await.is_none(), "the save was refused");

        frozen.thaw.set(()).unwrap();
        assert_eq!(holder.await, Ok(300));
        for call in calls {
            let _paid_or_refused = call.await;
        }
        assert_eq!(pay(&store, 2).await, Ok(2));
        assert_eq!(pay(&store, 3).await, Ok(300));
    });
}

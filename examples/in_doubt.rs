//! A payment through a gateway that loses its answer: the order is in doubt until the shop has asked, and has settled it.

use std::{sync::Mutex, time::Duration};

use retry_runtime::{
    RetryError,
    idempotency::{MemoryStore, Store},
    retryable,
};

#[derive(Debug, PartialEq, thiserror::Error)]
enum PayError {
    #[error("the gateway is busy")]
    Busy,
    #[error("the card was declined")]
    Declined,
    #[error("the gateway did not answer")]
    NoAnswer,
    #[error(transparent)]
    Retry(#[from] RetryError),
}

struct Shop {
    /// With several processes, or to outlast a restart, write `SqlStore::new(pool).into()`, or use Redis.
    store: Store,
    gateway: Gateway,
}

impl Shop {
    #[retryable(
        idempotent(key = order, fingerprint = cents, store = self.store, name = "payment"),
        in_doubt = not([PayError::Busy, PayError::Declined]), // Only these two surely have not charged.
        include = PayError::Busy,
        attempt_timeout = "30s", // A gateway that hangs leaves a doubt too.
    )]
    async fn pay(&self, order: u64, cents: u32) -> Result<String, PayError> {
        self.gateway.charge(order, cents)
    }

    /// The operator's loop runs this every few minutes. It leaves young doubts alone, since a frozen process, or a request
    /// that is still on its way, may yet charge.
    async fn settle_doubts(&self, older_than: Duration) -> anyhow::Result<()> {
        for doubt in self.store.keys_in_doubt_async("payment").await?.iter().filter(|doubt| doubt.age() >= older_than) {
            let settlement = match self.gateway.receipt_for(doubt.key().parse()?) {
                Some(receipt) => self.store.settle_as_done_async("payment", doubt, &receipt).await?,
                None => self.store.settle_as_failed_async("payment", doubt).await?,
            };
            println!("order {}: {settlement:?}", doubt.key());
        }
        Ok(())
    }
}

/// A stand-in that takes the money, and never says so.
#[derive(Default)]
struct Gateway(Mutex<Vec<u64>>);

impl Gateway {
    fn charge(&self, order: u64, cents: u32) -> Result<String, PayError> {
        if cents > 100_000 {
            return Err(PayError::Declined);
        }
        self.0.try_lock().or(Err(PayError::Busy))?.push(order);
        Err(PayError::NoAnswer)
    }

    fn receipt_for(&self, order: u64) -> Option<String> {
        self.0.lock().unwrap().contains(&order).then(|| format!("receipt for order {order}"))
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let shop = Shop { store: MemoryStore::new().into(), gateway: Gateway::default() };
    assert_eq!(shop.pay(7, 1999).await, Err(PayError::NoAnswer));
    assert_eq!(shop.pay(7, 1999).await, Err(RetryError::InDoubt.into()));

    // A real shop gives the gateway a quarter of an hour.
    shop.settle_doubts(Duration::ZERO).await?;
    assert_eq!(shop.pay(7, 1999).await?, "receipt for order 7");
    assert_eq!(*shop.gateway.0.lock().unwrap(), [7]);

    // At shutdown, stop taking orders, and then wait for the payments that are running.
    Ok(shop.store.flush_async().await?)
}

#[test]
fn the_order_is_charged_once() {
    main().unwrap();
}

//! A shop that counts how often it has charged for each order.

use std::{
    ops::Range,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use retry_runtime::{
    RetryError, StoreError,
    idempotency::{IdempotencyStore, RedisStore, Swap, Swapped},
    retryable,
};
use tokio::{sync::Semaphore, task::JoinSet};

pub use retry_runtime::idempotency::Store;
pub type Paid = Result<usize, RetryError>;

pub const ROUND_TRIP: Duration = Duration::from_millis(20);
pub const DEFAULT_LEASE: Duration = Duration::from_secs(30);

/// Runs `test` with the machine to itself, since each keeps two cores busy and its leases run in real time.
pub fn alone(test: impl Future<Output = ()>) {
    let _turn = take_turn();
    tokio::runtime::Runtime::new().unwrap().block_on(test);
}

pub fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Shop {
    store: Store,
    lease: Duration,
    charges: Vec<AtomicU32>,
    /// The calls that have reached their body, or have ended without it.
    arrived: AtomicUsize,
    /// First charges wait until this is closed.
    bank: Semaphore,
}

/// Calls that are waiting for the bank, or have been refused.
pub struct Orders {
    shop: Arc<Shop>,
    calls: JoinSet<(usize, Paid)>,
}

impl Shop {
    pub fn new(store: impl Into<Store>, lease: Duration, orders: usize) -> Arc<Self> {
        let charges = (0..orders).map(|_| AtomicU32::new(0)).collect();
        Arc::new(Self { store: store.into(), lease, charges, arrived: AtomicUsize::new(0), bank: Semaphore::new(0) })
    }

    /// The receipt is the order's number.
    #[retryable(max_attempts = 1, idempotent(key = order, store = self.store, name = "pay", lease = self.lease), repeatable = true)]
    pub async fn pay(&self, order: usize) -> Paid {
        if self.charges[order].fetch_add(1, SeqCst) == 0 {
            self.arrived.fetch_add(1, SeqCst);
            let _closed = self.bank.acquire().await;
        }
        Ok(order)
    }

    pub fn open_bank(&self) {
        self.bank.close();
    }

    pub fn orders(&self) -> Range<usize> {
        0..self.charges.len()
    }

    pub fn charges(&self, order: usize) -> u32 {
        self.charges[order].load(SeqCst)
    }

    pub fn duplicates(&self) -> usize {
        self.orders().filter(|&order| self.charges(order) > 1).count()
    }

    /// Calls for every order at once, and returns when each is in its body or has been refused.
    pub async fn start_all(self: &Arc<Self>) -> Orders {
        let call = |order| {
            let shop = Arc::clone(self);
            async move {
                let paid = shop.pay(order).await;
                shop.arrived.fetch_add(usize::from(shop.charges(order) == 0), SeqCst);
                (order, paid)
            }
        };
        let calls = self.orders().map(call).collect();
        while self.arrived.load(SeqCst) < self.charges.len() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Orders { shop: Arc::clone(self), calls }
    }

    /// Clicks again on each order that has been charged, a thousand at a time.
    pub async fn click_again(self: &Arc<Self>) -> Vec<(usize, Paid)> {
        let charged: Vec<_> = self.orders().filter(|&order| self.charges(order) > 0).collect();
        let mut answers = Vec::new();
        for orders in charged.chunks(1000) {
            let click = |&order| {
                let shop = Arc::clone(self);
                async move { (order, shop.pay(order).await) }
            };
            answers.extend(orders.iter().map(click).collect::<JoinSet<_>>().join_all().await);
        }
        answers
    }

    /// Each order that has been charged is replayed, which it would not be if its result were unsaved.
    pub async fn assert_all_saved(self: &Arc<Self>) {
        let unsaved: Vec<_> =
            self.click_again().await.into_iter().filter(|(order, paid)| *paid != Ok(*order)).collect();
        assert_eq!((unsaved.len(), unsaved.first(), self.duplicates()), (0, None, 0));
    }
}

impl Orders {
    /// Lets all bodies end together, and gives the errors of the calls that were refused, each before its body.
    pub async fn finish(self) -> Vec<RetryError> {
        self.shop.open_bank();
        let mut refusals = Vec::new();
        for (order, paid) in self.calls.join_all().await {
            assert_eq!(self.shop.charges(order), u32::from(paid.is_ok()), "order {order}: {paid:?}");
            match paid {
                Ok(receipt) => assert_eq!(receipt, order),
                Err(error) => refusals.push(error),
            }
        }
        refusals
    }
}

/// A store of the user's own, which blocks a thread for each round trip.
pub struct Blocking(pub RedisStore);

impl IdempotencyStore for Blocking {
    fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        self.0.swap(swap)
    }
}

#[track_caller]
pub fn store_error<T: std::fmt::Debug>(result: Result<T, RetryError>) -> StoreError {
    match result {
        Err(RetryError::Store(error)) => error,
        other => panic!("expected a store error, got {other:?}"),
    }
}

/// Leaves 300 keys in doubt, and checks that `store` lists each once.
pub fn assert_doubts_are_listed(store: &RedisStore) {
    let lose = |key| {
        retry_runtime::retrying!(
            idempotent(key = key, store = store, fingerprint = None, name = "lost"),
            in_doubt = RetryError,
            || Err::<(), _>(RetryError::CircuitOpen)
        )
    };
    assert!((0..300).all(|key| lose(key) == Err(RetryError::CircuitOpen)));
    let mut keys: Vec<u32> =
        store.keys_in_doubt("lost").unwrap().iter().map(|doubt| doubt.key().parse().unwrap()).collect();
    keys.sort_unstable();
    assert!(keys.into_iter().eq(0..300));
}

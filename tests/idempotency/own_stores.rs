//! Users' own stores, of both kinds: how they are found, kept apart, ordered and flushed.

use std::{
    error::Error,
    io,
    panic::{RefUnwindSafe, UnwindSafe},
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use retry_runtime::{
    RetryError, RetryTemplate, StoreError, StoreErrorKind,
    idempotency::{self, AsyncIdempotencyStore, Idempotency, IdempotencyStore, MemoryStore, Settlement, Swap, Swapped},
    retryable,
};
use tokio::{sync::Semaphore, task::JoinSet, time::sleep};

use crate::support::{Charges, IN_PROGRESS, LEASE, PayError, Plugged, Store, WithBackend, store_error, wrapped};

/// An async store that needs tokio's timer. Each swap takes a permit, and they are logged as they arrive.
#[derive(Clone)]
struct Distant {
    records: MemoryStore,
    permits: Arc<Semaphore>,
    /// For each swap, whether it was a claim.
    arrivals: Arc<Mutex<Vec<bool>>>,
}

impl Distant {
    fn new() -> Self {
        Self::with_permits(1 << 20)
    }

    fn with_permits(permits: usize) -> Self {
        Self { records: MemoryStore::new(), permits: Arc::new(Semaphore::new(permits)), arrivals: Arc::default() }
    }

    fn note(&self, swap: &Swap<'_>) {
        // A claim expects its own record, but for the time in that.
        let keeps_its_form = swap.replacement().is_some_and(|record| record.len() == swap.expected().len());
        self.arrivals.lock().unwrap().push(keeps_its_form && swap.accepts(None));
    }

    async fn arrivals_reach(&self, count: usize) {
        let arriving = async {
            while self.arrivals.lock().unwrap().len() < count {
                sleep(Duration::from_millis(2)).await;
            }
        };
        tokio::time::timeout(Duration::from_mins(1), arriving).await.unwrap();
    }
}

impl AsyncIdempotencyStore for Distant {
    async fn swap_async(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        self.note(swap);
        self.permits.acquire().await.unwrap().forget();
        sleep(Duration::from_millis(1)).await;
        self.records.swap_async(swap).await
    }
}

/// The same as a blocking store.
#[derive(Clone)]
struct Slow(Distant);

impl IdempotencyStore for Slow {
    fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        self.0.note(swap);
        smol::block_on(self.0.permits.acquire()).unwrap().forget();
        self.0.records.swap(swap)
    }
}

#[retryable(max_attempts = 1, idempotent(key = key, store = store, name = "pay", lease = LEASE, fingerprint = None), in_doubt = PayError::Timeout)]
async fn pay(
    store: &idempotency::Store,
    key: u32,
    body: impl AsyncFn() -> Result<u32, PayError>,
) -> Result<u32, PayError> {
    body().await
}

#[tokio::test(flavor = "multi_thread")]
async fn an_async_store_claims_renews_saves_and_releases() {
    let store = idempotency::Store::from_async(Distant::new());
    let blocking = pay(&store, 1, async || {
        std::thread::sleep(LEASE * 2);
        assert_eq!(pay(&store, 1, async || Ok(2)).await, Err(IN_PROGRESS));
        Ok(1)
    });
    assert_eq!([blocking.await, pay(&store, 1, async || Ok(2)).await], [Ok(1), Ok(1)]);
    assert_eq!(pay(&store, 2, async || Err(PayError::Declined)).await, Err(PayError::Declined));
    assert_eq!(pay(&store, 2, async || Ok(2)).await, Ok(2));

    for key in [3, 4] {
        assert_eq!(pay(&store, key, async || Err(PayError::Timeout)).await, Err(PayError::Timeout));
    }
    assert_eq!(store.flush_async().await, Ok(()));
    let settled = [store.settle_as_done_async("pay", 3, &9).await, store.settle_as_failed_async("pay", 4).await];
    assert_eq!(settled, [Ok(Settlement::Made), Ok(Settlement::Made)]);
    assert_eq!([pay(&store, 3, async || Ok(1)).await, pay(&store, 4, async || Ok(1)).await], [Ok(9), Ok(1)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_attribute_and_the_template_take_an_async_store_in_sync_and_async_code() {
    static STORE: LazyLock<idempotency::Store> = LazyLock::new(|| idempotency::Store::from_async(Distant::new()));
    #[retryable(idempotent(key = 1, store = STORE, name = "pay", fingerprint = None), repeatable = true)]
    fn from_static(receipt: u32) -> Result<u32, PayError> {
        Ok(receipt)
    }
    #[retryable(idempotent(key = 1, store = store, name = "pay", fingerprint = None), repeatable = true)]
    async fn generic(store: &&idempotency::Store, receipt: u32) -> Result<u32, PayError> {
        Ok(receipt)
    }
    let payments = Idempotency::builder("pay").store(STORE.clone()).build().unwrap();
    let template = RetryTemplate::default();
    let call = || template.call().idempotent(payments.request(1), PayError::from).repeatable(true);
    assert_eq!([from_static(1), generic(&&*STORE, 2).await], [Ok(1), Ok(1)]);
    assert_eq!([call().execute(|_| Ok(3)), call().execute_async(async |_| Ok(4)).await], [Ok(1), Ok(1)]);
}

#[test]
fn a_store_that_panics_is_a_store_that_fails() {
    #[retryable(idempotent(key = 1, store = store, name = "pay"), repeatable = true)]
    fn pay_blocking(store: &WithBackend<Slow>) -> Result<(), PayError> {
        Ok(())
    }
    let store = Distant::new();
    store.permits.close();
    assert_eq!(
        store_error(smol::block_on(pay(&idempotency::Store::from_async(store.clone()), 1, async || Ok(1)))),
        "the store panicked"
    );
    assert_eq!(store_error(pay_blocking(&wrapped(Slow(store)))), "the store panicked");
}

#[retryable(idempotent(key = key, store = store, name = "pay", fingerprint = None), repeatable = true)]
async fn pay_when_open(store: &WithBackend<Slow>, key: usize, bank: &Semaphore) -> Result<usize, PayError> {
    let _closed = bank.acquire().await;
    Ok(key)
}

/// Starts a call for each key. The store and the bank are leaked, so that each task can borrow them.
fn start(
    store: &'static WithBackend<Slow>,
    keys: std::ops::Range<usize>,
    bank: &'static Semaphore,
) -> JoinSet<Result<usize, PayError>> {
    keys.map(|key| pay_when_open(store, key, bank)).collect()
}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

#[tokio::test]
async fn a_handle_that_hangs_holds_up_no_other_of_its_type() {
    let (hung, healthy, bank) =
        (leak(wrapped(Slow(Distant::with_permits(0)))), leak(wrapped(Slow(Distant::new()))), leak(Semaphore::new(100)));
    let stuck = start(hung, 0..100, bank);
    hung.backend.0.arrivals_reach(32).await;
    assert!(start(healthy, 0..100, bank).join_all().await.iter().all(Result::is_ok));
    assert_eq!(healthy.backend.0.arrivals.lock().unwrap().len(), 200, "each claim and each save");
    assert_eq!(hung.backend.0.arrivals.lock().unwrap().len(), 32, "claims get no more of a store's threads");
    hung.backend.0.permits.add_permits(1000);
    assert!(stuck.join_all().await.iter().all(Result::is_ok));
}

#[tokio::test]
async fn saves_go_before_the_claims_that_were_waiting() {
    let (store, bank) = (leak(wrapped(Slow(Distant::with_permits(50)))), leak(Semaphore::new(0)));
    let holders = start(store, 0..50, bank);
    store.backend.0.arrivals_reach(50).await;
    // 32 claims and 32 saves get into the store and hang there. 18 of each are left waiting, the claims first.
    let newcomers = start(store, 50..100, leak(Semaphore::new(50)));
    store.backend.0.arrivals_reach(82).await;
    bank.close();
    store.backend.0.arrivals_reach(114).await;
    sleep(Duration::from_millis(200)).await;

    // The permit goes to the first claim that hangs, which makes room for another.
    store.backend.0.permits.add_permits(1);
    sleep(Duration::from_millis(200)).await;
    assert_eq!(store.backend.0.arrivals.lock().unwrap()[82..], [false; 32], "no claim starts while a save waits");
    store.backend.0.permits.add_permits(1000);
    assert!(holders.join_all().await.iter().chain(&newcomers.join_all().await).all(Result::is_ok));
}

#[test]
fn a_save_is_tried_again_after_its_caller_has_its_result() {
    #[retryable(idempotent(key = 1, store = store, name = "pay", lease = lease, fingerprint = None), repeatable = true)]
    fn pay(store: &WithBackend<Plugged>, lease: Duration, charges: &Charges) -> Result<u32, PayError> {
        store.backend.set_down(true);
        Ok(charges.make())
    }
    let plugged = || Plugged::new(&Store::ours(MemoryStore::new()));
    let (store, stays_down, charges) = (plugged(), plugged(), Charges::default());
    assert_eq!([pay(&store, LEASE * 30, &charges), pay(&stays_down, LEASE * 2, &charges)], [Ok(1), Ok(2)]);
    store.backend.set_down(false);
    assert_eq!(store.flush(), Ok(()), "it waits for no other store");
    assert_eq!(pay(&store, LEASE, &charges), Ok(1));
    assert_eq!(stays_down.flush().unwrap_err().kind(), StoreErrorKind::LeaseLost);
    assert!(stays_down.backend.refused.count() > 5);
}

#[tokio::test]
async fn a_store_that_never_answers_has_a_deadline() {
    let hung = Distant::with_permits(0);
    let Err(PayError::Retry(RetryError::Store(error))) =
        pay(&idempotency::Store::from_async(hung.clone()), 1, async || panic!("the body ran")).await
    else {
        panic!()
    };
    assert_eq!(
        (error.to_string().as_str(), error.kind()),
        ("the store did not answer within 5s", StoreErrorKind::TimedOut)
    );
    hung.permits.add_permits(10);
    hung.arrivals_reach(2).await;
    assert_eq!(hung.arrivals.lock().unwrap()[..2], [true, false], "the claim may have landed, so it is released");
}

#[retryable(idempotent(key = 7, store = store, name = "pay", wait = "20s"), in_doubt = [])]
fn pay_patiently(store: &idempotency::Store) -> Result<u32, PayError> {
    Ok(1)
}

#[test]
fn a_claim_is_withdrawn_after_an_error_that_does_not_say_whether_it_was_made() {
    struct LosesReplies(MemoryStore, Charges);

    impl IdempotencyStore for LosesReplies {
        fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
            let answer = self.0.swap(swap);
            if self.1.make() <= 3 { Err(StoreError::new("connection reset")) } else { answer }
        }
    }
    let store = idempotency::Store::new(LosesReplies(MemoryStore::new(), Charges::default()));
    assert_eq!((store_error(pay_patiently(&store)).as_str(), pay_patiently(&store)), ("connection reset", Ok(1)));
}

#[test]
fn so_is_one_that_a_later_try_has_found_and_could_not_rewrite() {
    struct Scripted(MemoryStore, Charges);

    impl IdempotencyStore for Scripted {
        fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
            match self.1.make() {
                // Another's claim makes the call wait, so that its next has another end than the one that it expects.
                1 => {
                    let mut anothers = swap.replacement().unwrap().to_vec();
                    anothers[2] ^= 1;
                    Ok(Swapped::Refused(Some(anothers)))
                }
                2 => self.0.swap(swap).and(Err(StoreError::new("connection reset"))),
                4..=6 => Err(StoreError::new("cannot connect").with_kind(StoreErrorKind::Unavailable)),
                _ => self.0.swap(swap),
            }
        }
    }
    let store = idempotency::Store::new(Scripted(MemoryStore::new(), Charges::default()));
    assert_eq!((store_error(pay_patiently(&store)).as_str(), pay_patiently(&store)), ("cannot connect", Ok(1)));
}

#[test]
fn a_lock_that_the_store_option_takes_is_free_for_the_key() {
    #[retryable(idempotent(store = shop.try_lock().unwrap().0, key = shop.try_lock().unwrap().1, name = "pay", fingerprint = None), repeatable = true)]
    fn pay(shop: &Mutex<(MemoryStore, u32)>) -> Result<(), PayError> {
        Ok(())
    }
    let store = MemoryStore::new();
    assert_eq!((pay(&Mutex::new((store.clone(), 1))), store.flush()), (Ok(()), Ok(())));
}

#[test]
fn an_error_keeps_its_kind_and_source_on_its_way_to_the_caller() {
    #[derive(Clone)]
    struct Down;
    impl IdempotencyStore for Down {
        fn swap(&self, _: &Swap<'_>) -> Result<Swapped, StoreError> {
            Err(StoreError::new("down").with_kind(StoreErrorKind::Unavailable).with_source(io::Error::other("reset")))
        }
    }
    #[retryable(idempotent(key = 1, store = idempotency::Store::new(Down), name = "pay"), repeatable = true)]
    fn pay() -> Result<(), RetryError> {
        Ok(())
    }
    fn unwind_safe<T: UnwindSafe + RefUnwindSafe>(value: T) -> T {
        value
    }
    let Err(RetryError::Store(error)) = unwind_safe(pay()) else { panic!() };
    assert_eq!(error.kind(), StoreErrorKind::Unavailable);
    assert_eq!(error.source().unwrap().downcast_ref::<io::Error>().unwrap().to_string(), "reset");
    assert_eq!((StoreError::new("down").kind(), StoreError::new("down")), (StoreErrorKind::Other, error));
}

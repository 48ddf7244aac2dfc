//! A server that is slow or frozen before the body.
//!
//! The network holds its bytes until the test thaws it, so a call that ends sooner has been ended by its deadline.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use retry_runtime::{
    RetryError, StoreError, StoreErrorKind,
    idempotency::{IdempotencyStore, RedisStore, Swap, Swapped},
    retryable,
};

use crate::{
    network::Network,
    server::{Server, store_at, wait_until},
    shop::{Blocking, DEFAULT_LEASE, Paid, Shop, Store, alone, store_error},
};

#[retryable(idempotent(key = order, store = store, name = "pay"), repeatable = true)]
fn pay(store: &Store, order: usize) -> Paid {
    Ok(order)
}

#[retryable(timeout = "200ms", idempotent(key = order, store = store, name = "pay"), repeatable = true)]
fn hurried(store: &Store, order: usize) -> Paid {
    panic!("the body ran")
}

#[retryable(timeout = "200ms", attempt_timeout = "100ms", idempotent(key = order, store = store, name = "pay"), in_doubt = RetryError::AttemptTimedOut)]
async fn hurried_async(store: &Store, order: usize) -> Paid {
    panic!("the body ran")
}

/// A store with a connection, behind a network that has since frozen.
fn frozen(wrap: fn(RedisStore) -> Store, timeout: Duration) -> (Server, Arc<Network>, Store) {
    let server = Server::start();
    let network = Network::before(server.port, Duration::ZERO);
    let store = wrap(store_at(&network.url()).with_timeout(timeout));
    assert_eq!(pay(&store, 0), Ok(0));
    network.set_frozen(true);
    (server, network, store)
}

#[test]
fn timeout_covers_the_claim_and_one_that_lands_late_is_released() {
    async fn check(wrap: fn(RedisStore) -> Store) {
        let (server, network, store) = frozen(wrap, Duration::from_mins(10));
        for error in [store_error(hurried(&store, 1)), store_error(hurried_async(&store, 2).await)] {
            assert_eq!(error.to_string(), "the call's `timeout` ended before the store had answered");
            assert_eq!(error.kind(), StoreErrorKind::TimedOut);
        }
        network.set_frozen(false);
        wait_until("both claims are released", || {
            server.command::<String>(&["INFO", "commandstats"]).contains("cmdstat_del:calls=2,")
        });
        assert_eq!([pay(&store, 1), pay(&store, 2)], [Ok(1), Ok(2)]);
    }
    alone(async {
        check(Store::from).await;
        check(|store| Store::new(Blocking(store))).await;
    });
}

#[test]
fn a_call_that_is_cancelled_during_its_claim_leaves_the_key_free() {
    alone(async {
        let (server, network, store) = frozen(Store::from, Duration::from_mins(10));
        let shop = Shop::new(store.clone(), DEFAULT_LEASE, 2);
        assert!(tokio::time::timeout(Duration::from_millis(50), shop.pay(1)).await.is_err());
        network.set_frozen(false);
        wait_until("the claim is released", || {
            server.command::<String>(&["INFO", "commandstats"]).contains("cmdstat_del")
        });
        assert_eq!((pay(&store, 1), shop.charges(1)), (Ok(1), 0));
    });
}

#[test]
fn a_claim_that_a_frozen_server_takes_later_is_released() {
    alone(async {
        let (server, network, store) = frozen(Store::from, Duration::from_millis(100));
        assert_eq!(store_error(pay(&store, 1)).to_string(), "redis: the server did not answer within 100ms");
        network.set_frozen(false);
        let has_landed = || server.command::<String>(&["INFO", "commandstats"]).contains("cmdstat_set:calls=3,");
        wait_until("the claim has landed", has_landed);
        wait_until("it is gone", || !server.command::<bool>(&["EXISTS", "retry:3:pay:1"]));
        assert!(server.command::<String>(&["INFO", "stats"]).contains("expired_keys:0\r"));
    });
}

#[test]
fn one_timeout_covers_the_whole_handshake() {
    alone(async {
        let server = Server::with("requirepass sesame");
        let network = Network::before(server.port, Duration::ZERO);
        network.set_frozen(true);
        // The handshake has four replies. If each had the whole timeout, the first try alone would take 4 s.
        let store = store_at(&format!("redis://:sesame@127.0.0.1:{}/3", network.port));
        let timed = Arc::new(Timed(store, Mutex::default()));
        let error = store_error(pay(&Store::new(Arc::clone(&timed)), 1));
        assert_eq!(
            (error.to_string().as_str(), error.kind()),
            ("redis: the server did not answer within 1s", StoreErrorKind::TimedOut)
        );
        let tries = timed.1.lock().unwrap().clone();
        assert!(tries.len() >= 3 && tries.iter().all(|took| took.as_secs() == 1), "{tries:?}");
    });
}

/// Notes how long each try takes.
struct Timed(RedisStore, Mutex<Vec<Duration>>);

impl IdempotencyStore for Timed {
    fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        let (started, answer) = (Instant::now(), self.0.swap(swap));
        self.1.lock().unwrap().push(started.elapsed());
        answer
    }
}

#[test]
fn thousands_of_calls_on_a_frozen_server_are_all_refused_and_it_is_used_again_after() {
    alone(async {
        let (_server, network, store) = frozen(Store::from, Duration::from_millis(200));
        let shop = Shop::new(store.clone(), DEFAULT_LEASE, 5000);
        assert_eq!(shop.start_all().await.finish().await.len(), 5000);
        network.set_frozen(false);
        wait_until("a call succeeds", || pay(&store, 5000) == Ok(5000));
    });
}

//! A healthy server, 20 ms away.

use std::{sync::Arc, time::Duration};

use retry_runtime::{
    RetryError, StoreErrorKind,
    idempotency::{self, AsyncIdempotencyStore, IdempotencyStore},
    retryable,
};
use tokio::{task::JoinSet, time::sleep};

use crate::{
    network::Network,
    server::{Server, store_at},
    shop::{Blocking, DEFAULT_LEASE, ROUND_TRIP, Shop, alone, store_error},
};

fn distant_server() -> (Server, Arc<Network>) {
    let server = Server::start();
    let network = Network::before(server.port, ROUND_TRIP);
    (server, network)
}

fn assert_all_overload(refusals: Vec<RetryError>) {
    for error in refusals.into_iter().map(|refusal| store_error::<()>(Err(refusal))) {
        assert!(matches!(error.kind(), StoreErrorKind::Overloaded | StoreErrorKind::TimedOut), "{error:?}");
    }
}

#[test]
fn five_thousand_calls_that_finish_together_are_all_saved() {
    alone(async {
        let (_server, network) = distant_server();
        let shop = Shop::new(store_at(&network.url()), DEFAULT_LEASE, 5000);
        assert_eq!(shop.start_all().await.finish().await, []);
        shop.assert_all_saved().await;
        assert!(network.connections() <= 8, "{} connections", network.connections());
    });
}

#[test]
fn fifty_thousand_keys_at_once_are_each_saved_or_refused_before_the_body() {
    alone(async {
        let (_server, network) = distant_server();
        let store = store_at(&network.url());
        let shop = Shop::new(store.clone(), DEFAULT_LEASE, 50_000);
        let refusals = shop.start_all().await.finish().await;
        println!("{} were refused", refusals.len());
        assert!(refusals.len() < 45_000);
        assert_all_overload(refusals);
        store.flush_async().await.unwrap();
        shop.assert_all_saved().await;

        let refused: Vec<_> = shop.orders().filter(|&order| shop.charges(order) == 0).collect();
        for &order in refused.iter().step_by(refused.len() / 50 + 1) {
            assert_eq!(shop.pay(order).await, Ok(order), "a refusal leaves no claim behind");
        }
    });
}

/// Holds every order for longer than its lease, and gives the refusals.
async fn outlast_the_lease(store: impl IdempotencyStore + Clone, orders: usize, lease: Duration) -> Vec<RetryError> {
    let shop = Shop::new(store.clone(), lease, orders);
    let running = shop.start_all().await;
    sleep(lease + lease / 6).await;
    let not_held = shop.click_again().await.into_iter().filter(|(_, paid)| *paid != Err(RetryError::InProgress));
    assert_eq!((not_held.count(), shop.duplicates()), (0, 0));
    let refusals = running.finish().await;
    idempotency::flush(&store).unwrap();
    shop.assert_all_saved().await;
    refusals
}

#[test]
fn a_thousand_long_calls_keep_a_lease_of_three_seconds() {
    alone(async {
        let (_server, network) = distant_server();
        assert_eq!(outlast_the_lease(store_at(&network.url()), 1000, Duration::from_secs(3)).await, []);
    });
}

#[test]
fn seven_thousand_long_calls_keep_the_default_lease() {
    alone(async {
        let (_server, network) = distant_server();
        assert_eq!(outlast_the_lease(store_at(&network.url()), 7000, DEFAULT_LEASE).await, []);
    });
}

#[test]
fn a_thousand_long_calls_keep_their_leases_in_a_store_of_the_users_own() {
    alone(async {
        let (_server, network) = distant_server();
        let store = Arc::new(Blocking(store_at(&network.url())));
        assert_eq!(outlast_the_lease(store, 1000, Duration::from_secs(3)).await, []);
    });
}

#[test]
fn a_store_of_the_users_own_refuses_the_keys_that_it_could_not_renew() {
    alone(async {
        // With 64 threads and 200 ms for each swap, it can renew some 300 leases in a second.
        let (_server, network) = distant_server();
        network.set_round_trip(Duration::from_millis(200));
        let store = Arc::new(Blocking(store_at(&network.url())));
        let shop = Shop::new(Arc::clone(&store), Duration::from_secs(3), 5000);
        let running = shop.start_all().await;
        sleep(Duration::from_secs(4)).await;
        let refusals = running.finish().await;
        assert!((4000..4900).contains(&refusals.len()), "{} refusals", refusals.len());
        assert_all_overload(refusals);
        idempotency::flush(&store).unwrap();
        shop.assert_all_saved().await;
    });
}

#[test]
fn connections_that_are_cut_again_and_again_lose_no_result() {
    alone(async {
        let (_server, network) = distant_server();
        let store = store_at(&network.url());
        let cutter = Arc::clone(&network);
        let cutting = tokio::spawn(async move {
            loop {
                sleep(Duration::from_millis(150)).await;
                cutter.cut();
            }
        });
        let shop = Shop::new(store.clone(), DEFAULT_LEASE, 3000);
        let refusals = shop.start_all().await.finish().await;
        cutting.abort();
        assert!(refusals.len() < 3000 && network.connections() > 8, "{} refusals", refusals.len());
        store.flush_async().await.unwrap();
        shop.assert_all_saved().await;
    });
}

#[test]
fn large_results_that_finish_together_are_all_saved() {
    #[retryable(idempotent(key = order, store = store, name = "report"))]
    async fn report(store: idempotency::RedisStore, order: u8, letter: &str) -> Result<String, RetryError> {
        Ok(letter.repeat(300_000))
    }
    alone(async {
        let (_server, network) = distant_server();
        let store = store_at(&network.url());
        let first = (0..100).map(|order| report(store.clone(), order, "a")).collect::<JoinSet<_>>().join_all().await;
        assert!(first.iter().all(Result::is_ok));
        store.flush_async().await.unwrap();
        for order in 0..100 {
            assert!(report(store.clone(), order, "b").await.unwrap() == "a".repeat(300_000));
        }
    });
}

#[test]
fn a_server_that_takes_one_connection_serves_every_call_on_it() {
    alone(async {
        let server = Server::with("maxclients 1");
        let network = Network::before(server.port, ROUND_TRIP);
        let shop = Shop::new(store_at(&network.url()), DEFAULT_LEASE, 2000);
        assert_eq!(shop.start_all().await.finish().await, []);
        shop.assert_all_saved().await;
    });
}

//! A healthy server, 20 ms away.

use std::{sync::Arc, time::Duration};

use retry_runtime::{RetryError, StoreErrorKind, idempotency::RedisStore, retryable};
use tokio::{sync::Barrier, task::JoinSet, time::sleep};

use crate::{
    network::Network,
    server::{Server, store_at},
    shop::{Blocking, DEFAULT_LEASE, ROUND_TRIP, Shop, Store, alone, store_error},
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
async fn outlast_the_lease(store: impl Into<Store>, orders: usize, lease: Duration) -> Vec<RetryError> {
    let store = store.into();
    let shop = Shop::new(store.clone(), lease, orders);
    let running = shop.start_all().await;
    sleep(lease + lease / 6).await;
    let not_held = shop.click_again().await.into_iter().filter(|(_, paid)| *paid != Err(RetryError::InProgress));
    assert_eq!((not_held.count(), shop.duplicates()), (0, 0));
    let refusals = running.finish().await;
    store.flush().unwrap();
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
        let store = Store::new(Blocking(store_at(&network.url())));
        assert_eq!(outlast_the_lease(store, 1000, Duration::from_secs(3)).await, []);
    });
}

#[test]
fn a_store_of_the_users_own_refuses_the_keys_that_it_could_not_renew() {
    alone(async {
        // With 64 threads for renewals and 200 ms for each, it can renew some 300 leases in a second.
        let (_server, network) = distant_server();
        network.set_round_trip(Duration::from_millis(200));
        let store = Store::new(Blocking(store_at(&network.url())));
        let shop = Shop::new(store.clone(), Duration::from_secs(3), 5000);
        let running = shop.start_all().await;
        sleep(Duration::from_secs(4)).await;
        let refusals = running.finish().await;
        assert!((4000..4900).contains(&refusals.len()), "{} refusals", refusals.len());
        assert_all_overload(refusals);
        store.flush().unwrap();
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
        // A quick machine can finish one shop's orders before the cuts have cost it many connections.
        let mut shops = Vec::new();
        while network.connections() <= 8 && shops.len() < 20 {
            let shop = Shop::new(store.clone().with_prefix(&format!("shop {}:", shops.len())), DEFAULT_LEASE, 3000);
            let refusals = shop.start_all().await.finish().await;
            assert!(refusals.len() < 3000, "{} refusals", refusals.len());
            shops.push(shop);
        }
        cutting.abort();
        assert!(network.connections() > 8, "{} connections", network.connections());
        store.flush_async().await.unwrap();
        for shop in shops {
            shop.assert_all_saved().await;
        }
    });
}

#[retryable(max_attempts = 1, idempotent(key = order, store = store, name = "report", lease = "3s", fingerprint = None), repeatable = true)]
async fn report(store: RedisStore, order: u32, letter: &str, ready: Arc<Barrier>) -> Result<Report, RetryError> {
    ready.wait().await;
    Ok(Report(letter.repeat(250_000)))
}

/// Its text is left out of JSON, where a debug build would spend longer on it than the network does.
#[derive(serde::Deserialize)]
struct Report(String);

impl serde::Serialize for Report {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.serialize_unit() } else { serializer.serialize_str(&self.0) }
    }
}

#[test]
fn large_results_on_a_slow_link_keep_their_keys_until_they_are_saved_and_are_all_replayed() {
    alone(async {
        let (server, network) = distant_server();
        network.limit_each_connection(1_000_000);
        let store = store_at(&network.url());
        let (together, at_once) = (Arc::new(Barrier::new(201)), Arc::new(Barrier::new(1)));
        let calls: JoinSet<_> =
            (0..200).map(|order| report(store.clone(), order, "a", Arc::clone(&together))).collect();
        together.wait().await;
        // The 50 MB take two leases at least.
        let same = store.clone();
        let saving = tokio::spawn(async move { (calls.join_all().await, same.flush_async().await) });
        while !saving.is_finished() {
            assert_eq!(server.command::<u32>(&["DBSIZE"]), 200);
            sleep(Duration::from_millis(20)).await;
        }
        let (results, flushed) = saving.await.unwrap();
        assert!(results.iter().all(Result::is_ok) && flushed.is_ok());

        // A store that has not learned the link's speed is asked for all of them at once.
        let store = store_at(&network.url());
        let replay = |order| {
            let (store, at_once) = (store.clone(), Arc::clone(&at_once));
            async move {
                for _ in 0..8 {
                    if let Ok(Report(text)) = report(store.clone(), order, "b", Arc::clone(&at_once)).await {
                        return text.starts_with('a');
                    }
                }
                false
            }
        };
        let replayed = (0..200).map(replay).collect::<JoinSet<_>>().join_all().await;
        assert_eq!(replayed.into_iter().filter(|is_replayed| *is_replayed).count(), 200);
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

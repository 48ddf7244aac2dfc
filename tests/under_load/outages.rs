//! A server that fails while calls hold their keys, and is back before their leases end.

use std::{sync::Barrier, time::Duration};

use retry_runtime::{
    StoreErrorKind,
    idempotency::{self},
    retryable,
};
use tokio::time::sleep;

use crate::{
    network::Network,
    server::{Server, store_at, wait_until},
    shop::{Blocking, DEFAULT_LEASE, Paid, ROUND_TRIP, Shop, Store, alone, store_error, take_turn},
};

const OUTAGE: Duration = Duration::from_secs(1);

/// A thousand bodies end during an outage. `mend` runs once their callers have their `Ok`, and a second has passed.
async fn finish_in_outage(mut server: Server, fail: impl FnOnce(&mut Server), mend: impl FnOnce(&mut Server)) {
    let network = Network::before(server.port, ROUND_TRIP);
    let store = store_at(&network.url());
    let shop = Shop::new(store.clone(), DEFAULT_LEASE, 1000);
    let running = shop.start_all().await;
    fail(&mut server);
    assert_eq!(tokio::join!(running.finish(), sleep(OUTAGE)).0, []);
    mend(&mut server);
    store.flush_async().await.unwrap();
    shop.assert_all_saved().await;
}

#[test]
fn a_restart() {
    alone(finish_in_outage(Server::with("appendonly yes\nappendfsync always"), Server::kill, Server::restart));
}

fn set(option: &'static str, value: &'static str) -> impl FnOnce(&mut Server) {
    move |server| server.command(&["CONFIG", "SET", option, value])
}

#[test]
fn out_of_memory() {
    // Without `PEXPIRE`, the saves have to wait for memory.
    let server = Server::with("user default on nopass ~* +@all -pexpire");
    alone(finish_in_outage(server, set("maxmemory", "1"), set("maxmemory", "0")));
}

#[test]
fn a_read_only_replica() {
    // Its primary never answers, so it keeps its data.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = silent.local_addr().unwrap().port().to_string();
    let demote = |server: &mut Server| server.command(&["REPLICAOF", "127.0.0.1", &port]);
    alone(finish_in_outage(Server::start(), demote, |server| server.command(&["REPLICAOF", "NO", "ONE"])));
}

#[test]
fn a_name_that_moves_to_the_new_primary_while_the_old_one_keeps_its_connections() {
    alone(async {
        let old = Server::start();
        let new = Server::with(&format!("replicaof 127.0.0.1 {}", old.port));
        let network = Network::before(old.port, ROUND_TRIP);
        let store = store_at(&network.url());
        let shop = Shop::new(store.clone(), Duration::from_secs(10), 1000);
        wait_until("the replica is in step", || old.replicas_online() == 1);
        let running = shop.start_all().await;
        wait_until("the replica has the claims", || new.command::<u32>(&["DBSIZE"]) == 1000);
        new.command::<()>(&["REPLICAOF", "NO", "ONE"]);
        old.command::<()>(&["REPLICAOF", "127.0.0.1", &new.port.to_string()]);
        network.lead_to(new.port);
        assert_eq!(running.finish().await, []);
        store.flush_async().await.unwrap();
        shop.assert_all_saved().await;
    });
}

#[test]
fn a_freeze() {
    alone(finish_in_outage(Server::start(), |server| server.signal("STOP"), |server| server.signal("CONT")));
}

#[test]
fn a_server_that_stays_out_of_memory_still_takes_renewals_and_saves() {
    alone(async {
        let (server, lease) = (Server::start(), Duration::from_secs(1));
        let shop = Shop::new(server.store(), lease, 100);
        let running = shop.start_all().await;
        server.command::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
        sleep(lease * 2).await;
        assert_eq!(running.finish().await, []);
        shop.assert_all_saved().await;

        let newcomer = Shop::new(server.store().with_prefix("other:"), lease, 1);
        assert_eq!(store_error(newcomer.pay(0).await).kind(), StoreErrorKind::Full);
    });
}

#[test]
fn renewals_that_fail_are_tried_until_the_lease_ends() {
    alone(async {
        let mut server = Server::with("appendonly yes\nappendfsync always");
        let lease = Duration::from_secs(6);
        let shop = Shop::new(server.store(), lease, 200);
        let running = shop.start_all().await;
        // It is down when the first and the second renewal are due, and the third would come too late.
        server.kill();
        sleep(lease * 3 / 4).await;
        server.restart();
        sleep(lease / 2).await;
        shop.click_again().await;
        assert_eq!(shop.duplicates(), 0);
        assert_eq!(running.finish().await, []);
        shop.assert_all_saved().await;
    });
}

#[test]
fn connections_that_a_firewall_has_forgotten_are_replaced() {
    alone(async {
        let server = Server::start();
        let network = Network::before(server.port, ROUND_TRIP);
        let store = store_at(&network.url());
        let shop = Shop::new(store.clone(), DEFAULT_LEASE, 1000);
        let running = shop.start_all().await;
        network.forget_connections();
        assert_eq!(running.finish().await, []);
        store.flush_async().await.unwrap();
        shop.assert_all_saved().await;
    });
}

#[test]
fn flush_tells_of_saves_that_outlast_their_lease() {
    alone(async {
        let mut server = Server::start();
        let store = server.store();
        let running = Shop::new(store.clone(), Duration::from_secs(2), 10).start_all().await;
        server.kill();
        assert_eq!(running.finish().await, []);
        let error = store.flush().unwrap_err();
        assert_eq!(
            error.to_string(),
            "10 of the pending saves had to be given up, so those keys are in doubt or can run again"
        );
        assert_eq!(store.flush(), Ok(()), "nothing is pending any more");
    });
}

#[test]
fn calls_that_hang_on_one_store_hold_up_no_other() {
    async fn check(store_on: impl Fn(&Server) -> Store) {
        let (hung, healthy) = (Server::start(), Server::start());
        let (hung_store, healthy_store) = (store_on(&hung), store_on(&healthy));
        let (stuck, shop) =
            (Shop::new(hung_store, DEFAULT_LEASE, 200), Shop::new(healthy_store.clone(), DEFAULT_LEASE, 200));
        let saving = stuck.start_all().await;
        hung.signal("STOP");
        let saving = tokio::spawn(saving.finish());

        assert_eq!(shop.start_all().await.finish().await, []);
        healthy_store.flush().unwrap();
        shop.assert_all_saved().await;
        assert_eq!(healthy.command::<usize>(&["DBSIZE"]), 200);
        hung.signal("CONT");
        assert_eq!(saving.await.unwrap(), []);
    }
    let patient = |server: &Server| server.store().with_timeout(Duration::from_mins(10));
    alone(async {
        check(|server| patient(server).into()).await;
        check(|server| Store::new(Blocking(patient(server)))).await;
    });
}

#[test]
fn sync_calls_are_saved_through_a_restart_too() {
    #[retryable(max_attempts = 1, idempotent(key = order, store = store, name = "pay", fingerprint = None), repeatable = true)]
    fn pay(store: &idempotency::RedisStore, order: usize, body: impl Fn() -> usize) -> Paid {
        Ok(body())
    }
    let _turn = take_turn();
    let mut server = Server::with("appendonly yes\nappendfsync always");
    let (store, step) = (server.store(), Barrier::new(101));
    std::thread::scope(|scope| {
        for order in 0..100 {
            let (store, step) = (&store, &step);
            scope.spawn(move || assert_eq!(pay(store, order, || (step.wait(), step.wait(), order).2), Ok(order)));
        }
        step.wait();
        server.kill();
        step.wait();
    });
    server.restart();
    store.flush().unwrap();
    assert!((0..100).all(|order| pay(&store, order, || panic!("the body ran")) == Ok(order)));
}

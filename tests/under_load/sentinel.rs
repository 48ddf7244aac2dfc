//! A primary with replicas, and the sentinels that watch it.

use std::{collections::HashMap, time::Duration};

use retry_runtime::{
    StoreErrorKind,
    idempotency::RedisStore,
    redis::Client,
    test_util::{check_store, check_store_async},
};

use crate::{
    fleet::{Fleet, ran_as_child},
    network::Network,
    server::{Server, wait_until},
    shop::{DEFAULT_LEASE, Shop, alone, store_error, take_turn},
};

struct Deployment {
    primary: Server,
    replicas: [Server; 2],
    sentinels: [Server; 3],
}

impl Deployment {
    fn start() -> Self {
        let primary = Server::start();
        let replicas = [(); 2].map(|()| Server::with(&format!("replicaof 127.0.0.1 {}", primary.port)));
        wait_until("the replicas are in step", || primary.replicas_online() == 2);
        let settings = format!(
            "sentinel monitor shop 127.0.0.1 {} 2\nsentinel down-after-milliseconds shop 1500\nsentinel failover-timeout shop 4000",
            primary.port
        );
        let sentinels = [(); 3].map(|()| Server::with(&settings));
        for sentinel in &sentinels {
            wait_until("the sentinels know of everyone", || {
                let known: HashMap<String, String> = sentinel.command(&["SENTINEL", "MASTER", "shop"]);
                known["num-slaves"] == "2" && known["num-other-sentinels"] == "2"
            });
        }
        Self { primary, replicas, sentinels }
    }

    fn urls(&self) -> Vec<String> {
        self.sentinels.iter().map(Server::url).collect()
    }

    fn store(&self) -> RedisStore {
        connect(self.urls().into_iter().map(|url| Client::open(url).unwrap()).collect())
    }

    fn promoted(&self) -> &Server {
        wait_until("a replica is promoted", || self.replicas.iter().any(Server::is_primary));
        self.replicas.iter().find(|replica| replica.is_primary()).unwrap()
    }
}

fn connect(sentinels: Vec<Client>) -> RedisStore {
    RedisStore::sentinel(Client::open("redis://shop/2").unwrap(), sentinels).unwrap()
}

fn fleet_through(min_replicas: u32, fault: impl FnOnce(&mut Deployment)) {
    if ran_as_child(|sentinels| connect(sentinels).with_min_replicas(min_replicas)) {
        return;
    }
    let _turn = take_turn();
    let mut deployment = Deployment::start();
    let fleet = Fleet::start(&deployment.urls());
    fleet.wait_for_charges(300);
    fault(&mut deployment);
    fleet.assert_each_order_is_charged_once();
    assert!(deployment.promoted().command::<String>(&["INFO", "keyspace"]).contains("db2:keys=1000,"));
}

#[test]
fn four_processes_through_the_primarys_death() {
    // Sentinel promotes the replica that has the most, so one confirmation is enough here.
    fleet_through(1, |deployment| deployment.primary.kill());
}

#[test]
fn four_processes_through_a_frozen_primary_and_a_frozen_sentinel() {
    fleet_through(1, |deployment| {
        deployment.sentinels[0].signal("STOP");
        deployment.primary.signal("STOP");
    });
}

#[test]
fn four_processes_through_a_planned_failover_whose_old_primary_lives_on() {
    fleet_through(2, |deployment| deployment.sentinels[1].command(&["SENTINEL", "FAILOVER", "shop"]));
}

#[test]
fn it_passes_the_suite_and_outlives_its_sentinels() {
    alone(async {
        let mut deployment = Deployment::start();
        let store = deployment.store();
        check_store(store.clone().with_min_replicas(2)).unwrap();
        crate::shop::assert_doubts_are_listed(&store);
        deployment.sentinels.iter_mut().for_each(Server::kill);
        check_store_async(store).await.unwrap();
    });
}

#[test]
fn without_wait_a_failover_can_lose_a_claim_and_with_it_the_call_is_refused() {
    alone(async {
        let primary = Server::start();
        let network = Network::before(primary.port, Duration::ZERO);
        let replica = Server::with(&format!("replicaof 127.0.0.1 {}", network.port));
        wait_until("the replica is in step", || primary.replicas_online() == 1);
        let shop_on = |store| {
            let shop = Shop::new(store, DEFAULT_LEASE, 3);
            shop.open_bank();
            shop
        };
        let (careful, careless) = (shop_on(primary.store().with_min_replicas(1)), shop_on(primary.store()));
        // A replica is online a moment before it has confirmed anything.
        while careful.pay(0).await.is_err() {}

        network.set_frozen(true);
        assert_eq!(careless.pay(1).await, Ok(1));
        let error = store_error(careful.pay(2).await);
        assert_eq!(
            (error.to_string().as_str(), careful.charges(2)),
            ("redis: only 0 of 1 replicas confirmed the write in time", 0)
        );

        replica.command::<()>(&["REPLICAOF", "NO", "ONE"]);
        let after = shop_on(replica.store());
        assert_eq!([after.pay(0).await, after.pay(1).await], [Ok(0), Ok(1)]);
        assert_eq!([after.charges(0), after.charges(1)], [0, 1], "only the confirmed one is remembered");
    });
}

#[test]
fn wrong_settings_say_what_they_are() {
    alone(async {
        let client = |url: &str| Client::open(url).unwrap();
        let problem =
            |primary, sentinels: Vec<Client>| RedisStore::sentinel(client(primary), sentinels).unwrap_err().to_string();
        assert!(problem("redis://shop", Vec::new()).starts_with("there is no sentinel"));
        assert!(problem("redis+unix:///socket", vec![client("redis://127.0.0.1")]).contains("its name in Sentinel"));

        let server = Server::start();
        let sentinel = Server::with(&format!("sentinel monitor shop 127.0.0.1 {} 1", server.port));
        for (primary, asked, cause) in [
            ("redis://sh0p", &sentinel, "redis: the sentinel has no primary named \"sh0p\""),
            ("redis://shop", &server, "redis: a server that was given as a sentinel is not one"),
        ] {
            let store = RedisStore::sentinel(client(primary), [client(&asked.url())]).unwrap();
            let error = store_error(Shop::new(store, DEFAULT_LEASE, 1).pay(0).await);
            assert_eq!((error.to_string().as_str(), error.kind()), (cause, StoreErrorKind::Misconfigured));
        }
    });
}

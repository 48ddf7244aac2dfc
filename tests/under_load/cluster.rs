//! A cluster of three primaries, each with a replica.

use std::process::Command;

use retry_runtime::{
    StoreErrorKind,
    idempotency::RedisStore,
    redis::Client,
    test_util::{check_store, check_store_async},
};

use crate::{
    fleet::{Fleet, ran_as_child},
    server::{Server, wait_until},
    shop::{DEFAULT_LEASE, Shop, alone, assert_doubts_are_listed, store_error, take_turn},
};

/// The first three are the primaries.
struct Cluster([Server; 6]);

fn address(node: &Server) -> String {
    format!("127.0.0.1:{}", node.port)
}

fn id(node: &Server) -> String {
    node.command(&["CLUSTER", "MYID"])
}

fn manage(arguments: &[&str]) {
    let output = Command::new("redis-cli").arg("--cluster").args(arguments).arg("--cluster-yes").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

impl Cluster {
    fn start() -> Self {
        let settings = "cluster-enabled yes\ncluster-node-timeout 2000\ncluster-replica-validity-factor 0";
        let nodes = [(); 6].map(|()| Server::with(settings));
        let addresses = nodes.each_ref().map(address);
        manage(&[&["create"][..], &addresses.each_ref().map(String::as_str), &["--cluster-replicas", "1"]].concat());
        for node in &nodes {
            wait_until("the cluster is up", || {
                node.command::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
            });
        }
        wait_until("the replicas are in step", || nodes[..3].iter().all(|node| node.replicas_online() == 1));
        Self(nodes)
    }

    /// Only two of the nodes, so that the store has to find the others.
    fn urls(&self) -> Vec<String> {
        vec![self.0[0].url(), self.0[4].url()]
    }

    fn store(&self) -> RedisStore {
        RedisStore::cluster(self.urls().into_iter().map(|url| Client::open(url).unwrap())).unwrap()
    }

    fn keys_on_primaries(&self) -> Vec<usize> {
        self.0.iter().filter(|node| node.is_primary()).map(|node| node.command(&["DBSIZE"])).collect()
    }

    fn redirections(&self, code: &str) -> usize {
        let count_on = |node: &Server| {
            let statistics: String = node.command(&["INFO", "errorstats"]);
            statistics
                .lines()
                .find_map(|line| line.strip_prefix(&format!("errorstat_{code}:count="))?.parse::<usize>().ok())
        };
        self.0.iter().filter_map(count_on).sum()
    }
}

fn fleet_through(min_replicas: u32, fault: impl FnOnce(&mut Cluster)) {
    if ran_as_child(|nodes| RedisStore::cluster(nodes).unwrap().with_min_replicas(min_replicas)) {
        return;
    }
    let _turn = take_turn();
    let mut cluster = Cluster::start();
    let fleet = Fleet::start(&cluster.urls());
    fleet.wait_for_charges(200);
    fault(&mut cluster);
    fleet.assert_each_order_is_charged_once();
    assert_eq!(cluster.keys_on_primaries().iter().sum::<usize>(), 1000);
}

#[test]
fn four_processes_through_a_resharding() {
    fleet_through(0, |cluster| {
        let [from, to, ..] = &cluster.0;
        manage(&[
            "reshard",
            &address(from),
            "--cluster-from",
            &id(from),
            "--cluster-to",
            &id(to),
            "--cluster-slots",
            "3000",
        ]);
        assert!(cluster.redirections("MOVED") > 0);
    });
}

#[test]
fn four_processes_through_a_primarys_death() {
    fleet_through(1, |cluster| {
        cluster.0[0].kill();
        wait_until("its replica is promoted", || cluster.0[3..].iter().any(Server::is_primary));
        // It comes back as the replica, without which the new primary could confirm nothing.
        cluster.0[0].restart();
    });
}

#[test]
fn it_passes_the_suite_and_sends_each_key_straight_to_its_node() {
    alone(async {
        let cluster = Cluster::start();
        check_store(cluster.store()).unwrap();
        check_store_async(cluster.store().with_min_replicas(1)).await.unwrap();
        for prefix in ["{shop}", "{}{shop}", "}{", "{{a}}", "{a}{b}", "店"] {
            let shop = Shop::new(cluster.store().with_prefix(prefix), DEFAULT_LEASE, 30);
            assert_eq!(shop.start_all().await.finish().await, []);
            shop.assert_all_saved().await;
        }
        assert!(cluster.keys_on_primaries().iter().all(|&keys| keys > 0));
        assert_doubts_are_listed(&cluster.store().with_prefix("[shop]*"));
        assert_eq!(cluster.redirections("MOVED"), 0);
    });
}

#[test]
fn keys_are_claimed_and_saved_while_their_slot_is_moving() {
    alone(async {
        let cluster = Cluster::start();
        let [from, to, ..] = &cluster.0;
        // Its slot, 3300, is one of the first primary's.
        let store = cluster.store().with_prefix("{b}");
        let slot = from.command::<u16>(&["CLUSTER", "KEYSLOT", "{b}"]).to_string();
        let held = Shop::new(store.clone(), DEFAULT_LEASE, 10);
        let running = held.start_all().await;

        to.command::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(from)]);
        from.command::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id(to)]);
        for key in from.command::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", &slot, "5"]) {
            from.command::<()>(&["MIGRATE", "127.0.0.1", &to.port.to_string(), &key, "0", "5000"]);
        }
        let newcomers = Shop::new(store.with_prefix("{b}new:"), DEFAULT_LEASE, 10);
        assert_eq!(newcomers.start_all().await.finish().await, []);
        assert_eq!(running.finish().await, []);
        held.assert_all_saved().await;
        newcomers.assert_all_saved().await;
        assert_eq!(cluster.keys_on_primaries(), [5, 15, 0]);
        assert!(cluster.redirections("ASK") > 0);
    });
}

#[test]
fn wrong_settings_say_what_they_are() {
    alone(async {
        let cluster_of = |urls: &[&str]| RedisStore::cluster(urls.iter().map(|url| Client::open(*url).unwrap()));
        assert!(cluster_of(&[]).unwrap_err().to_string().starts_with("there is no node"));
        assert!(cluster_of(&["redis://127.0.0.1/2"]).unwrap_err().to_string().contains("only database 0"));
        assert!(cluster_of(&["redis+unix:///socket"]).unwrap_err().to_string().contains("Unix socket"));

        let (single, cluster) = (Server::start(), Cluster::start());
        for (store, advice) in [
            (cluster_of(&[&single.url()]).unwrap(), "use `RedisStore::new`"),
            (cluster.0[1].store().with_prefix("{b}"), "use `RedisStore::cluster`"),
        ] {
            let error = store_error(Shop::new(store, DEFAULT_LEASE, 1).pay(0).await);
            assert!(error.to_string().contains(advice) && error.kind() == StoreErrorKind::Misconfigured, "{error:?}");
        }
    });
}

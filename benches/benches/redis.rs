//! Idempotent calls on Redis, beside the same commands in a pipeline that is written by hand.

#[path = "../../tests/support/network.rs"]
mod network;
#[path = "../../tests/support/server.rs"]
mod server;

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use retry_benches::{
    Answer,
    harness::{median, sized, time_calls},
    runtime,
};
use retry_runtime::{idempotency::RedisStore, redis, retryable};
use tokio::task::JoinSet;

use self::{
    network::Network,
    server::{Server, store_at},
};

/// The store's own script, so that the server does the same work for both.
const SWAP: &str = include_str!("../../retry-runtime/src/idempotency/redis/swap.lua");

#[retryable(idempotent(key = key, store = store, name = "pay"), repeatable = true)]
fn pay(store: &RedisStore, key: u32) -> Answer {
    Ok(key)
}

#[retryable(idempotent(key = key, store = store, name = "pay"), repeatable = true)]
async fn pay_async(store: RedisStore, key: u32) -> Answer {
    Ok(key)
}

/// Calls from `tasks` tasks, each with one key after another.
fn through_the_store(store: &RedisStore, keys: Range<u32>, tasks: usize) {
    runtime().block_on(async {
        let task = |first| {
            let (store, keys) = (store.clone(), keys.clone().skip(first).step_by(tasks));
            async move {
                for key in keys {
                    assert_eq!(pay_async(store.clone(), key).await, Ok(key));
                }
            }
        };
        (0..tasks).map(task).collect::<JoinSet<_>>().join_all().await
    });
    store.flush().unwrap();
}

/// Sends the claims of `at_once` keys in one pipeline, and then their saves in another.
fn by_hand(connection: &mut redis::Connection, keys: Range<u32>, at_once: usize) {
    let script: String = redis::cmd("SCRIPT").arg("LOAD").arg(SWAP).query(connection).unwrap();
    let (claim, result) = ([b'R'; 51], [b'D'; 56]);
    for batch in keys.collect::<Vec<_>>().chunks(at_once) {
        for (record, lifetime) in [(&claim[..], 30_000), (&result[..], 86_400_000)] {
            let mut pipeline = redis::pipe();
            for key in batch {
                let key = format!("retry:3:pay:{key}");
                pipeline.cmd("EVALSHA").arg((&script, 1, key, &claim[..], true, record, lifetime));
            }
            let replies: Vec<(bool, Option<Vec<u8>>)> = pipeline.query(connection).unwrap();
            assert!(replies.iter().all(|(is_done, _)| *is_done));
        }
    }
}

fn main() {
    let (keys, at_once) = sized((60_000, 2000), (20, 10));
    let rate = |run: &mut dyn FnMut()| {
        let started = Instant::now();
        run();
        f64::from(keys) / started.elapsed().as_secs_f64()
    };
    println!("| Round trip | New keys each second | By hand | Share | Replays each second | One sync call alone |");
    println!("|--:|--:|--:|--:|--:|--:|");
    for milliseconds in [0, 20] {
        let server = Server::start();
        let network = Network::before(server.port, Duration::from_millis(milliseconds));
        let store = store_at(&network.url());
        let mut connection = redis::Client::open(network.url()).unwrap().get_connection().unwrap();
        let turns: Vec<_> = (0..sized(9, 1))
            .map(|_| {
                server.command::<()>(&["FLUSHALL"]);
                let by_hand = rate(&mut || by_hand(&mut connection, 0..keys, at_once));
                server.command::<()>(&["FLUSHALL"]);
                let [new, replays] = [(); 2].map(|()| rate(&mut || through_the_store(&store, 0..keys, at_once)));
                [new, by_hand, 100.0 * new / by_hand, replays]
            })
            .collect();
        let [new, by_hand, share, replays] =
            std::array::from_fn(|column| median(turns.iter().map(|turn| turn[column]).collect()));
        let alone = time_calls(keys..keys + sized(100, 1), |key| assert_eq!(pay(&store, key), Ok(key))).mean;
        println!("| {milliseconds} ms | {new:.0} | {by_hand:.0} | {share:.0}% | {replays:.0} | {alone:.2?} |");
    }
}

//! What the state between calls costs as it grows: idempotency records, and stateful keys.

#[path = "../../tests/support/network.rs"]
mod network;
#[path = "../../tests/support/server.rs"]
mod server;

use std::time::{Duration, Instant};

use retry_benches::{Answer, Busy, runtime};
use retry_runtime::{
    idempotency::{IdempotencyStore, MemoryStore, RedisStore},
    retryable,
};
use tokio::task::JoinSet;

use self::{
    network::Network,
    server::{Server, store_at},
};

const SAMPLE: u32 = 5000;
const AT_ONCE: u32 = 50_000;

#[retryable(idempotent(key = key, store = store, name = "pay"))]
fn pay(store: &(impl IdempotencyStore + Clone), key: u32) -> Answer {
    Ok(key)
}

#[retryable(idempotent(key = key, store = store, name = "pay"))]
async fn pay_async(store: RedisStore, key: u32) -> Answer {
    Ok(key)
}

#[retryable(stateful(key = key), backoff(delay = 0))]
fn deliver(key: u32) -> Answer {
    Err(Busy)
}

/// The mean time of a call, and the longest.
fn time_calls(keys: impl Iterator<Item = u32>, call: impl Fn(u32)) -> (Duration, Duration) {
    let (started, mut calls, mut longest) = (Instant::now(), 0, Duration::ZERO);
    let mut last_ended = started;
    for key in keys {
        call(key);
        let ended = Instant::now();
        (calls, longest, last_ended) = (calls + 1, longest.max(ended - last_ended), ended);
    }
    ((last_ended - started) / calls, longest)
}

fn in_memory() {
    println!(
        "| Keys so far | Memory store: new key | the longest | replay | Stateful: new key |\n|--:|--:|--:|--:|--:|"
    );
    for size in [10_000, 100_000, 1_000_000] {
        let store = MemoryStore::new();
        let pay = |key| assert_eq!(pay(&store, key), Ok(key));
        let deliver = |key| assert_eq!(deliver(size + key), Err(Busy));
        let (_, longest_early) = time_calls(0..size / 2, pay);
        let (new, longest) = time_calls(size / 2..size, pay);
        let (replay, _) = time_calls((0..size).step_by((size / SAMPLE) as usize), pay);
        let (stateful, _) = time_calls(0..size, deliver);
        println!("| {size} | {new:.1?} | {:.1?} | {replay:.1?} | {stateful:.1?} |", longest.max(longest_early));
    }
}

fn on_redis() {
    println!(
        "\n| Round trip | {AT_ONCE} tasks at once | Calls each second | Refused | Connections | One sync call at a time |"
    );
    println!("|--:|---|--:|--:|--:|--:|");
    for milliseconds in [0, 20, 100] {
        let server = Server::start();
        let network = Network::before(server.port, Duration::from_millis(milliseconds));
        let store = store_at(&network.url());
        assert_eq!(pay(&store, u32::MAX), Ok(u32::MAX));
        for case in ["new keys", "replays"] {
            let started = Instant::now();
            let results = runtime().block_on(async {
                (0..AT_ONCE).map(|key| pay_async(store.clone(), key)).collect::<JoinSet<_>>().join_all().await
            });
            store.flush().unwrap();
            let answered = results.iter().flatten().map(|_| 1).sum::<u32>();
            let rate = f64::from(answered) / started.elapsed().as_secs_f64();
            let sample = if milliseconds == 0 { SAMPLE } else { 20 };
            let (alone, _) = time_calls(AT_ONCE..AT_ONCE + sample, |key| assert_eq!(pay(&store, key), Ok(key)));
            let (refused, connections) = (AT_ONCE - answered, network.connections());
            println!("| {milliseconds} ms | {case} | {rate:.0} | {refused} | {connections} | {alone:.2?} |");
        }
    }
}

fn main() {
    in_memory();
    on_redis();
}

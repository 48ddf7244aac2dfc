//! What the state between calls costs as it grows: idempotency records, and stateful keys.

use std::{
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use retry_benches::{Answer, Busy, runtime};
use retry_runtime::{
    idempotency::{IdempotencyStore, MemoryStore, RedisStore},
    retryable,
};

const SAMPLE: u32 = 5000;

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

fn nanos_per_call(keys: impl Iterator<Item = u32>, call: impl Fn(u32)) -> u128 {
    let started = Instant::now();
    let calls = keys.map(call).count();
    started.elapsed().as_nanos() / calls as u128
}

fn in_memory() {
    println!("| Keys so far | Memory store: new key, ns | replay, ns | Stateful: new key, ns |\n|--:|--:|--:|--:|");
    for size in [10_000, 100_000, 1_000_000] {
        let store = MemoryStore::new();
        let pay = |key| assert_eq!(pay(&store, key), Ok(key));
        let deliver = |key| assert_eq!(deliver(size + key), Err(Busy));
        (0..size / 2).for_each(pay);
        // Half of the keys, so that the growth of the table is paid for too.
        let new = nanos_per_call(size / 2..size, pay);
        let replay = nanos_per_call((0..size).step_by((size / SAMPLE) as usize), pay);
        println!("| {size} | {new} | {replay} | {} |", nanos_per_call(0..size, deliver));
    }
}

fn on_redis() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut server = Command::new("redis-server")
        .args(["--bind", "127.0.0.1", "--port", &port, "--save", ""])
        .stdout(Stdio::null())
        .spawn()
        .expect("redis-server");
    let client = redis::Client::open(format!("redis://127.0.0.1:{port}")).unwrap();
    let mut admin = (0..500)
        .find_map(|_| client.get_connection().inspect_err(|_| std::thread::sleep(Duration::from_millis(10))).ok())
        .unwrap();
    let mut counts = || {
        let info: String = redis::cmd("INFO").arg("all").query(&mut admin).unwrap();
        ["cmdstat_evalsha:calls=", "total_connections_received:"].map(|name| {
            let (_, rest) = info.split_once(name).unwrap();
            rest[..rest.find([',', '\r']).unwrap()].parse::<u32>().unwrap()
        })
    };
    let store = RedisStore::new(client);
    assert_eq!(pay(&store, u32::MAX), Ok(u32::MAX));
    println!(
        "\n| {SAMPLE} tasks at once on Redis | Round trips for each | New connections | Threads in the process |\n|---|--:|--:|--:|"
    );
    for case in ["new key", "replay"] {
        let before = counts();
        let results = runtime().block_on(async {
            (0..SAMPLE).map(|key| pay_async(store.clone(), key)).collect::<tokio::task::JoinSet<_>>().join_all().await
        });
        assert!(results.iter().all(Result::is_ok));
        let (after, threads) = (counts(), std::fs::read_dir("/proc/self/task").unwrap().count());
        println!(
            "| {case} | {} | {} | {threads} |",
            f64::from(after[0] - before[0]) / f64::from(SAMPLE),
            after[1] - before[1]
        );
    }
    server.kill().unwrap();
    server.wait().unwrap();
}

fn main() {
    in_memory();
    on_redis();
}

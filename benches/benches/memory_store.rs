//! Idempotent calls on the memory store as it fills, from one thread and from two.

use std::{ops::Range, time::Instant};

use retry_benches::{
    Answer,
    harness::{Timing, median_of, sized, time_calls},
};
use retry_runtime::{idempotency::MemoryStore, retryable};

#[retryable(idempotent(key = key, store = store, name = "pay"), repeatable = true)]
fn pay(store: &MemoryStore, key: u32) -> Answer {
    Ok(key)
}

fn pay_all(store: &MemoryStore, keys: Range<u32>) -> Timing {
    time_calls(keys, |key| assert_eq!(pay(store, key), Ok(key)))
}

/// The seconds that `threads` take to fill one store with `keys`, each with its own share of them.
fn seconds_to_fill(keys: u32, threads: u32) -> f64 {
    let (store, share) = (MemoryStore::new(), keys / threads);
    let started = Instant::now();
    std::thread::scope(|scope| {
        for first in (0..threads).map(|thread| thread * share) {
            let store = &store;
            scope.spawn(move || pay_all(store, first..first + share));
        }
    });
    started.elapsed().as_secs_f64()
}

fn main() {
    println!("| Keys | New key | The longest | Replay | Throughput of two threads, × that of one |");
    println!("|--:|--:|--:|--:|--:|");
    for &keys in sized(&[10_000, 100_000, 1_000_000][..], &[100]) {
        let fill_and_replay = |_| {
            let store = MemoryStore::new();
            (pay_all(&store, 0..keys), pay_all(&store, 0..keys))
        };
        let mut turns: Vec<_> = (0..sized(7, 1)).map(fill_and_replay).collect();
        let longest = turns.iter().map(|(new, _)| new.longest).max().unwrap();
        turns.sort_by_key(|(new, _)| new.mean);
        let (new, replay) = &turns[turns.len() / 2];
        let scaling = median_of(7, || seconds_to_fill(keys, 1) / seconds_to_fill(keys, 2));
        println!("| {keys} | {:.2?} | {longest:.1?} | {:.2?} | {scaling:.2} |", new.mean, replay.mean);
    }
}

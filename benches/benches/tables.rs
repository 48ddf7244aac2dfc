//! Memory and time for each table that the runtime keeps, at its usual size and at ten times that.

use std::{
    process::Command,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use retry_benches::{
    Answer, Busy,
    harness::{Timing, child_arguments, memory_in_mib, output_of, sized, time_calls},
    runtime,
};
use retry_runtime::{
    Hedge, RetryBudget, RetryTemplate, StoreError,
    idempotency::{AsyncIdempotencyStore, IdempotencyStore, MemoryStore, Store, Swap, Swapped},
    retryable,
};

struct Table {
    name: &'static str,
    usual_size: u32,
    /// Puts this many entries in the table, and gives the times and the process's memory while it is full.
    fill: fn(u32) -> (Timing, f64),
}

const TABLES: [Table; 5] = [
    Table { name: "breakers by key", usual_size: 10_000, fill: breakers },
    Table { name: "budgets by host", usual_size: 10_000, fill: hosts },
    Table { name: "stateful keys", usual_size: 10_000, fill: stateful_keys },
    Table { name: "latencies, of 100 hedged templates", usual_size: 1_000, fill: latencies },
    Table { name: "pending saves", usual_size: 1_000, fill: pending_saves },
];

fn resident() -> f64 {
    memory_in_mib("VmRSS")
}

/// Twice as many keys come as there is room for, so half of the calls evict a breaker.
fn breakers(size: u32) -> (Timing, f64) {
    static CAPACITY: OnceLock<u32> = OnceLock::new();
    #[retryable(max_attempts = 1, circuit_breaker(per = key, capacity = *CAPACITY.wait()))]
    fn fail(key: u32) -> Answer {
        Err(Busy)
    }
    CAPACITY.set(size).expect("each size has a process of its own");
    (time_calls(0..2 * size, |key| assert_eq!(fail(key), Err(Busy))), resident())
}

/// This table's capacity is fixed, so further hosts take the place of others.
fn hosts(size: u32) -> (Timing, f64) {
    #[retryable(backoff(delay = 0), budget = budget.per(host))]
    fn fail(budget: &RetryBudget, host: u32) -> Answer {
        Err(Busy)
    }
    let budget = RetryBudget::default();
    (time_calls(0..size, |host| assert_eq!(fail(&budget, host), Err(Busy))), resident())
}

fn stateful_keys(size: u32) -> (Timing, f64) {
    #[retryable(backoff(delay = 0), stateful(key = key, capacity = capacity))]
    fn fail(key: u32, capacity: u32) -> Answer {
        Err(Busy)
    }
    (time_calls(0..2 * size, |key| assert_eq!(fail(key, size), Err(Busy))), resident())
}

/// A template keeps about 50 / `extra_load` latencies, so a smaller `extra_load` makes a longer window.
fn latencies(size: u32) -> (Timing, f64) {
    const TEMPLATES: u32 = 100;
    let hedge = Hedge::new().extra_load((50.0 / f64::from(size)).min(1.0));
    let templates: Vec<_> = (0..TEMPLATES).map(|_| RetryTemplate::builder().hedge(hedge).build().unwrap()).collect();
    let runtime = runtime();
    let timing = time_calls(0..2 * size * TEMPLATES, |call| {
        let template = &templates[(call % TEMPLATES) as usize];
        assert_eq!(runtime.block_on(template.execute_async(|| async { Answer::Ok(call) })), Ok(call));
    });
    (timing, resident())
}

/// Takes claims, and fails each save until it is told to recover.
#[derive(Default)]
struct FailsSaves {
    records: MemoryStore,
    has_recovered: AtomicBool,
}

impl AsyncIdempotencyStore for FailsSaves {
    async fn swap_async(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        let is_save = swap.replacement().is_some_and(|record| record[1] == b'D');
        if is_save && !self.has_recovered.load(Ordering::Relaxed) {
            return Err(StoreError::new("the store is down"));
        }
        self.records.swap(swap)
    }
}

/// The mean is the time to flush, for each save, and the longest is that of the whole flush.
fn pending_saves(size: u32) -> (Timing, f64) {
    #[retryable(idempotent(key = key, store = store, name = "pay", lease = "5m"), repeatable = true)]
    async fn pay(store: Store, key: u32) -> Answer {
        Ok(key)
    }
    let backend = Arc::new(FailsSaves::default());
    let store = Store::from_async(Arc::clone(&backend));
    runtime().block_on(async {
        let calls: Vec<_> = (0..size).map(|key| tokio::spawn(pay(store.clone(), key))).collect();
        for (key, call) in (0..size).zip(calls) {
            assert_eq!(call.await.unwrap(), Ok(key));
        }
        let full = resident();
        backend.has_recovered.store(true, Ordering::Relaxed);
        let started = Instant::now();
        store.flush_async().await.unwrap();
        let longest = started.elapsed();
        (Timing { mean: longest / size, longest }, full)
    })
}

fn main() {
    // Each row has a process of its own, so that it cannot reuse the memory that another has freed.
    if let Some(arguments) = child_arguments() {
        let (table, size) = (&TABLES[arguments[0].parse::<usize>().unwrap()], arguments[1].parse().unwrap());
        let before = resident();
        let (Timing { mean, longest }, full) = (table.fill)(size);
        return println!("| {} | {size} | {:.1} | {mean:.1?} | {longest:.1?} |", table.name, full - before);
    }
    println!("| Table | Entries | MiB | One call | The longest |\n|---|--:|--:|--:|--:|");
    for (index, table) in TABLES.iter().enumerate() {
        for size in sized(vec![table.usual_size, 10 * table.usual_size], vec![10]) {
            let arguments = ["--child", &index.to_string(), &size.to_string()];
            print!("{}", output_of(Command::new(std::env::current_exe().unwrap()).args(arguments)));
        }
    }
}

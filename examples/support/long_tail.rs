//! The latencies of a service with a long tail, and what its callers have seen.

use std::{sync::Mutex, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng};

/// 1% of its requests take 1,800 ms, and the rest 5 to 35 ms.
pub struct LongTail {
    /// The seeded generator, and how many requests have drawn from it.
    draws: Mutex<(StdRng, u32)>,
}

impl LongTail {
    pub fn new() -> Self {
        Self { draws: Mutex::new((StdRng::seed_from_u64(1), 0)) }
    }

    pub fn next_latency(&self) -> Duration {
        let (rng, requests) = &mut *self.draws.lock().unwrap();
        *requests += 1;
        Duration::from_millis(if rng.random_bool(0.01) { 1800 } else { rng.random_range(5..=35) })
    }

    pub fn requests(&self) -> u32 {
        self.draws.lock().unwrap().1
    }
}

pub struct Report {
    sorted_latencies: Vec<Duration>,
    /// The requests beyond one for each call, in percent of the calls.
    pub extra_load: f64,
}

impl Report {
    pub const HEADING: &str = "| Client | p50 | p99 | p99.9 | Extra requests |\n|---|--:|--:|--:|--:|";

    pub fn new(mut latencies: Vec<Duration>, requests: u32) -> Self {
        latencies.sort();
        let calls = f64::from(u32::try_from(latencies.len()).expect("a run is short"));
        Self { sorted_latencies: latencies, extra_load: 100.0 * (f64::from(requests) - calls) / calls }
    }

    /// The latency that only one call in `calls` exceeds: 1,000 gives the p99.9.
    pub fn one_in(&self, calls: u32) -> Duration {
        let count = self.sorted_latencies.len();
        self.sorted_latencies[count - 1 - count / calls as usize]
    }

    pub fn print_row(&self, name: &str) {
        let [p50, p99, p999] = [2, 100, 1000].map(|calls| self.one_in(calls).as_millis());
        println!("| {name} | {p50} ms | {p99} ms | {p999} ms | {:.1}% |", self.extra_load);
    }
}

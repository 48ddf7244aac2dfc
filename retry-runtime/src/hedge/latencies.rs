//! Learning the delay: the latency that only a given share of recent attempts exceed.
//!
//! The latencies are kept as they are, since a histogram's buckets would round the answer.

use std::{cmp::Reverse, collections::VecDeque, time::Duration};

/// The delay aims below the cap. At the cap itself, chance would often use up the allowance just before a slow call.
const PART_OF_CAP: f64 = 0.75;
/// The window is long enough for this many latencies to lie beyond the delay, within the two bounds below.
const IN_THE_TAIL: f64 = 40.0;
const SHORTEST_WINDOW: f64 = 100.0;
const LONGEST_WINDOW: f64 = 10_000.0;
/// There is no delay until this many attempts have been timed.
const FEWEST_TO_LEARN_FROM: usize = 20;
/// The delay is worked out again once this part of the latencies is new, which bounds the work for each.
const UPDATES_PER_WINDOW: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Latencies {
    /// In nanoseconds, oldest first.
    recent: VecDeque<u64>,
    since_update: usize,
    delay: Option<Duration>,
    /// A latency somewhat short of the delay. Ranking only those from there on takes a third of the time.
    floor: u64,
}

#[allow(
    clippy::cast_possible_truncation,
    clippy::cast_precision_loss,
    clippy::cast_sign_loss,
    reason = "the counts are from 0 to 10,000"
)]
impl Latencies {
    pub(super) fn delay(&self) -> Option<Duration> {
        self.delay
    }

    pub(super) fn record(&mut self, latency: Duration, extra_load: f64) {
        let tail = extra_load * PART_OF_CAP;
        let window = (IN_THE_TAIL / tail).clamp(SHORTEST_WINDOW, LONGEST_WINDOW) as usize;
        while self.recent.len() >= window {
            self.recent.pop_front();
        }
        self.recent.push_back(latency.as_nanos().try_into().unwrap_or(u64::MAX));

        self.since_update += 1;
        if self.recent.len() >= FEWEST_TO_LEARN_FROM && self.since_update * UPDATES_PER_WINDOW >= self.recent.len() {
            self.since_update = 0;
            self.delay = Some(self.exceeded_by(tail));
        }
    }

    /// The count is rounded down, so that the answer errs on the long side.
    fn exceeded_by(&mut self, share: f64) -> Duration {
        let slower = (self.recent.len() as f64 * share) as usize;
        let mut candidates: Vec<_> = self.recent.iter().copied().filter(|latency| *latency >= self.floor).collect();
        if candidates.len() <= slower {
            candidates = self.recent.iter().copied().collect();
        }
        let rank_of_floor = (2 * slower).min(candidates.len() - 1);
        self.floor = *candidates.select_nth_unstable_by_key(rank_of_floor, |latency| Reverse(*latency)).1;
        Duration::from_nanos(
            *candidates[..=rank_of_floor].select_nth_unstable_by_key(slower, |latency| Reverse(*latency)).1,
        )
    }
}

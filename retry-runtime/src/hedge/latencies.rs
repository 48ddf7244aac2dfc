//! Learning the delay: the latency that only a given share of recent attempts exceed.
//!
//! The latencies are kept as they are, since a histogram's buckets would round the answer.

use std::{
    cmp::{Ordering, Reverse},
    collections::VecDeque,
    time::Duration,
};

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

/// What is learned under one cap on the load. It is worked out once, since each call needs it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Aim {
    /// The share of latencies that are to lie beyond the delay.
    tail: f64,
    window: usize,
}

impl Aim {
    pub(super) fn under(extra_load: f64) -> Self {
        let tail = extra_load * PART_OF_CAP;
        #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is from 100 to 10,000")]
        Self { tail, window: (IN_THE_TAIL / tail).clamp(SHORTEST_WINDOW, LONGEST_WINDOW) as usize }
    }
}

#[derive(Debug, Default)]
pub(super) struct Latencies {
    /// In nanoseconds, oldest first.
    recent: VecDeque<u64>,
    slowest: Slowest,
    since_update: usize,
    delay: Option<Duration>,
}

impl Latencies {
    pub(super) fn delay(&self) -> Option<Duration> {
        self.delay
    }

    #[inline]
    pub(super) fn record(&mut self, latency: Duration, aim: Aim) {
        while self.recent.len() >= aim.window {
            self.recent.pop_front().inspect(|oldest| self.slowest.remove(*oldest));
        }
        let latency = latency.as_nanos().try_into().unwrap_or(u64::MAX);
        self.recent.push_back(latency);
        self.slowest.add(latency);

        self.since_update += 1;
        if self.recent.len() >= FEWEST_TO_LEARN_FROM && self.since_update * UPDATES_PER_WINDOW >= self.recent.len() {
            self.since_update = 0;
            self.delay = self.exceeded_by(aim.tail).map(Duration::from_nanos);
        }
    }

    /// The count is rounded down, so that the answer errs on the long side.
    #[cold]
    fn exceeded_by(&mut self, share: f64) -> Option<u64> {
        #[allow(
            clippy::cast_possible_truncation,
            clippy::cast_precision_loss,
            clippy::cast_sign_loss,
            reason = "the counts are from 0 to 10,000"
        )]
        let slower = (self.recent.len() as f64 * share) as usize;
        // Twice as many are ranked as are needed, so that they seldom run out.
        let last_ranked = (2 * slower + 1).min(self.recent.len() - 1);
        if self.slowest.ranked(slower).is_none() {
            self.slowest = Slowest::among(self.recent.iter().copied().collect(), last_ranked);
        }
        self.slowest.cut_after(last_ranked);
        self.slowest.ranked(slower)
    }
}

/// The recent latencies from a floor upward, in order. Most lie below it, and cost one comparison.
#[derive(Debug, Default)]
struct Slowest {
    floor: u64,
    /// These are only counted, since a coarse clock can make all latencies the same.
    at_floor: usize,
    /// The longest comes first.
    above_floor: Vec<u64>,
}

impl Slowest {
    /// Its floor is the latency of this `rank`, counted from 0 for the longest.
    fn among(mut latencies: Vec<u64>, rank: usize) -> Self {
        let floor = *latencies.select_nth_unstable_by_key(rank, |latency| Reverse(*latency)).1;
        let mut slowest = Self { floor, ..Self::default() };
        for latency in latencies {
            slowest.add(latency);
        }
        slowest
    }

    #[inline]
    fn add(&mut self, latency: u64) {
        match latency.cmp(&self.floor) {
            Ordering::Less => {}
            Ordering::Equal => self.at_floor += 1,
            Ordering::Greater => self.above_floor.insert(self.count_above(latency), latency),
        }
    }

    /// Takes out a latency that was added.
    #[inline]
    fn remove(&mut self, latency: u64) {
        match latency.cmp(&self.floor) {
            Ordering::Less => {}
            Ordering::Equal => self.at_floor -= 1,
            Ordering::Greater => drop(self.above_floor.remove(self.count_above(latency))),
        }
    }

    /// The latency of this `rank`, unless that lies below the floor.
    fn ranked(&self, rank: usize) -> Option<u64> {
        let reaches_floor = rank < self.above_floor.len() + self.at_floor;
        self.above_floor.get(rank).copied().or(reaches_floor.then_some(self.floor))
    }

    /// Raises the floor to the latency of this `rank`, if that is higher.
    fn cut_after(&mut self, rank: usize) {
        let Some(&floor) = self.above_floor.get(rank) else { return };
        let rest = self.above_floor.drain(self.count_above(floor)..);
        (self.floor, self.at_floor) = (floor, rest.take_while(|latency| *latency == floor).count());
    }

    fn count_above(&self, latency: u64) -> usize {
        self.above_floor.partition_point(|other| *other > latency)
    }
}

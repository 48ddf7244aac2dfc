//! Random durations, and the seeds that make them repeatable in a test.

use std::{
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::SmallRng};

#[cfg(feature = "test-util")]
pub(crate) use self::seeded::Seeds;

/// Draws a duration uniformly, with both ends included.
pub(crate) fn between(low: Duration, high: Duration) -> Duration {
    if low >= high {
        return high;
    }
    SmallRng::seed_from_u64(next_seed()).random_range(low..=high)
}

fn next_seed() -> u64 {
    #[cfg(feature = "test-util")]
    if let Some(seed) = Seeds::next_in_scope() {
        return seed;
    }
    // Each `RandomState` has keys of its own from the OS. The process id keeps forks apart.
    RandomState::new().hash_one(std::process::id())
}

#[cfg(feature = "test-util")]
mod seeded {
    use std::{
        cell::RefCell,
        sync::{
            Arc,
            atomic::{AtomicU64, Ordering::Relaxed},
        },
    };

    use crate::scope::with_value;

    thread_local! {
        static IN_SCOPE: RefCell<Option<Seeds>> = const { RefCell::new(None) };
    }

    /// A repeatable sequence of seeds, one for each draw. Clones share it.
    #[derive(Clone, Debug)]
    pub(crate) struct Seeds(Arc<AtomicU64>);

    impl Seeds {
        pub(crate) fn new(seed: u64) -> Self {
            // The sequence counts up, so neighbouring seeds must start far apart.
            Self(Arc::new(AtomicU64::new(seed.rotate_left(32).wrapping_add(1))))
        }

        /// Runs `test` with this thread's draws taken from the sequence.
        pub(crate) fn scope<R>(&self, test: impl FnOnce() -> R) -> R {
            with_value(&IN_SCOPE, self.clone(), test)
        }

        pub(super) fn next_in_scope() -> Option<u64> {
            IN_SCOPE.try_with(|seeds| Some(seeds.borrow().as_ref()?.0.fetch_add(1, Relaxed))).ok().flatten()
        }
    }
}

//! Random durations.

use std::{
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::SmallRng};

/// A uniform draw, both ends included.
pub(super) fn between(low: Duration, high: Duration) -> Duration {
    if low >= high {
        return high;
    }
    // Each `RandomState` has keys of its own from the OS. The process id keeps forks apart.
    let seed = || RandomState::new().hash_one(std::process::id());
    #[cfg(feature = "test-util")]
    let seed = || crate::test_util::VirtualClock::current().map_or_else(seed, |clock| clock.next_seed());
    SmallRng::seed_from_u64(seed()).random_range(low..=high)
}

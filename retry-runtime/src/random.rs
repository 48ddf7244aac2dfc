//! Random durations, and the seeds that make them repeatable in a test.

use core::time::Duration;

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
    #[cfg(feature = "std")]
    return crate::platform::entropy();
    #[cfg(not(feature = "std"))]
    device::next_seed()
}

/// Gives a target without `std` the seed for its random waits. Call it once at startup.
///
/// Such a target has no entropy that we know of, so without this every device draws the same waits, and a fleet that
/// fails together retries together. Anything that differs between devices will do, such as a serial number.
///
/// With `std` this does nothing, since the system seeds each draw.
///
/// ```
/// let serial_number = 0x0042_1337;
/// retry_runtime::seed_jitter(serial_number);
/// ```
#[cfg_attr(feature = "std", allow(unused_variables))]
pub fn seed_jitter(seed: u64) {
    #[cfg(not(feature = "std"))]
    device::set_seed(seed);
}

/// The seeds of a target without `std`. Many have no 64-bit atomics, so a seed is kept in halves.
#[cfg(not(feature = "std"))]
mod device {
    use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use rand::{Rng, SeedableRng, rngs::SmallRng};

    static HIGH: AtomicU32 = AtomicU32::new(0);
    static LOW: AtomicU32 = AtomicU32::new(0);

    pub(super) fn set_seed(seed: u64) {
        // Each draw counts up from here, so neighbouring serial numbers must start far apart.
        let mut rng = SmallRng::seed_from_u64(seed);
        HIGH.store(rng.next_u32(), Relaxed);
        LOW.store(rng.next_u32(), Relaxed);
    }

    pub(super) fn next_seed() -> u64 {
        (u64::from(HIGH.load(Relaxed)) << 32) | u64::from(LOW.fetch_add(1, Relaxed))
    }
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

//! When a store operation that has failed is tried again.

use std::time::{Duration, Instant};

use crate::error::StoreError;

/// How many tries a caller waits for.
pub(super) const QUICK_TRIES: usize = 3;
/// None of those starts later than this after its operation was requested, however long it has queued.
pub(super) const START_WITHIN: Duration = Duration::from_secs(5);

/// The pause after each failure. The last one repeats.
const PAUSES: [Duration; 4] =
    [Duration::from_millis(50), Duration::from_millis(250), Duration::from_millis(500), Duration::from_secs(1)];
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);

/// How long a holder's try may queue. Overload must not refuse it, so this is only for a store whose threads all hang.
const HOLDERS_PATIENCE: Duration = Duration::from_secs(60);

pub(super) fn pause_after(failures: usize) -> Duration {
    PAUSES[(failures - 1).min(PAUSES.len() - 1)]
}

/// Makes up to [`QUICK_TRIES`], and no further one that could not start by `start_by`.
pub(super) async fn quickly<T, Try: Future<Output = Result<T, StoreError>>, Pause: Future<Output = ()>>(
    start_by: Instant,
    try_swap: impl Fn() -> Try,
    pause: impl Fn(Duration) -> Pause,
) -> Result<T, StoreError> {
    let mut answer = try_swap().await;
    for failures in 1..QUICK_TRIES {
        if answer.is_ok() || Instant::now() + pause_after(failures) >= start_by {
            break;
        }
        pause(pause_after(failures)).await;
        answer = try_swap().await;
    }
    answer
}

/// By when a try of a renewal, a save or a release must have left the queue.
pub(super) fn holder_starts_by() -> Instant {
    Instant::now() + HOLDERS_PATIENCE
}

/// When a holder tries again. The pauses shrink as the lease runs out, so that a store which comes back just in
/// time is still reached in time.
pub(super) fn holder_retries_at(failures: usize, lease_ends: Instant) -> Instant {
    let now = Instant::now();
    let longest = lease_ends.checked_duration_since(now).map_or(Duration::MAX, |left| (left / 2).max(SHORTEST_PAUSE));
    now + pause_after(failures).min(longest)
}

//! The retries that a budget allows each second whatever the traffic, and the line for them. It has no clock or lock.

use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);

/// Its times are on a clock of its own, which runs ahead as earned retries pay for those in line.
#[derive(Debug, Default)]
pub(super) struct Floor {
    /// When it will be full again. Each retry that it pays for moves this later.
    full_at: Duration,
    ahead_by: Duration,
}

/// A retry that has been paid for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Booking {
    /// The longest that it must wait for its turn.
    pub(crate) wait: Duration,
    /// That turn, by the floor's clock.
    pub(super) due: Duration,
}

impl Floor {
    /// Books a retry, if that needs no wait or one that is shorter than `patience`.
    pub(super) fn take(&mut self, per_second: u32, now: Duration, patience: Duration) -> Option<Booking> {
        let now = now.saturating_add(self.ahead_by);
        let later = now.max(self.full_at).saturating_add(SECOND.checked_div(per_second)?);
        let due = later.saturating_sub(SECOND);
        let wait = due.saturating_sub(now);
        (wait.is_zero() || wait < patience).then(|| {
            self.full_at = later;
            Booking { wait, due }
        })
    }

    /// Moves the whole line up by one turn for each time that `pay` succeeds, until nobody in it has to wait.
    pub(super) fn move_up(&mut self, per_second: u32, now: Duration, mut pay: impl FnMut() -> bool) {
        let Some(turn) = SECOND.checked_div(per_second).filter(|turn| !turn.is_zero()) else { return };
        while !self.time_until(self.full_at.saturating_sub(SECOND), now).is_zero() && pay() {
            self.ahead_by = self.ahead_by.saturating_add(turn);
        }
    }

    pub(super) fn time_until(&self, due: Duration, now: Duration) -> Duration {
        due.saturating_sub(now.saturating_add(self.ahead_by))
    }
}

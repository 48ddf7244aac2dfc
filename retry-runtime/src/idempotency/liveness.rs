//! Leases in the memory store, which need no renewals.

use std::{sync::OnceLock, time::Duration};

/// Lets the memory store see that a holder is alive. Renewals from a real thread could not keep up
/// with virtual time.
#[derive(Debug)]
pub(super) struct Liveness {
    lease: Duration,
    lease_ends: OnceLock<Duration>,
}

impl Liveness {
    pub(super) fn new(lease: Duration) -> Self {
        Self { lease, lease_ends: OnceLock::new() }
    }

    /// Notes that the holder has gone, and when its lease ends.
    pub(super) fn set_end(&self, lease_ends: Duration) {
        let _already_ended = self.lease_ends.set(lease_ends);
    }

    /// Whether the claim still stands at `now`.
    pub(super) fn holds_at(&self, now: Duration) -> bool {
        self.end().is_none_or(|end| now < end)
    }

    /// When to ask again whether the claim stands.
    pub(super) fn next_check(&self, now: Duration) -> Duration {
        self.end().unwrap_or(now.saturating_add(self.lease))
    }

    /// When the lease ends, once the holder has gone.
    fn end(&self) -> Option<Duration> {
        self.lease_ends.get().copied()
    }
}

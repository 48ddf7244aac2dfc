//! How much of a limit is taken, and when to warn of that.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// A warning is given at the first of these shares of a limit, and again only after a fall below the second.
const WARNING_PERCENT: u128 = 80;
const CALM_PERCENT: u128 = 70;

/// An amount of records, and of the bytes in them and their keys.
#[derive(Clone, Copy, Default)]
pub(in crate::idempotency) struct Size {
    pub(in crate::idempotency) records: usize,
    pub(in crate::idempotency) bytes: usize,
}

impl Size {
    /// Whether either measure has reached `percent` of its limit.
    fn has_reached(self, percent: u128, limit: Self) -> bool {
        let reached = |used: usize, limit: usize| used as u128 * 100 >= limit as u128 * percent;
        reached(self.records, limit.records) || reached(self.bytes, limit.bytes)
    }
}

/// Each call writes to it, so it has a cache line to itself.
#[repr(align(64))]
pub(super) struct Usage {
    limit: Size,
    records: AtomicUsize,
    bytes: AtomicUsize,
    has_warned: AtomicBool,
}

impl Usage {
    pub(super) fn within(limit: Size) -> Self {
        Self { limit, records: 0.into(), bytes: 0.into(), has_warned: false.into() }
    }

    /// Adds `size`, unless the limit has been reached already.
    pub(super) fn try_add(&self, size: Size) -> bool {
        let is_full = self.add(size).has_reached(100, self.limit);
        if is_full {
            self.subtract(size);
        }
        !is_full
    }

    pub(super) fn left(&self) -> Size {
        let (limit, used) = (self.limit, self.size());
        Size { records: limit.records.saturating_sub(used.records), bytes: limit.bytes.saturating_sub(used.bytes) }
    }

    /// Gives the size before.
    pub(super) fn add(&self, size: Size) -> Size {
        Size {
            records: self.records.fetch_add(size.records, Relaxed),
            bytes: self.bytes.fetch_add(size.bytes, Relaxed),
        }
    }

    pub(super) fn subtract(&self, size: Size) {
        self.records.fetch_sub(size.records, Relaxed);
        self.bytes.fetch_sub(size.bytes, Relaxed);
    }

    /// Counts a record as `after` bytes in place of `before`.
    pub(super) fn resize(&self, before: usize, after: usize) {
        self.bytes.fetch_add(after.wrapping_sub(before), Relaxed);
    }

    /// Whether it is nearly full, and that has not been said since it last was calm.
    pub(super) fn is_warning_due(&self) -> bool {
        if !self.has_warned.load(Relaxed) {
            return self.size().has_reached(WARNING_PERCENT, self.limit);
        }
        if !self.size().has_reached(CALM_PERCENT, self.limit) {
            self.has_warned.store(false, Relaxed);
        }
        false
    }

    /// The size to warn of, for the one caller that is to do so.
    pub(super) fn take_warning(&self) -> Option<Size> {
        (self.is_warning_due() && !self.has_warned.swap(true, Relaxed)).then(|| self.size())
    }

    fn size(&self) -> Size {
        Size { records: self.records.load(Relaxed), bytes: self.bytes.load(Relaxed) }
    }
}

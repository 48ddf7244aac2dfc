//! A swap that owns its data, so that it can outlive its caller.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use crate::{
    digest::Digest,
    idempotency::swap::{Priority, Swap},
    sync::lock,
};

/// One swap through all of its tries.
pub(in crate::idempotency) struct Operation {
    key: String,
    expected: Vec<u8>,
    accepts_absent: bool,
    replacement: Option<Vec<u8>>,
    ttl: Duration,
    caller: Option<Digest>,
    priority: Priority,
    /// When it was made, in real time and by its caller's clock.
    made: (Instant, Duration),
    last_sent: Mutex<Instant>,
    unanswered_tries: AtomicUsize,
}

impl Operation {
    pub(in crate::idempotency) fn new(swap: &Swap<'_>) -> Arc<Self> {
        let now = Instant::now();
        Arc::new(Self {
            key: swap.key.to_owned(),
            expected: swap.expected.to_vec(),
            accepts_absent: swap.accepts_absent,
            replacement: swap.replacement.map(<[u8]>::to_vec),
            ttl: swap.ttl,
            caller: swap.caller,
            priority: swap.priority,
            made: (now, swap.now),
            last_sent: Mutex::new(now),
            unanswered_tries: AtomicUsize::new(0),
        })
    }

    pub(in crate::idempotency) fn swap(&self) -> Swap<'_> {
        // Real time is kept out of the others, since their caller's clock may be a virtual one.
        let waited = if self.is_renewal() { self.made.0.elapsed() } else { Duration::ZERO };
        Swap {
            key: &self.key,
            digest: None,
            expected: &self.expected,
            accepts_absent: self.accepts_absent,
            replacement: self.replacement.as_deref(),
            ttl: self.ttl,
            now: self.made.1.saturating_add(waited),
            caller: self.caller,
            holder: None,
            priority: self.priority,
        }
    }

    pub(super) fn priority(&self) -> Priority {
        self.priority
    }

    pub(in crate::idempotency) fn is_renewal(&self) -> bool {
        matches!(self.priority, Priority::Renewal { .. })
    }

    /// When the latest try left the queue. A lease that it has won began no earlier.
    pub(in crate::idempotency) fn last_sent(&self) -> Instant {
        *lock(&self.last_sent)
    }

    pub(super) fn note_sent(&self, now: Instant) {
        *lock(&self.last_sent) = now;
    }

    /// Whether the store may have made the swap, or may yet, although no try has said so.
    pub(in crate::idempotency) fn may_have_landed(&self) -> bool {
        self.unanswered_tries.load(SeqCst) > 0
    }

    /// Notes that the store has been handed a try.
    pub(in crate::idempotency) fn note_asked(&self) {
        self.unanswered_tries.fetch_add(1, SeqCst);
    }

    /// Notes that a try has ended in a way that says whether the swap was made.
    pub(in crate::idempotency) fn note_answered(&self) {
        self.unanswered_tries.fetch_sub(1, SeqCst);
    }
}

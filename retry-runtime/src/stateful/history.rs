//! What the table tells a call.

use alloc::sync::Arc;

use crate::backoff::WaitHistory;

/// What earlier calls have left under a key.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyHistory {
    pub(crate) attempts: u32,
    /// How many of them came before the latest that made progress.
    pub(crate) attempts_before_progress: u32,
    pub(crate) state: KeyState,
    pub(crate) last_error: Option<Arc<str>>,
    pub(crate) waits: WaitHistory,
    /// Whether the last failure has counted against a breaker.
    pub(crate) was_counted_by_breaker: bool,
    /// Whether a call that has made one of those attempts is still under way.
    pub(crate) is_held: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum KeyState {
    /// The key is new, or its last attempt failed and another may follow.
    #[default]
    MayRetry,
    /// The last attempt has not reported: it is running, or it panicked or was cancelled.
    Unreported,
    /// The last attempt failed, and no more are allowed.
    Exhausted,
    /// Nobody knows what the last attempt has done, so none may follow.
    InDoubt,
}

/// The counts that were dropped or not kept for lack of room.
#[derive(Clone, Copy, Default)]
pub(crate) struct Evictions {
    pub(crate) count: u64,
    pub(crate) is_warning_due: bool,
}

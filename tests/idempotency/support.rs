//! What the tests share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use retry_runtime::{
    RetryError, StoreError,
    idempotency::{IdempotencyStore, Swap, Swapped},
};

pub type Store = Arc<dyn IdempotencyStore>;

/// Long enough that a busy machine does not lose it by accident.
pub const LEASE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PayError {
    #[error("declined")]
    Declined,
    #[error("the gateway timed out")]
    Timeout,
    #[error("runtime")]
    Retry(#[from] RetryError),
}

pub const IN_PROGRESS: PayError = PayError::Retry(RetryError::InProgress);

/// The text of a `RetryError::Store`. Any other result fails the test.
#[track_caller]
pub fn store_error<T: std::fmt::Debug>(result: Result<T, PayError>) -> String {
    match result {
        Err(PayError::Retry(RetryError::Store(error))) => error.to_string(),
        other => panic!("expected a store error, got {other:?}"),
    }
}

#[derive(Debug, Default)]
pub struct Charges(AtomicU32);

impl Charges {
    /// Makes one, and gives its number.
    pub fn make(&self) -> u32 {
        self.0.fetch_add(1, SeqCst) + 1
    }

    pub fn count(&self) -> u32 {
        self.0.load(SeqCst)
    }
}

/// A store of the user's own: another, behind a plug.
pub struct Plugged {
    inner: Store,
    is_down: AtomicBool,
    pub refused: Charges,
}

impl Plugged {
    pub fn new(inner: &Store) -> Arc<Self> {
        Arc::new(Self { inner: Arc::clone(inner), is_down: AtomicBool::new(false), refused: Charges::default() })
    }

    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, SeqCst);
    }
}

impl IdempotencyStore for Plugged {
    fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        if self.is_down.load(SeqCst) {
            self.refused.make();
            return Err(StoreError::new("unplugged"));
        }
        self.inner.swap(swap)
    }
}

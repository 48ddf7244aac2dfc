//! What the tests share.

use std::{
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use retry_runtime::{
    RetryError, StoreError,
    idempotency::{self, IdempotencyStore, Page, Swap, Swapped},
};

/// A store together with its backend, which a test can then look into or put another around.
pub struct WithBackend<B: ?Sized> {
    pub backend: Arc<B>,
    store: idempotency::Store,
}

pub type Store = WithBackend<dyn IdempotencyStore>;

impl Store {
    pub fn ours(store: impl IdempotencyStore + Into<idempotency::Store> + Clone) -> Self {
        Self { backend: Arc::new(store.clone()), store: store.into() }
    }

    pub fn users(backend: impl IdempotencyStore) -> Self {
        wrapped(backend).erased()
    }
}

impl<B: IdempotencyStore> WithBackend<B> {
    pub fn erased(&self) -> Store {
        WithBackend { backend: self.backend.clone(), store: self.store.clone() }
    }
}

pub fn wrapped<B: IdempotencyStore>(backend: B) -> WithBackend<B> {
    let backend = Arc::new(backend);
    WithBackend { store: idempotency::Store::new(Arc::clone(&backend)), backend }
}

impl<B: ?Sized> Clone for WithBackend<B> {
    fn clone(&self) -> Self {
        Self { backend: Arc::clone(&self.backend), store: self.store.clone() }
    }
}

impl<B: ?Sized> Deref for WithBackend<B> {
    type Target = idempotency::Store;

    fn deref(&self) -> &idempotency::Store {
        &self.store
    }
}

impl<B: ?Sized> From<WithBackend<B>> for idempotency::Store {
    fn from(both: WithBackend<B>) -> Self {
        both.store
    }
}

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
pub const IN_DOUBT: PayError = PayError::Retry(RetryError::InDoubt);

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
    inner: Arc<dyn IdempotencyStore>,
    is_down: AtomicBool,
    pub refused: Charges,
}

impl Plugged {
    pub fn new(inner: &Store) -> WithBackend<Self> {
        wrapped(Self {
            inner: Arc::clone(&inner.backend),
            is_down: AtomicBool::new(false),
            refused: Charges::default(),
        })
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

    fn scan(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        self.inner.scan(prefix, cursor)
    }
}

//! Where the attempts of a stream leave an item for its reader.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use crate::error::RetryError;

/// The attempts return `Pending` as soon as they have left something here, and go on only when the reader polls again.
pub struct Outlet<Item>(Arc<Mutex<Handover<Item>>>);

pub(crate) struct Handover<Item> {
    pub(crate) item: Option<Item>,
    /// Set while the caller of an `async fn` waits to be given the stream.
    pub(crate) awaits_opening: bool,
    /// Set while the reader has its turn. The time from this moment until it polls again does not count.
    pub(crate) uncounted_from: Option<Duration>,
    /// Set if a template's stream reconnects. It makes the last item of one that gives that up.
    pub(crate) reconnects: Option<fn(RetryError) -> Item>,
}

impl<Item> Outlet<Item> {
    /// One for the reader, and one for the attempts.
    pub(super) fn pair() -> (Self, Self) {
        let empty = Handover { item: None, awaits_opening: false, uncounted_from: None, reconnects: None };
        let shared = Arc::new(Mutex::new(empty));
        (Self(Arc::clone(&shared)), Self(shared))
    }

    pub(crate) fn handover(&self) -> MutexGuard<'_, Handover<Item>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

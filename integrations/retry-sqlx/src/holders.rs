//! The keys that this process's own transactions hold. A duplicate learns of them without taking a connection.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::watch;

/// Each key has a channel that says whether its transaction is being rolled back, and that closes when it has ended.
#[derive(Default)]
pub(crate) struct Holders(Mutex<HashMap<String, watch::Receiver<bool>>>);

/// One key's entry, which is removed when this is dropped.
pub(crate) struct Hold {
    holders: Arc<Holders>,
    key: String,
    is_ending: watch::Sender<bool>,
}

impl Holders {
    /// Waits out a holder that is being rolled back, so that a cancelled call's key is free for the very next.
    pub(crate) async fn is_held(&self, key: &str) -> bool {
        loop {
            let Some(mut is_ending) = self.keys().get(key).cloned() else { return false };
            if !*is_ending.borrow_and_update() {
                return true;
            }
            let _has_ended = is_ending.changed().await;
        }
    }

    /// `None` if the key is held already.
    pub(crate) fn hold(self: &Arc<Self>, key: &str) -> Option<Hold> {
        let mut keys = self.keys();
        let Entry::Vacant(entry) = keys.entry(key.to_owned()) else { return None };
        let (is_ending, receiver) = watch::channel(false);
        entry.insert(receiver);
        Some(Hold { holders: Arc::clone(self), key: key.to_owned(), is_ending })
    }

    fn keys(&self) -> MutexGuard<'_, HashMap<String, watch::Receiver<bool>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Hold {
    pub(crate) fn start_ending(&self) {
        self.is_ending.send_replace(true);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.holders.keys().remove(&self.key);
    }
}

//! The keys that this process's own transactions hold. A duplicate learns of them without taking a connection.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct Holders {
    keys: Mutex<HashMap<Arc<str>, Holder>>,
    /// One signal serves all keys, since few calls ever wait for it.
    rolled_back: Notify,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Holder {
    Running,
    RollingBack,
}

/// One key's entry, which is removed when this is dropped.
pub(crate) struct Hold {
    holders: Arc<Holders>,
    key: Arc<str>,
}

impl Holders {
    pub(crate) fn of(&self, key: &str) -> Option<Holder> {
        self.keys().get(key).copied()
    }

    /// Waits until no holder of the key is being rolled back, and says whether another has taken its place.
    pub(crate) async fn is_held_after_rollback(&self, key: &str) -> bool {
        loop {
            let rolled_back = self.rolled_back.notified();
            match self.of(key) {
                Some(Holder::RollingBack) => rolled_back.await,
                holder => return holder.is_some(),
            }
        }
    }

    /// `None` if the key is held already.
    pub(crate) fn hold(self: &Arc<Self>, key: &str) -> Option<Hold> {
        let (key, mut keys) = (Arc::<str>::from(key), self.keys());
        let Entry::Vacant(entry) = keys.entry(Arc::clone(&key)) else { return None };
        entry.insert(Holder::Running);
        Some(Hold { holders: Arc::clone(self), key })
    }

    fn keys(&self) -> MutexGuard<'_, HashMap<Arc<str>, Holder>> {
        self.keys.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Hold {
    pub(crate) fn start_ending(&self) {
        self.holders.keys().insert(Arc::clone(&self.key), Holder::RollingBack);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let holder = self.holders.keys().remove(&self.key);
        if holder == Some(Holder::RollingBack) {
            self.holders.rolled_back.notify_waiters();
        }
    }
}

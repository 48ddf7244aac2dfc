//! The attempts that each `stateful` key has had.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, Hash, RandomState},
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{Isolated, lock};

const MAX_KEYS: usize = 10_000;
/// Counted from the end of the key's last wait.
const KEY_LIFETIME: Duration = Duration::from_hours(24);

/// 128 bits of keyed hash stand for a key, so its size and its type do not matter.
type Digest = [u64; 2];

/// The keys of one function or template. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct StatefulTable {
    inner: Arc<Inner>,
}

#[derive(Debug, Default)]
struct Inner {
    hashers: [RandomState; 2],
    keys: Isolated<Mutex<Keys>>,
}

#[derive(Debug, Default)]
struct Keys {
    entries: HashMap<Digest, Entry>,
    stalest_first: BTreeMap<u64, Digest>,
    touches: u64,
}

#[derive(Debug)]
struct Entry {
    history: History,
    touch: u64,
    expires: Duration,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    pub(crate) attempts: u32,
    pub(crate) standing: Standing,
    pub(crate) last_error: Option<Arc<str>>,
    pub(crate) waits: crate::engine::Waits,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Standing {
    #[default]
    MayRetry,
    /// The last attempt has not reported: it is running, or it panicked or was cancelled.
    Unreported,
    Exhausted,
}

/// One key in its table.
#[derive(Debug)]
pub struct StatefulKey {
    table: StatefulTable,
    digest: Digest,
}

impl StatefulTable {
    /// Names a key, without touching the table.
    pub fn key<K: Hash + ?Sized>(&self, key: &K) -> StatefulKey {
        StatefulKey { table: self.clone(), digest: self.inner.hashers.each_ref().map(|hasher| hasher.hash_one(key)) }
    }
}

impl StatefulKey {
    /// Changes the key's history in one atomic step. A key with no attempts takes no room.
    pub(crate) fn update<R>(&self, now: Duration, change: impl FnOnce(&mut History) -> R) -> R {
        self.table.inner.keys.with(|keys| {
            let mut keys = lock(keys);
            let mut history = keys
                .remove(self.digest)
                .filter(|entry| now < entry.expires)
                .map(|entry| entry.history)
                .unwrap_or_default();
            let answer = change(&mut history);
            if history.attempts > 0 {
                keys.insert(self.digest, history, now);
            }
            answer
        })
    }

    pub(crate) fn clear(&self) {
        self.table.inner.keys.with(|keys| lock(keys).remove(self.digest));
    }
}

impl Keys {
    fn remove(&mut self, digest: Digest) -> Option<Entry> {
        let entry = self.entries.remove(&digest)?;
        self.stalest_first.remove(&entry.touch);
        Some(entry)
    }

    fn insert(&mut self, digest: Digest, history: History, now: Duration) {
        if self.entries.len() >= MAX_KEYS
            && let Some((_, stalest)) = self.stalest_first.pop_first()
        {
            self.entries.remove(&stalest);
        }
        self.touches += 1;
        let expires = now.saturating_add(history.waits.previous.unwrap_or_default()).saturating_add(KEY_LIFETIME);
        self.stalest_first.insert(self.touches, digest);
        self.entries.insert(digest, Entry { history, touch: self.touches, expires });
    }
}

//! The attempts that each `stateful` key has had, carried from one call to the next.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, Hash, RandomState},
    sync::{Arc, Mutex},
    time::Duration,
};

use crate::{backoff::WaitHistory, sync::lock, time::Isolated};

const MAX_KEYS: usize = 10_000;
/// How long a key is remembered, counted from the end of its last wait.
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

/// A map that drops its least recently used key when it is full.
#[derive(Debug, Default)]
struct Keys {
    entries: HashMap<Digest, Entry>,
    by_last_use: BTreeMap<u64, Digest>,
    uses: u64,
}

#[derive(Debug)]
struct Entry {
    history: KeyHistory,
    last_use: u64,
    expires: Duration,
}

/// What earlier calls have left under a key.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyHistory {
    pub(crate) attempts: u32,
    pub(crate) state: KeyState,
    pub(crate) last_error: Option<Arc<str>>,
    pub(crate) waits: WaitHistory,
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
    /// Counts an attempt before it runs, so that a panic counts too. Returns the history from before it.
    pub(crate) fn count_attempt(&self, now: Duration) -> KeyHistory {
        self.update(now, |history| {
            let before = history.clone();
            history.attempts = history.attempts.saturating_add(1);
            history.state = KeyState::Unreported;
            before
        })
    }

    /// Takes back [`Self::count_attempt`], for an attempt that was refused before it ran.
    pub(crate) fn uncount_attempt(&self, now: Duration, state_before: KeyState) {
        self.update(now, |history| {
            history.attempts = history.attempts.saturating_sub(1);
            history.state = state_before;
        });
    }

    /// Records how the key stands now that attempt number `failed.attempts` has failed.
    pub(crate) fn record_failure(&self, now: Duration, failed: KeyHistory) {
        self.update(now, |history| {
            // Calls with one key can overlap. A late failure must not undo exhaustion, or report for a newer attempt.
            history.state = match (history.state, failed.state) {
                (KeyState::Exhausted, _) | (_, KeyState::Exhausted) => KeyState::Exhausted,
                _ if history.attempts > failed.attempts => KeyState::Unreported,
                (_, state) => state,
            };
            history.last_error = failed.last_error;
            history.waits = failed.waits;
        });
    }

    /// Marks the key as exhausted again, so that the next call tries the recovery and not the body.
    pub(crate) fn restore_exhaustion(&self, now: Duration, attempts: u32, last_error: Option<Arc<str>>) {
        self.update(now, |history| {
            history.attempts = attempts;
            history.state = KeyState::Exhausted;
            history.last_error = last_error;
        });
    }

    /// Forgets the key, so that the next call with it is a first attempt.
    pub(crate) fn clear(&self) {
        self.table.inner.keys.with(|keys| lock(keys).remove(self.digest));
    }

    /// Changes the key's history in one atomic step. A key with no attempts takes no room.
    fn update<R>(&self, now: Duration, change: impl FnOnce(&mut KeyHistory) -> R) -> R {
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
}

impl Keys {
    fn remove(&mut self, digest: Digest) -> Option<Entry> {
        let entry = self.entries.remove(&digest)?;
        self.by_last_use.remove(&entry.last_use);
        Some(entry)
    }

    fn insert(&mut self, digest: Digest, history: KeyHistory, now: Duration) {
        if self.entries.len() >= MAX_KEYS
            && let Some((_, oldest)) = self.by_last_use.pop_first()
        {
            self.entries.remove(&oldest);
        }
        self.uses += 1;
        let expires = now.saturating_add(history.waits.previous.unwrap_or_default()).saturating_add(KEY_LIFETIME);
        self.by_last_use.insert(self.uses, digest);
        self.entries.insert(digest, Entry { history, last_use: self.uses, expires });
    }
}

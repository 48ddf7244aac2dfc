//! A bounded map from keys to their histories.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::history::{Evictions, KeyHistory, KeyState};
use crate::{
    digest::{Digest, DigestMap},
    keyed::TURNS_PER_EVICTION,
};

/// How long a key is remembered, counted from the end of its last wait.
const KEY_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// A table that is too small drops a key in nearly every call, so the warning is not repeated sooner than this.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// One run of attempts under a key, from the first until the key is cleared.
///
/// Its address tells it from the key's later rounds. Each call that has made one of its attempts holds a clone.
#[derive(Debug, Default)]
pub(super) struct Round;

#[derive(Debug, Default)]
pub(super) struct Entry {
    pub(super) history: KeyHistory,
    pub(super) round: Arc<Round>,
}

/// A map with room for a limited number of keys. Those in doubt take none of it and never expire, since a key that is
/// forgotten runs again.
#[derive(Debug, Default)]
pub(super) struct Table {
    entries: DigestMap<Stored>,
    /// The keys that are not in doubt.
    by_last_use: BTreeMap<u64, Digest>,
    uses: u64,
    /// How many new keys have found no room since one was dropped.
    turned_away: u32,
    next_warning: Duration,
}

#[derive(Debug)]
struct Stored {
    entry: Entry,
    last_use: u64,
    expires: Duration,
}

impl Table {
    pub(super) fn get(&self, digest: Digest) -> Option<&Entry> {
        self.entries.get(&digest).map(|stored| &stored.entry)
    }

    /// Removes a key, and gives its entry unless that had expired by `now`.
    pub(super) fn take(&mut self, digest: Digest, now: Duration) -> Option<Entry> {
        let stored = self.entries.remove(&digest)?;
        self.by_last_use.remove(&stored.last_use);
        (now < stored.expires).then_some(stored.entry)
    }

    pub(super) fn remove(&mut self, digest: Digest) {
        self.take(digest, Duration::MAX);
    }

    /// Adds a key that is not in the table, as the most recently used.
    pub(super) fn put(&mut self, digest: Digest, entry: Entry, now: Duration) {
        self.uses += 1;
        let expires = if entry.history.state == KeyState::InDoubt {
            Duration::MAX
        } else {
            self.by_last_use.insert(self.uses, digest);
            now.saturating_add(entry.history.waits.previous.unwrap_or_default()).saturating_add(KEY_LIFETIME)
        };
        self.entries.insert(digest, Stored { entry, last_use: self.uses, expires });
    }

    /// Adds a key that is not in the table. A full table takes only one new key in [`TURNS_PER_EVICTION`], in the place of
    /// the least recently used. If it took each, a queue with one message too many would never have any exhausted.
    pub(super) fn put_if_room(&mut self, digest: Digest, entry: Entry, capacity: u32, now: Duration) -> Evictions {
        let mut count = 0;
        let mut may_evict = self.turned_away >= TURNS_PER_EVICTION - 1 || entry.history.attempts > 1;
        while self.by_last_use.len() >= capacity as usize {
            let Some(&oldest) = self.by_last_use.values().next() else { break };
            // A config may have lowered the capacity.
            let is_surplus = self.by_last_use.len() > capacity as usize;
            if !(is_surplus || self.entries[&oldest].expires <= now || std::mem::take(&mut may_evict)) {
                break;
            }
            count += u64::from(self.take(oldest, now).is_some());
            self.turned_away = 0;
        }
        if self.by_last_use.len() < capacity as usize {
            self.put(digest, entry, now);
        } else {
            (count, self.turned_away) = (count + 1, self.turned_away + 1);
        }
        let is_warning_due = count > 0 && now >= self.next_warning;
        if is_warning_due {
            self.next_warning = now.saturating_add(WARNING_INTERVAL);
        }
        Evictions { count, is_warning_due }
    }
}

//! Records by key and by expiry.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::shards::ShardedMap;
use crate::idempotency::{liveness::Liveness, swap::Swap};

#[derive(Default)]
pub(super) struct Table {
    by_key: ShardedMap<Entry>,
    soonest_first: BTreeSet<(Duration, Arc<str>)>,
    bytes: usize,
}

struct Entry {
    record: Box<[u8]>,
    /// When the record expires. For a claim, it is when to ask `holder` whether the claim still stands.
    expires: Duration,
    /// For a claim, whether its holder lives, and the length of its lease.
    holder: Option<(Arc<Liveness>, Duration)>,
}

/// An amount of records, and of the bytes in them and their keys.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub(super) records: usize,
    pub(super) bytes: usize,
}

impl Size {
    /// Whether either measure has reached `percent` of its limit.
    pub(super) fn has_reached(self, percent: u128, limit: Self) -> bool {
        let reached = |used: usize, limit: usize| used as u128 * 100 >= limit as u128 * percent;
        reached(self.records, limit.records) || reached(self.bytes, limit.bytes)
    }
}

impl Table {
    pub(super) fn size(&self) -> Size {
        Size { records: self.soonest_first.len(), bytes: self.bytes }
    }

    /// The key's record, unless that has expired.
    pub(super) fn get(&self, key: &str, now: Duration) -> Option<&[u8]> {
        let entry = self.by_key.get(key)?;
        let is_live = entry.holder.as_ref().map_or(now < entry.expires, |(liveness, _)| liveness.holds_at(now));
        is_live.then_some(&entry.record)
    }

    /// Makes the swap's write, whatever the key holds.
    pub(super) fn write(&mut self, swap: &Swap<'_>) {
        let earlier = self.remove(swap.key);
        let Some(record) = swap.replacement else { return };
        let holder = swap.holder.map(|liveness| (Arc::clone(liveness), swap.ttl()));
        let entry = Entry { record: record.into(), expires: swap.now.saturating_add(swap.ttl()), holder };
        self.insert(earlier.map_or_else(|| swap.key.into(), |(key, _)| key), entry);
    }

    /// Drops the record that is most overdue, or extends it if it is a claim that still stands.
    /// Returns whether any record was overdue.
    pub(super) fn sweep_one(&mut self, now: Duration) -> bool {
        let overdue = self
            .soonest_first
            .first()
            .filter(|(expires, _)| *expires < now || (*expires == now && now < Duration::MAX));
        let Some((key, entry)) = overdue.map(|(_, key)| Arc::clone(key)).and_then(|key| self.remove(&key)) else {
            return false;
        };
        if let Some((liveness, lease)) = entry.holder.as_ref().filter(|(liveness, _)| liveness.holds_at(now)) {
            let expires = liveness.end().unwrap_or(now.saturating_add(*lease));
            self.insert(key, Entry { expires, ..entry });
        }
        true
    }

    fn insert(&mut self, key: Arc<str>, entry: Entry) {
        self.bytes += key.len() + entry.record.len();
        self.soonest_first.insert((entry.expires, Arc::clone(&key)));
        self.by_key.insert(key, entry);
    }

    fn remove(&mut self, key: &str) -> Option<(Arc<str>, Entry)> {
        let (key, entry) = self.by_key.remove_entry(key)?;
        self.bytes -= key.len() + entry.record.len();
        self.soonest_first.remove(&(entry.expires, Arc::clone(&key)));
        Some((key, entry))
    }
}

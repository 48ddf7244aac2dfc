//! The store in this process's memory.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{
    liveness::Liveness,
    store::{IdempotencyStore, Swap, Swapped},
};
use crate::{error::StoreError, sync::lock, time::PerFunction};

/// How many expired records each swap removes. Two outpace the one that it may add, and no call pays for a backlog.
const SWEPT_PER_CALL: usize = 2;

/// Idempotency records for one process. Clones share them.
///
/// It is bounded, and never evicts a live record: when it is full, calls with a new key end with
/// `RetryError::Store`. Records expire by the system's clock, or in tests by a virtual or paused one.
#[derive(Clone)]
pub struct MemoryStore {
    max_records: usize,
    max_bytes: usize,
    records: Arc<Mutex<Records>>,
}

#[derive(Default)]
struct Records {
    by_key: HashMap<Arc<str>, Entry>,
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

impl Entry {
    fn is_live(&self, now: Duration) -> bool {
        self.holder.as_ref().map_or(now < self.expires, |(liveness, _)| liveness.holds_at(now))
    }
}

impl MemoryStore {
    /// An empty store for 1,000,000 records or 256 MiB of keys and records.
    #[must_use]
    pub fn new() -> Self {
        Self::with_limits(1_000_000, 256 << 20)
    }

    /// An empty store that takes no new key once it has this many records or bytes. A call that
    /// already holds its key can always save its result.
    #[must_use]
    pub fn with_limits(max_records: usize, max_bytes: usize) -> Self {
        Self { max_records, max_bytes, records: Arc::default() }
    }

    /// The store that `idempotent(..)` uses when it is given none.
    #[must_use]
    pub fn shared() -> Self {
        static SHARED: PerFunction<MemoryStore> = PerFunction::empty();
        (*SHARED.get(Self::new)).clone()
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore")
            .field("max_records", &self.max_records)
            .field("max_bytes", &self.max_bytes)
            .finish_non_exhaustive()
    }
}

impl IdempotencyStore for MemoryStore {
    fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        let mut records = lock(&self.records);
        for _ in 0..SWEPT_PER_CALL {
            records.sweep_one(swap.now);
        }
        let current = records.by_key.get(swap.key).filter(|entry| entry.is_live(swap.now)).map(|entry| &*entry.record);
        if !swap.accepts(current) {
            return Ok(Swapped::Refused(current.map(<[u8]>::to_vec)));
        }
        let is_new = current.is_none();
        let key = records.remove(swap.key).map_or_else(|| swap.key.into(), |(key, _)| key);
        let Some(record) = swap.replacement else { return Ok(Swapped::Done) };
        while is_new && (records.by_key.len() >= self.max_records || records.bytes >= self.max_bytes) {
            if !records.sweep_one(swap.now) {
                return Err(StoreError::new(
                    "the memory store is full; give it higher limits, or the keys a shorter `ttl`",
                ));
            }
        }
        let holder = swap.holder.map(|liveness| (Arc::clone(liveness), swap.ttl()));
        records.insert(key, Entry { record: record.into(), expires: swap.now.saturating_add(swap.ttl()), holder });
        Ok(Swapped::Done)
    }

    fn is_in_process(&self) -> bool {
        true
    }
}

impl Records {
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

    /// Drops the record that is most overdue, or extends it if it is a claim that still stands.
    /// Returns whether any record was overdue.
    fn sweep_one(&mut self, now: Duration) -> bool {
        let overdue = self
            .soonest_first
            .first()
            .filter(|(expires, _)| *expires < now || (*expires == now && now < Duration::MAX));
        let Some((key, entry)) = overdue.map(|(_, key)| Arc::clone(key)).and_then(|key| self.remove(&key)) else {
            return false;
        };
        if let Some((liveness, lease)) = &entry.holder
            && liveness.holds_at(now)
        {
            let expires = liveness.end().unwrap_or(now.saturating_add(*lease));
            self.insert(key, Entry { expires, ..entry });
        }
        true
    }
}

//! The records under one lock, by key and by expiry.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::rooms::Room;
use crate::{
    digest::{Digest, DigestMap},
    idempotency::{liveness::Liveness, swap::Swap},
};

#[derive(Default)]
pub(super) struct Shard {
    by_key: DigestMap<Entry>,
    /// Claims come and go at once, and are few, so they are quicker to find apart from the others.
    claims: SoonestFirst,
    others: SoonestFirst,
}

type SoonestFirst = BTreeSet<(Duration, Digest)>;

pub(super) struct Entry {
    pub(super) record: Box<[u8]>,
    /// The bytes of the key and the record.
    pub(super) bytes: usize,
    pub(super) room: Option<Arc<Room>>,
    /// When the record expires. For a claim, it is when to ask `holder` whether the claim still stands.
    pub(super) expires: Duration,
    /// For a claim, whether its holder lives.
    holder: Option<Arc<Liveness>>,
}

impl Entry {
    pub(super) fn new(swap: &Swap<'_>, record: &[u8], room: Option<Arc<Room>>) -> Self {
        let (bytes, expires) = (swap.key.len() + record.len(), swap.now.saturating_add(swap.ttl()));
        Self { record: record.into(), bytes, room, expires, holder: swap.holder.cloned() }
    }

    pub(super) fn is_live(&self, now: Duration) -> bool {
        self.holder.as_ref().map_or(now < self.expires, |holder| holder.holds_at(now))
    }
}

impl Shard {
    pub(super) fn get(&self, key: Digest) -> Option<&Entry> {
        self.by_key.get(&key)
    }

    /// The key must have no entry.
    pub(super) fn insert(&mut self, key: Digest, entry: Entry) {
        self.queue_of(&entry).insert((entry.expires, key));
        self.by_key.insert(key, entry);
    }

    pub(super) fn remove(&mut self, key: Digest) -> Option<Entry> {
        let entry = self.by_key.remove(&key)?;
        self.queue_of(&entry).remove(&(entry.expires, key));
        Some(entry)
    }

    pub(super) fn next_expiry(&self) -> Option<Duration> {
        self.soonest().map(|(expires, _)| expires)
    }

    /// Takes out the record that is most overdue. If that is a claim which still stands, it is extended instead.
    pub(super) fn take_expired(&mut self, now: Duration) -> Option<Entry> {
        let (_, key) = self.soonest().filter(|(expires, _)| *expires <= now)?;
        let entry = self.remove(key)?;
        let Some(holder) = entry.holder.as_ref().filter(|holder| holder.holds_at(now)) else { return Some(entry) };
        self.insert(key, Entry { expires: holder.next_check(now), ..entry });
        None
    }

    fn soonest(&self) -> Option<(Duration, Digest)> {
        self.claims.first().into_iter().chain(self.others.first()).min().copied()
    }

    fn queue_of(&mut self, entry: &Entry) -> &mut SoonestFirst {
        if entry.holder.is_some() { &mut self.claims } else { &mut self.others }
    }
}

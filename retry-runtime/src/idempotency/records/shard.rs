//! The records under one lock, by key and by expiry.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
    sync::Arc,
    time::Duration,
};

use super::{rooms::Room, shares::Charge};
use crate::{
    digest::{Digest, DigestMap},
    idempotency::{liveness::Liveness, swap::Swap},
};

#[derive(Default)]
pub(super) struct Shard {
    by_key: DigestMap<Entry>,
    /// The text of each key whose record may be a doubt. No other is ever asked for.
    listed: DigestMap<Box<str>>,
    /// Claims come and go at once, and are few. The soonest comes first.
    claims: VecDeque<Expiry>,
    /// The others mostly stay until they expire. One that goes sooner leaves its expiry here, to be passed over.
    others: BinaryHeap<Reverse<Expiry>>,
}

type Expiry = (Duration, Digest);

/// The expiries of records that have gone may outnumber the records by this many, before they are cleared out.
const SPARE_EXPIRIES: usize = 64;

pub(super) struct Entry {
    pub(super) record: Box<[u8]>,
    /// The bytes of the key and the record, as far as they count toward the limits.
    pub(super) bytes: usize,
    pub(super) room: Option<Arc<Room>>,
    pub(super) charge: Option<Box<Charge>>,
    /// When the record expires. For a claim, it is when to ask `holder` whether the claim still stands.
    pub(super) expires: Duration,
    /// For a claim, whether its holder lives.
    holder: Option<Arc<Liveness>>,
}

impl Entry {
    pub(super) fn new(swap: &Swap<'_>, record: &[u8], room: Option<Arc<Room>>) -> Self {
        let (bytes, expires) = (swap.key.len() + record.len(), swap.now.saturating_add(swap.ttl()));
        Self { record: record.into(), bytes, room, charge: None, expires, holder: swap.holder.cloned() }
    }

    pub(super) fn is_live(&self, now: Duration) -> bool {
        self.holder.as_ref().map_or(now < self.expires, |holder| holder.holds_at(now))
    }
}

impl Shard {
    pub(super) fn get_mut(&mut self, key: Digest) -> Option<&mut Entry> {
        self.by_key.get_mut(&key)
    }

    /// It takes the place of any entry that the key has.
    pub(super) fn insert(&mut self, key: Digest, entry: Entry) {
        let (expiry, is_claim) = ((entry.expires, key), entry.holder.is_some());
        if let Some(earlier) = self.by_key.insert(key, entry) {
            self.forget_expiry(key, &earlier);
        }
        if is_claim {
            self.claims.insert(self.place_of_claim(expiry), expiry);
        } else {
            self.others.push(Reverse(expiry));
            if self.others.len() > 2 * self.by_key.len() + SPARE_EXPIRIES {
                self.rebuild_others();
            }
        }
    }

    /// Keeps the key's `text` for listings, or with `None` forgets it.
    pub(super) fn set_listed(&mut self, key: Digest, text: Option<&str>) {
        match text {
            Some(text) => _ = self.listed.entry(key).or_insert_with(|| text.into()),
            None => _ = self.listed.remove(&key),
        }
    }

    pub(super) fn listed(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.listed.iter().filter_map(|(key, text)| Some((&**text, self.by_key.get(key)?)))
    }

    pub(super) fn remove(&mut self, key: Digest) -> Option<Entry> {
        self.set_listed(key, None);
        self.by_key.remove(&key).inspect(|entry| self.forget_expiry(key, entry))
    }

    /// No record expires before this.
    pub(super) fn next_expiry(&self) -> Option<Duration> {
        self.soonest().map(|(expires, _)| expires)
    }

    /// Deals with the expiry that is most overdue, and gives the record if that ends one. A claim which still stands is
    /// extended instead.
    pub(super) fn take_expired(&mut self, now: Duration) -> Option<Entry> {
        let expiry @ (expires, key) = self.soonest().filter(|(expires, _)| *expires <= now)?;
        if self.others.peek() == Some(&Reverse(expiry)) {
            self.others.pop();
        }
        self.by_key.get(&key).filter(|entry| entry.expires == expires)?;
        let entry = self.remove(key)?;
        let Some(holder) = entry.holder.as_ref().filter(|holder| holder.holds_at(now)) else { return Some(entry) };
        self.insert(key, Entry { expires: holder.next_check(now), ..entry });
        None
    }

    fn soonest(&self) -> Option<Expiry> {
        self.claims.front().into_iter().chain(self.others.peek().map(|other| &other.0)).min().copied()
    }

    fn forget_expiry(&mut self, key: Digest, entry: &Entry) {
        if entry.holder.is_some() {
            self.claims.remove(self.place_of_claim((entry.expires, key)));
        }
    }

    fn place_of_claim(&self, expiry: Expiry) -> usize {
        self.claims.partition_point(|other| *other < expiry)
    }

    #[cold]
    fn rebuild_others(&mut self) {
        let others = self.by_key.iter().filter(|(_, entry)| entry.holder.is_none());
        self.others = others.map(|(key, entry)| Reverse((entry.expires, *key))).collect();
    }
}

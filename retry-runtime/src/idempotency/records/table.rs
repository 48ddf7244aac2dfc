//! All of a memory store's records: a swap on them, and winning back the room of those that have expired.

use std::{
    iter,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use super::{
    rooms::{Room, Rooms},
    shard::{Entry, Shard},
    shares::Shares,
    usage::{Size, Usage},
};
use crate::{
    digest::Digest,
    error::{StoreError, StoreErrorKind},
    idempotency::{
        key,
        page::Page,
        pending::Pending,
        record,
        swap::{Answer, Swap, Swapped, digest_of},
    },
    observe::telemetry,
    sync::lock,
};

/// Threads seldom meet at one of these, and none grows large enough to stall its callers when it moves its entries.
const SHARDS: usize = 1 << u8::BITS;
/// One sweep deals with this many expiries in each shard at most, so that only a call with no room pays for a backlog.
const SWEPT_PER_SHARD: usize = 4;
/// While there is room, a record may be overdue for this long, so that one sweep finds many.
const GRACE: Duration = Duration::from_secs(1);
/// All rooms together hold as much as this many full ones, since names can be made at run time.
const FULL_ROOMS: usize = 8;

/// The alignment keeps it off the cache line of its `Arc`'s counts, which each call writes to.
#[repr(align(64))]
pub(in crate::idempotency) struct Records {
    shards: Box<[Mutex<Shard>]>,
    total: Arc<Usage>,
    rooms: Option<Arc<Rooms>>,
    shares: Shares,
    /// No record expires before this, in milliseconds. During a sweep, that holds only for the shards swept so far.
    next_expiry: AtomicU64,
    sweeping: Mutex<()>,
    pub(in crate::idempotency) holders: Arc<Pending>,
}

/// Why a new key has not been taken.
enum NoRoom {
    InStore,
    ForCaller,
}

impl Records {
    pub(in crate::idempotency) fn within(limit: Size) -> Self {
        Self {
            shards: iter::repeat_with(Mutex::default).take(SHARDS).collect(),
            total: Arc::new(Usage::within(limit)),
            rooms: None,
            shares: Shares::default(),
            next_expiry: u64::MAX.into(),
            sweeping: Mutex::default(),
            holders: Arc::default(),
        }
    }

    pub(in crate::idempotency) fn with_a_room_for_each_name(limit: Size) -> Self {
        let all = Self::within(Size { records: limit.records * FULL_ROOMS, bytes: limit.bytes * FULL_ROOMS });
        Self { rooms: Some(Rooms::new(limit, Arc::clone(&all.total))), ..all }
    }

    pub(in crate::idempotency) fn swap(&self, swap: &Swap<'_>) -> Answer {
        if swap.now.checked_sub(GRACE).is_some_and(|then| self.may_have_expired(then)) {
            if let Ok(_turn) = self.sweeping.try_lock() {
                self.sweep_shards(swap.now);
            }
        }
        let key = swap.digest.unwrap_or_else(|| digest_of(swap.key));
        loop {
            match self.try_swap(key, swap) {
                Ok(swapped) => return Ok(swapped),
                Err(_) if self.sweep(swap.now) => {}
                // Another thread's sweep may have made room.
                Err(_) => return self.try_swap(key, swap).map_err(|lack| full(&lack)),
            }
        }
    }

    /// One shard's records that may be doubts. The cursor is the shard's number.
    pub(in crate::idempotency) fn scan(&self, prefix: &str, cursor: Option<&str>, now: Duration) -> Page {
        let number = cursor.and_then(|cursor| cursor.parse::<u8>().ok()).unwrap_or(0);
        let shard = lock(&self.shards[usize::from(number)]);
        let found = shard.listed().filter(|(key, entry)| key.starts_with(prefix) && entry.is_live(now));
        let records = found.map(|(key, entry)| (key.to_owned(), entry.record.to_vec())).collect();
        Page::new(records, number.checked_add(1).map(|next| next.to_string()))
    }

    fn try_swap(&self, key: Digest, swap: &Swap<'_>) -> Result<Swapped, NoRoom> {
        let mut shard = lock(&self.shards[usize::from(key.shard())]);
        let earlier = shard.get_mut(key);
        let has_entry = earlier.is_some();
        let current = earlier.filter(|entry| entry.is_live(swap.now));
        if !swap.accepts(current.as_ref().map(|entry| &*entry.record)) {
            return Ok(Swapped::Refused(current.map(|entry| entry.record.to_vec())));
        }
        let entry = match (current, swap.replacement) {
            // A call that holds its key can always save its result.
            (Some(earlier), Some(record)) => {
                let mut entry = Entry::new(swap, record, earlier.room.take());
                entry.charge = earlier.charge.take();
                // Results that take their caller past its share do not count against the others.
                let left = self.left(entry.room.as_deref());
                if entry.charge.as_mut().is_some_and(|charge| self.shares.resize(charge, entry.bytes, left)) {
                    entry.bytes = entry.bytes.min(earlier.bytes);
                }
                self.usages(entry.room.as_deref()).for_each(|usage| usage.resize(earlier.bytes, entry.bytes));
                entry
            }
            (_, record) => {
                has_entry.then(|| shard.remove(key)).flatten().inspect(|earlier| self.release(earlier));
                let Some(record) = record else { return Ok(Swapped::Done) };
                let room = self.rooms.as_ref().map(|rooms| rooms.named(key::name_in(swap.key)));
                self.admit(Entry::new(swap, record, room), swap.caller)?
            }
        };
        let crowded = self.usages(entry.room.as_deref()).any(Usage::is_warning_due).then(|| entry.room.clone());
        self.note_expiry(entry.expires);
        shard.set_listed(key, record::may_be_doubt(&entry.record).then_some(swap.key));
        shard.insert(key, entry);
        drop(shard);
        if let Some(room) = crowded {
            self.warn(room.as_deref(), swap);
        }
        Ok(Swapped::Done)
    }

    /// The limits that a record in `room` counts toward.
    fn usages<'a>(&'a self, room: Option<&'a Room>) -> impl Iterator<Item = &'a Usage> {
        room.map(|room| &room.usage).into_iter().chain([&*self.total])
    }

    /// What is left under the nearest of those limits.
    fn left(&self, room: Option<&Room>) -> Size {
        let nearer = |a: Size, b: Size| Size { records: a.records.min(b.records), bytes: a.bytes.min(b.bytes) };
        self.usages(room).map(Usage::left).reduce(nearer).unwrap_or_default()
    }

    fn admit(&self, mut entry: Entry, caller: Option<Digest>) -> Result<Entry, NoRoom> {
        let (size, room) = (Size { records: 1, bytes: entry.bytes }, entry.room.as_deref());
        let share = caller.map(|caller| (caller, self.left(room)));
        if room.is_some_and(|room| !room.usage.try_add(size)) {
            return Err(NoRoom::InStore);
        }
        if !self.total.try_add(size) {
            room.inspect(|room| room.usage.subtract(size));
            return Err(NoRoom::InStore);
        }
        let Some((caller, left)) = share else { return Ok(entry) };
        entry.charge = self.shares.try_add(caller, entry.bytes, left);
        if entry.charge.is_none() {
            self.release(&entry);
            return Err(NoRoom::ForCaller);
        }
        Ok(entry)
    }

    fn release(&self, entry: &Entry) {
        self.usages(entry.room.as_deref()).for_each(|usage| usage.subtract(Size { records: 1, bytes: entry.bytes }));
        entry.charge.as_ref().inspect(|charge| self.shares.subtract(charge));
    }

    /// Logs that a limit is nearly reached, unless that is only by records which have expired.
    #[cold]
    fn warn(&self, room: Option<&Room>, swap: &Swap<'_>) {
        for usage in self.usages(room) {
            while usage.is_warning_due() && self.sweep(swap.now) {}
            if let Some(Size { records, bytes }) = usage.take_warning() {
                telemetry::store_nearly_full(key::name_in(swap.key), records, bytes);
            }
        }
    }

    /// Sweeps, unless no record can have expired. Returns whether any was overdue, so that another sweep may find more.
    fn sweep(&self, now: Duration) -> bool {
        let _turn = lock(&self.sweeping);
        self.may_have_expired(now) && self.sweep_shards(now)
    }

    #[cold]
    fn sweep_shards(&self, now: Duration) -> bool {
        self.next_expiry.store(u64::MAX, Relaxed);
        let mut had_overdue = false;
        for shard in &self.shards {
            let mut shard = lock(shard);
            had_overdue |= shard.next_expiry().is_some_and(|expires| expires <= now);
            (0..SWEPT_PER_SHARD).filter_map(|_| shard.take_expired(now)).for_each(|entry| self.release(&entry));
            shard.next_expiry().inspect(|expires| self.note_expiry(*expires));
        }
        had_overdue
    }

    fn may_have_expired(&self, now: Duration) -> bool {
        millis(now) >= self.next_expiry.load(Relaxed)
    }

    /// The caller holds the lock of the record's shard, so a sweep either finds the record or has begun before this.
    fn note_expiry(&self, expires: Duration) {
        if !self.may_have_expired(expires) {
            self.next_expiry.fetch_min(millis(expires), Relaxed);
        }
    }
}

fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

fn full(lack: &NoRoom) -> StoreError {
    let what = match lack {
        NoRoom::InStore => "the memory store is full",
        NoRoom::ForCaller => "this caller's share of the memory store is full",
    };
    StoreError::of(StoreErrorKind::Full, format_args!("{what}; give it higher limits, or the keys a shorter `ttl`"))
}

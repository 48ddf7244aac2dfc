//! A bounded table with one breaker or budget for each key. A budget is treated as a breaker that is always closed.

use std::{collections::VecDeque, mem, sync::Mutex};

use crate::{
    digest::{Digest, DigestMap},
    sync::lock,
};

/// How many breakers that are in use one new key passes over. It keeps the lock short when all of them are.
const MOST_PASSED_OVER: usize = 64;

/// A full table gives up a key that is counting failures for only one new key in this many. Keys that come round in turn
/// then stay long enough to reach their limit, and those that never come again still make way.
pub(crate) const TURNS_PER_EVICTION: u32 = 32;

/// What the table asks of a member, to choose which one to drop.
pub(crate) trait Member: Clone {
    fn is_held_elsewhere(&self) -> bool;

    fn is_closed(&self) -> bool {
        true
    }

    fn has_failures(&self) -> bool {
        false
    }

    /// Whether it would let the next call through, though it is not closed.
    fn awaits_probe(&self) -> bool {
        false
    }
}

#[derive(Debug)]
pub(crate) struct Table<B> {
    entries: Mutex<Entries<B>>,
}

/// Each key stands in one of the two queues. The one at the front has gone longest without being looked at.
#[derive(Debug)]
struct Entries<B> {
    by_key: DigestMap<Entry<B>>,
    closed: VecDeque<Digest>,
    /// Those that were not closed when they were last looked at.
    open: VecDeque<Digest>,
    /// How many times a newer key has been dropped in the place of one that is counting failures.
    spared: u32,
}

#[derive(Debug)]
struct Entry<B> {
    member: B,
    /// Whether a call has asked for it since it was last looked at.
    was_used: bool,
    /// Whether only the call that made it has asked for it.
    is_new: bool,
}

impl<B> Default for Table<B> {
    fn default() -> Self {
        let entries =
            Entries { by_key: DigestMap::default(), closed: VecDeque::new(), open: VecDeque::new(), spared: 0 };
        Self { entries: Mutex::new(entries) }
    }
}

impl<B: Member> Table<B> {
    /// The key's breaker, which `new` makes if there is none.
    pub(crate) fn get(&self, digest: Digest, capacity: usize, new: impl FnOnce() -> B) -> B {
        let mut entries = lock(&self.entries);
        if let Some(entry) = entries.by_key.get_mut(&digest) {
            (entry.was_used, entry.is_new) = (true, false);
            return entry.member.clone();
        }
        let is_full = entries.by_key.len() >= capacity;
        // A config can lower the capacity, and the table then shrinks by one for each new key.
        for _ in 0..usize::from(is_full) + usize::from(entries.by_key.len() > capacity) {
            entries.drop_one();
        }
        let member = new();
        entries.by_key.insert(digest, Entry { member: member.clone(), was_used: false, is_new: true });
        entries.closed.push_back(digest);

        // Hosts that are down and never called again must not crowd out the ones that are still counting failures.
        let is_crowded = is_full && entries.open.len() > capacity / 2;
        let suspect = entries.turn_open_queue().filter(|_| is_crowded);
        // The clock that `awaits_probe` reads may be the user's.
        drop(entries);
        if let Some((digest, _)) = suspect.filter(|(_, member)| member.awaits_probe()) {
            lock(&self.entries).drop_if_newest_open(digest);
        }
        member
    }

    pub(crate) fn members(&self) -> Vec<B> {
        lock(&self.entries).by_key.values().map(|entry| entry.member.clone()).collect()
    }
}

impl<B: Member> Entries<B> {
    /// Drops a breaker that is closed and idle if it finds one. Otherwise it drops one that is closed, or an open one
    /// if those are the most: new keys must have room to count their failures.
    fn drop_one(&mut self) {
        let (mut passed_over, half) = (0, self.by_key.len() / 2);
        while let Some(digest) = self.closed.pop_front() {
            let Some(entry) = self.by_key.get_mut(&digest) else { continue };
            if !entry.member.is_closed() {
                self.open.push_back(digest);
                continue;
            }
            let is_crowded = self.open.len() > half;
            let is_busy = entry.member.is_held_elsewhere() || (is_crowded && entry.member.has_failures());
            let may_pass = passed_over < MOST_PASSED_OVER.min(2 * self.closed.len());
            if !mem::take(&mut entry.was_used) && !(is_busy && (may_pass || is_crowded)) {
                let victim = if entry.member.has_failures() { self.in_place_of(digest) } else { digest };
                self.by_key.remove(&victim);
                return;
            }
            self.closed.push_back(digest);
            passed_over += usize::from(is_busy);
            if is_busy && !may_pass && is_crowded {
                break;
            }
        }
        if let Some(digest) = self.open.pop_front() {
            self.by_key.remove(&digest);
        }
    }

    /// Takes the key to drop out of the closed queue: mostly one that has only just come, and now and then `counting` itself.
    fn in_place_of(&mut self, counting: Digest) -> Digest {
        self.spared = (self.spared + 1) % TURNS_PER_EVICTION;
        let newest = |may_go: fn(&B) -> bool| {
            let is_new = |entry: &Entry<B>| entry.is_new && entry.member.is_closed() && may_go(&entry.member);
            self.closed
                .iter()
                .rev()
                .take(MOST_PASSED_OVER)
                .position(|digest| self.by_key.get(digest).is_some_and(is_new))
        };
        let place = newest(|member| !member.is_held_elsewhere()).or_else(|| newest(|member| !member.has_failures()));
        let place = place.filter(|_| self.spared > 0);
        let Some(victim) = place.and_then(|place| self.closed.remove(self.closed.len() - 1 - place)) else {
            return counting;
        };
        self.closed.push_front(counting);
        victim
    }

    /// Moves the first of the open queue to the back of the queue that it now belongs in. Gives it if it is still open,
    /// and no call has asked for it in a whole turn.
    fn turn_open_queue(&mut self) -> Option<(Digest, B)> {
        let digest = self.open.pop_front()?;
        let entry = self.by_key.get_mut(&digest)?;
        if entry.member.is_closed() {
            self.closed.push_back(digest);
            return None;
        }
        self.open.push_back(digest);
        (!mem::take(&mut entry.was_used)).then(|| (digest, entry.member.clone()))
    }

    /// Drops what `turn_open_queue` gave, unless another call has come in between.
    fn drop_if_newest_open(&mut self, digest: Digest) {
        if self.open.back() == Some(&digest) && self.by_key.get(&digest).is_some_and(|entry| !entry.was_used) {
            self.open.pop_back();
            self.by_key.remove(&digest);
        }
    }
}

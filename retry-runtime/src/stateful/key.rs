//! What one call does with its key. Calls with the same key can overlap, so each change is one atomic step.

use std::{
    hash::Hash,
    sync::{Arc, Mutex, Weak},
    thread,
    time::Duration,
};

use super::{
    history::{Evictions, KeyHistory, KeyState},
    table::{Entry, Round, Table},
};
use crate::{
    digest::{Digest, Digester},
    sync::lock,
    time::Isolated,
};

/// The keys of one function or template. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct StatefulTable {
    inner: Arc<Inner>,
}

#[derive(Debug, Default)]
struct Inner {
    digester: Digester,
    table: Isolated<Mutex<Table>>,
}

impl StatefulTable {
    /// Names a key for one call, without touching the table.
    pub fn key<K: Hash + ?Sized>(&self, key: &K) -> StatefulKey {
        let digest = self.inner.digester.digest(key);
        StatefulKey { table: self.clone(), digest, call: Mutex::default() }
    }
}

/// One call's use of a key. It is dropped when that call ends.
#[derive(Debug)]
pub struct StatefulKey {
    table: StatefulTable,
    digest: Digest,
    call: Mutex<CallUse>,
}

#[derive(Debug, Default)]
struct CallUse {
    /// The round that this call has seen. What it does later must not touch another.
    round: Weak<Round>,
    /// Set once this call has made an attempt, so that the round is not cleared as exhausted while the call lasts.
    held: Option<Arc<Round>>,
    ends_round: bool,
}

impl CallUse {
    fn has_seen(&self, entry: &Entry) -> bool {
        self.round.as_ptr() == Arc::as_ptr(&entry.round)
    }
}

impl StatefulKey {
    /// What earlier calls have left under the key.
    pub(crate) fn look_up(&self, now: Duration) -> KeyHistory {
        self.locked(|table, call| {
            let Some(entry) = table.take(self.digest, now) else { return KeyHistory::default() };
            let history = KeyHistory { is_held: Arc::strong_count(&entry.round) > 1, ..entry.history.clone() };
            call.round = Arc::downgrade(&entry.round);
            table.put(self.digest, entry, now);
            history
        })
    }

    /// Counts an attempt before it runs, so that a panic counts too.
    ///
    /// Gives `None`, and counts nothing, if another call has changed the key since `look_up` gave `seen`.
    pub(crate) fn count_attempt(&self, seen: &KeyHistory, capacity: u32, now: Duration) -> Option<Evictions> {
        self.locked(|table, call| {
            let current = table.get(self.digest).map(|entry| (entry.history.attempts, entry.history.state));
            if current.unwrap_or_default() != (seen.attempts, seen.state) {
                return None;
            }
            let mut entry = table.take(self.digest, now).unwrap_or_default();
            entry.history.attempts = seen.attempts.saturating_add(1);
            entry.history.state = KeyState::Unreported;
            call.round = Arc::downgrade(&entry.round);
            call.held = Some(Arc::clone(&entry.round));
            Some(table.put_if_room(self.digest, entry, capacity, now))
        })
    }

    /// Records how the key stands now that attempt number `failed.attempts` has failed.
    pub(crate) fn record_failure(&self, now: Duration, failed: KeyHistory) {
        self.locked(|table, call| {
            let Some(mut entry) = table.take(self.digest, now) else { return };
            if call.has_seen(&entry) {
                // A late failure must not undo a doubt or exhaustion, or report for a newer attempt.
                let state = match (entry.history.state, failed.state) {
                    (KeyState::InDoubt, _) => KeyState::InDoubt,
                    (KeyState::Exhausted, _) | (_, KeyState::Exhausted) => KeyState::Exhausted,
                    (newer, _) if entry.history.attempts > failed.attempts => newer,
                    (_, state) => state,
                };
                entry.history = KeyHistory { attempts: entry.history.attempts, state, ..failed };
            }
            table.put(self.digest, entry, now);
        });
    }

    /// Forgets the key, so that the next call with it is a first attempt.
    pub(crate) fn clear(&self) {
        self.locked(|table, _| table.remove(self.digest));
    }

    /// As [`Self::clear`], after an error, which does not undo another call's doubt.
    pub(crate) fn clear_unless_in_doubt(&self) {
        self.locked(|table, _| {
            if table.get(self.digest).is_some_and(|entry| entry.history.state != KeyState::InDoubt) {
                table.remove(self.digest);
            }
        });
    }

    /// Records that nobody knows what this call's attempt has done, even if the table has had no room for its count, or has lost it.
    pub(crate) fn record_doubt(&self) {
        self.locked(|table, call| {
            let new = || Entry { round: call.held.clone().unwrap_or_default(), ..Entry::default() };
            // The time does not matter to a doubt.
            let mut entry = table.take(self.digest, Duration::ZERO).unwrap_or_else(new);
            entry.history.state = KeyState::InDoubt;
            table.put(self.digest, entry, Duration::ZERO);
        });
    }

    /// Says whether the key is to be forgotten if the call now ends without a panic.
    pub(crate) fn set_ends_round(&self, ends_round: bool) {
        lock(&self.call).ends_round = ends_round;
    }

    fn locked<R>(&self, action: impl FnOnce(&mut Table, &mut CallUse) -> R) -> R {
        self.table.inner.table.with(|table| action(&mut lock(table), &mut lock(&self.call)))
    }
}

impl Drop for StatefulKey {
    fn drop(&mut self) {
        if !lock(&self.call).ends_round || thread::panicking() {
            return;
        }
        self.locked(|table, call| {
            call.held = None;
            // While another call that made an attempt is under way, a new round would let overlapping calls pass the limit.
            let is_over = |entry: &Entry| call.has_seen(entry) && Arc::strong_count(&entry.round) == 1;
            if table.get(self.digest).is_some_and(is_over) {
                table.remove(self.digest);
            }
        });
    }
}

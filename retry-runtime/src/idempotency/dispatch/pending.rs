//! The saves and releases that a store has yet to take, which `flush` waits for.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use futures_channel::oneshot;

use crate::sync::lock;

#[derive(Default)]
pub(super) struct PendingWrites(Mutex<State>);

#[derive(Default)]
struct State {
    writes: BTreeSet<u64>,
    writes_begun: u64,
    flushes: Vec<Flush>,
}

/// A caller who waits for the writes up to `last_write`. Later ones do not count, or under load it would never end.
struct Flush {
    last_write: u64,
    lost_saves: usize,
    reply: oneshot::Sender<usize>,
}

/// One write, which is pending until this is dropped.
pub(in crate::idempotency) struct PendingWrite {
    all: Arc<PendingWrites>,
    number: u64,
    has_unsaved_record: bool,
}

impl PendingWrites {
    pub(super) fn begin(self: &Arc<Self>, has_record: bool) -> PendingWrite {
        let mut state = lock(&self.0);
        state.writes_begun += 1;
        let number = state.writes_begun;
        state.writes.insert(number);
        PendingWrite { all: Arc::clone(self), number, has_unsaved_record: has_record }
    }

    /// Waits for the writes that are pending now, and gives the number of saves among them that were lost.
    pub(super) fn flush(&self) -> impl Future<Output = usize> + use<> {
        let (reply, lost_saves) = oneshot::channel();
        let mut state = lock(&self.0);
        if let Some(&last_write) = state.writes.last() {
            state.flushes.push(Flush { last_write, lost_saves: 0, reply });
        }
        async { lost_saves.await.unwrap_or(0) }
    }
}

impl PendingWrite {
    pub(in crate::idempotency) fn succeed(mut self) {
        self.has_unsaved_record = false;
    }
}

impl Drop for PendingWrite {
    fn drop(&mut self) {
        let mut state = lock(&self.all.0);
        state.writes.remove(&self.number);
        for flush in &mut state.flushes {
            flush.lost_saves += usize::from(self.has_unsaved_record && self.number <= flush.last_write);
        }
        let oldest = state.writes.first().copied().unwrap_or(u64::MAX);
        let ended: Vec<_>;
        (ended, state.flushes) = state.flushes.drain(..).partition(|flush| flush.last_write < oldest);
        drop(state);
        for flush in ended {
            let _ = flush.reply.send(flush.lost_saves);
        }
    }
}

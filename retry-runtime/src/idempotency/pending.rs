//! What `flush` waits for: the calls that hold a key, or the writes that a store has yet to take.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use futures_channel::oneshot;

use crate::sync::lock;

#[derive(Default)]
pub(super) struct Pending(Mutex<State>);

#[derive(Default)]
struct State {
    numbers: BTreeSet<u64>,
    begun: u64,
    /// Each waits for the numbers up to its own. Later ones do not count, or under load it would never end.
    waiters: Vec<(u64, oneshot::Sender<()>)>,
}

/// One call or write, which is pending until this is dropped.
pub(super) struct Ticket {
    all: Arc<Pending>,
    number: u64,
}

/// Those that were pending at one moment.
pub(super) struct Batch {
    all: Arc<Pending>,
    last: u64,
}

impl Pending {
    pub(super) fn begin(self: &Arc<Self>) -> Ticket {
        let mut state = lock(&self.0);
        state.begun += 1;
        let number = state.begun;
        state.numbers.insert(number);
        Ticket { all: Arc::clone(self), number }
    }

    pub(super) fn so_far(self: &Arc<Self>) -> Batch {
        Batch { all: Arc::clone(self), last: lock(&self.0).begun }
    }
}

impl Batch {
    pub(super) async fn ended(&self) {
        let (waiter, woken) = oneshot::channel();
        {
            let mut state = lock(&self.all.0);
            if state.numbers.first().is_none_or(|oldest| *oldest > self.last) {
                return;
            }
            state.waiters.retain(|(_, waiter)| !waiter.is_canceled());
            state.waiters.push((self.last, waiter));
        }
        let _dropped = woken.await;
    }

    pub(super) fn still_pending(&self) -> usize {
        lock(&self.all.0).numbers.range(..=self.last).count()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = lock(&self.all.0);
        state.numbers.remove(&self.number);
        let oldest = state.numbers.first().copied().unwrap_or(u64::MAX);
        let ended: Vec<_>;
        (ended, state.waiters) = state.waiters.drain(..).partition(|(last, _)| *last < oldest);
        // Dropping a sender wakes its waiter, which must not find the lock held.
        drop(state);
        drop(ended);
    }
}

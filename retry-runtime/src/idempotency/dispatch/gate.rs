//! How much may be on its way to a store at once, and what goes next.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use futures_channel::oneshot;

use crate::{idempotency::swap::Priority, sync::lock};

/// A semaphore that admits in order of priority, and keeps half of its room from newcomers.
///
/// So a store that is busy takes on no more keys than it can renew, and claims that hang leave room for saves.
pub(in crate::idempotency) struct Gate {
    capacity: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The serial number keeps those of one priority in the order of their arrival.
    waiting: BTreeMap<(Priority, u64), (Share, oneshot::Sender<Pass>)>,
    arrivals: u64,
    used: usize,
    used_by_newcomers: usize,
}

#[derive(Clone, Copy)]
struct Share {
    weight: usize,
    is_newcomer: bool,
}

/// A share of a gate's room, which goes back on drop.
pub(in crate::idempotency) struct Pass {
    gate: Arc<Gate>,
    share: Share,
}

impl Gate {
    pub(in crate::idempotency) fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity, state: Mutex::default() })
    }

    /// Joins the queue. Dropping the receiver leaves it.
    pub(super) fn enter(self: &Arc<Self>, priority: Priority, weight: usize) -> oneshot::Receiver<Pass> {
        let (sender, receiver) = oneshot::channel();
        let share = Share { weight, is_newcomer: priority == Priority::Newcomer };
        self.admit_after(|state| {
            state.arrivals += 1;
            state.waiting.insert((priority, state.arrivals), (share, sender));
        });
        receiver
    }

    /// Applies `change`, then admits from the head of the queue for as long as there is room.
    fn admit_after(self: &Arc<Self>, change: impl FnOnce(&mut State)) {
        let mut admitted = Vec::new();
        let mut guard = lock(&self.state);
        let state = &mut *guard;
        change(state);
        // While holders keep the head of the queue, newcomers who have left would pile up behind them.
        while let Some(oldest) = state.oldest_newcomer_if_gone() {
            state.waiting.remove(&oldest);
        }
        while let Some(next) = state.waiting.first_entry() {
            let (share, sender) = next.get();
            if sender.is_canceled() {
                next.remove();
                continue;
            }
            if state.used >= self.capacity || (share.is_newcomer && state.used_by_newcomers >= self.capacity / 2) {
                break;
            }
            state.used += share.weight;
            state.used_by_newcomers += share.weight_as_newcomer();
            admitted.push(next.remove());
        }
        drop(guard);
        for (share, sender) in admitted {
            // A pass that comes too late is dropped, which gives its room to the next.
            let _ = sender.send(Pass { gate: Arc::clone(self), share });
        }
    }
}

impl State {
    fn oldest_newcomer_if_gone(&self) -> Option<(Priority, u64)> {
        let (key, (_, sender)) = self.waiting.range((Priority::Newcomer, 0)..).next()?;
        sender.is_canceled().then_some(*key)
    }
}

impl Share {
    fn weight_as_newcomer(self) -> usize {
        if self.is_newcomer { self.weight } else { 0 }
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.gate.admit_after(|state| {
            state.used -= self.share.weight;
            state.used_by_newcomers -= self.share.weight_as_newcomer();
        });
    }
}

//! Timers on virtual time. They need no help from an executor: the earliest one moves the clock.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    sync::{Arc, Mutex},
    task::{Poll, Waker},
    time::Duration,
};

use super::yielding::yield_now;
use crate::sync::lock;

/// How many times a timer yields to other work before it moves the clock.
const TURNS_BEFORE_JUMP: u32 = 16;

/// When a timer is due, and a serial number that orders the timers due at one time.
type Slot = (Duration, u64);

#[derive(Clone, Debug, Default)]
pub(super) struct Timeline(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    now: Duration,
    next_id: u64,
    timers: BTreeMap<Slot, Waker>,
}

impl Timeline {
    pub(super) fn now(&self) -> Duration {
        lock(&self.0).now
    }

    pub(super) fn advance(&self, duration: Duration) {
        self.change(|state| state.now = state.now.saturating_add(duration));
    }

    pub(super) fn timer(&self, duration: Duration) -> impl Future<Output = ()> + use<> {
        let mut state = lock(&self.0);
        state.next_id += 1;
        Timer { timeline: self.clone(), slot: (state.now.saturating_add(duration), state.next_id) }.run()
    }

    /// Applies `change`, then wakes the earliest timer, whose turn it may now be.
    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.0);
        change(&mut state);
        let earliest = state.timers.values().next().cloned();
        drop(state);
        if let Some(waker) = earliest {
            waker.wake();
        }
    }
}

struct Timer {
    timeline: Timeline,
    slot: Slot,
}

impl Timer {
    async fn run(self) {
        for _ in 0..TURNS_BEFORE_JUMP {
            if self.due_or_earliest().await {
                return;
            }
            yield_now().await;
        }
        self.due_or_earliest().await;
        self.timeline.change(|state| state.now = state.now.max(self.slot.0));
    }

    /// Ends with `true` once this timer is due, or with `false` once no other is due before it.
    fn due_or_earliest(&self) -> impl Future<Output = bool> {
        poll_fn(|cx| {
            let mut state = lock(&self.timeline.0);
            state.timers.insert(self.slot, cx.waker().clone());
            let due = state.now >= self.slot.0;
            if due || state.timers.keys().next() == Some(&self.slot) { Poll::Ready(due) } else { Poll::Pending }
        })
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.timeline.change(|state| drop(state.timers.remove(&self.slot)));
    }
}

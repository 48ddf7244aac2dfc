//! The calls that wait at one throttle, and the places of those that it has let in.
//!
//! Nothing runs in the background. Whichever call looks at the line lets in all whose turn has come.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
    time::Duration,
};

use super::pace::{Pace, SharedPause};
use crate::{
    held::{Hold, Thing},
    sync::lock,
};

#[derive(Clone, Debug, Default)]
pub(super) struct Line(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    pace: Pace,
    running: u32,
    calls: u64,
    waiting: BTreeMap<Rank, Waiter>,
    /// Those that have been let in, and have yet to notice.
    admitted: BTreeSet<Rank>,
    /// They are woken, or dropped, once the lock is released.
    to_wake: Vec<Waker>,
}

/// A call inside an attempt comes first, or it could wait behind one that waits for that attempt's place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    needs_place: bool,
    number: u64,
}

#[derive(Debug, Default)]
struct Waiter {
    waker: Option<Waker>,
    is_woken: bool,
    was_held_up: bool,
}

impl Line {
    /// The number of a new call, which it keeps for all its attempts.
    pub(super) fn next_number(&self) -> u64 {
        self.change(|state| {
            state.calls += 1;
            state.calls
        })
    }

    pub(super) fn join(&self, number: u64, max_concurrent: u32) -> InLine {
        let rank = Rank { needs_place: !self.place().is_held_around(), number };
        self.change(|state| state.waiting.insert(rank, Waiter::default()));
        InLine { line: self.clone(), rank, max_concurrent }
    }

    /// Has all callers wait for `hint`, which an attempt has been given after it left its place.
    pub(super) fn pause(&self, now: Duration, hint: Duration) {
        self.change(|state| state.pace.count_refusal(now, Some(hint), state.pace.pauses()));
    }

    pub(super) fn is_limiting(&self) -> bool {
        lock(&self.0).pace.is_limiting()
    }

    fn place(&self) -> Thing {
        Thing::Place { line: Arc::as_ptr(&self.0).addr() }
    }

    fn change<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = lock(&self.0);
        let (result, to_wake) = (change(&mut state), mem::take(&mut state.to_wake));
        drop(state);
        to_wake.into_iter().for_each(Waker::wake);
        result
    }
}

impl State {
    fn admit_those_due(&mut self, now: Duration, max_concurrent: u32) {
        let before = self.waiting.len();
        while let Some(first) = self.waiting.first_entry() {
            if now < self.pace.next_start() || (first.key().needs_place && self.running >= max_concurrent) {
                break;
            }
            let (rank, waiter) = first.remove_entry();
            self.pace.start_attempt(now, waiter.was_held_up);
            self.running += u32::from(rank.needs_place);
            self.admitted.insert(rank);
            self.to_wake.extend(waiter.waker);
        }
        if self.waiting.len() < before {
            self.wake_first();
        }
    }

    /// The first in line keeps the time for all.
    fn wake_first(&mut self) {
        if let Some(first) = self.waiting.values_mut().next() {
            first.is_woken = true;
            self.to_wake.extend(first.waker.take());
        }
    }

    fn free_place(&mut self, rank: Rank) {
        self.running -= u32::from(rank.needs_place);
        self.wake_first();
    }
}

/// A call's stay in the line. Dropping it leaves the line.
pub(super) struct InLine {
    line: Line,
    rank: Rank,
    max_concurrent: u32,
}

/// Why a call is still in line.
pub(super) struct NotYet {
    pub(super) next_start: Duration,
    pub(super) is_first: bool,
}

impl InLine {
    pub(super) fn take_place(&self, now: Duration) -> Result<Place, NotYet> {
        let pauses = self.line.change(|state| {
            state.admit_those_due(now, self.max_concurrent);
            if state.admitted.remove(&self.rank) {
                return Ok(state.pace.pauses());
            }
            let next_start = state.pace.next_start();
            if let Some(waiter) = state.waiting.get_mut(&self.rank) {
                (waiter.is_woken, waiter.was_held_up) = (false, waiter.was_held_up || now < next_start);
            }
            Err(NotYet { next_start, is_first: state.waiting.keys().next() == Some(&self.rank) })
        })?;
        Ok(Place { line: self.line.clone(), rank: self.rank, pauses, hold: Hold::new(self.line.place()) })
    }

    /// Ready when it is time to look at the line again.
    pub(super) fn poll_woken(&self, cx: &mut Context<'_>) -> Poll<()> {
        let mut waker = Some(cx.waker().clone());
        self.line.change(|state| match state.waiting.get_mut(&self.rank) {
            Some(waiter) if !waiter.is_woken => {
                mem::swap(&mut waiter.waker, &mut waker);
                Poll::Pending
            }
            _ => Poll::Ready(()),
        })
    }
}

impl Drop for InLine {
    fn drop(&mut self) {
        let _dropped_after_the_lock = self.line.change(|state| {
            if state.admitted.remove(&self.rank) {
                state.free_place(self.rank);
            }
            let was_first = state.waiting.keys().next() == Some(&self.rank);
            let waiter = state.waiting.remove(&self.rank);
            if was_first {
                state.wake_first();
            }
            waiter
        });
    }
}

/// What a service has done with an attempt, as far as other callers are concerned.
#[derive(Clone, Copy)]
pub(crate) enum Answer {
    Taken,
    /// It has asked callers to slow down, and may have said for how long.
    Refused(Option<Duration>),
}

/// The leave to make one attempt. Dropping it makes room for the next.
pub(crate) struct Place {
    line: Line,
    rank: Rank,
    pauses: u64,
    hold: Hold,
}

impl Place {
    /// Ends the attempt. Gives the pause, if its answer has brought one about.
    pub(crate) fn end(self, now: Duration, answer: Answer) -> Option<SharedPause> {
        self.line.change(|state| match answer {
            Answer::Refused(hint) => state.pace.count_refusal(now, hint, self.pauses),
            Answer::Taken => {
                state.pace.count_taken();
                None
            }
        })
    }

    /// Until [`Self::leave`], the calls that this thread makes through the same throttle share this place.
    pub(crate) fn enter(&self) {
        self.hold.enter();
    }

    pub(crate) fn leave(&self) {
        self.hold.leave();
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.line.change(|state| state.free_place(self.rank));
    }
}

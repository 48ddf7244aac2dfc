//! The deadline that a guard hands down. It is the thread's current one only while the guarded code runs.

use std::{cell::RefCell, mem, time::Duration};

use crate::time::Clock;

thread_local! {
    static CURRENT: RefCell<GuardDeadline> = const { RefCell::new(GuardDeadline::NONE) };
}

/// A time by the clock of the guard that has set it, since a call inside may have another.
#[derive(Clone, Debug)]
pub(super) struct GuardDeadline(Option<(Clock, Duration)>);

impl GuardDeadline {
    pub(super) const NONE: Self = Self(None);

    /// The earlier of this time and the deadline of the guard above.
    pub(super) fn at(clock: Clock, ends: Duration) -> Self {
        let (own, above) = (Self(Some((clock, ends))), Self::current());
        if above.time_left().is_some_and(|left| Some(left) < own.time_left()) { above } else { own }
    }

    /// It is a copy, so that a call which the user's clock makes still finds the deadline in its place.
    pub(super) fn current() -> Self {
        CURRENT.try_with(|current| current.borrow().clone()).unwrap_or(Self::NONE)
    }

    pub(super) fn swap_with_current(&mut self) {
        let _thread_is_ending = CURRENT.try_with(|current| mem::swap(self, &mut current.borrow_mut()));
    }

    pub(super) fn time_left(&self) -> Option<Duration> {
        self.0.as_ref().map(|(clock, ends)| ends.saturating_sub(clock.now()))
    }
}

/// What is left of the deadline of the guard around the running code.
pub(crate) fn time_left() -> Option<Duration> {
    GuardDeadline::current().time_left()
}

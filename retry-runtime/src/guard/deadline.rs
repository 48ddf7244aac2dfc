//! The deadlines that an attempt hands down. They are the thread's current ones only while its code runs.

use std::{cell::RefCell, mem, time::Duration};

use crate::time::Clock;

thread_local! {
    static CURRENT: RefCell<Deadlines> = const { RefCell::new(Deadlines::NONE) };
}

#[derive(Clone, Debug)]
pub(super) struct Deadlines {
    /// That of a guard, for all calls.
    of_calls: Deadline,
    /// By when a call that could end in doubt must have done with waiting.
    of_waits: Deadline,
}

impl Deadlines {
    pub(super) const NONE: Self = Self { of_calls: Deadline(None), of_waits: Deadline(None) };

    pub(super) fn for_calls(self, clock: &Clock, ends: Duration) -> Self {
        Self { of_calls: self.of_calls.or_sooner(clock, ends), ..self }
    }

    pub(super) fn for_waits(self, clock: &Clock, ends: Duration) -> Self {
        Self { of_waits: self.of_waits.or_sooner(clock, ends), ..self }
    }

    /// It is a copy, so that a call which the user's clock makes still finds the deadlines in their place.
    pub(super) fn current() -> Self {
        CURRENT.try_with(|current| current.borrow().clone()).unwrap_or(Self::NONE)
    }

    pub(super) fn swap_with_current(&mut self) {
        let _thread_is_ending = CURRENT.try_with(|current| mem::swap(self, &mut current.borrow_mut()));
    }

    pub(super) fn time_left(&self) -> Option<Duration> {
        self.of_calls.time_left()
    }
}

/// A time by the clock of the attempt that has set it, since a call inside may have another.
#[derive(Clone, Debug)]
struct Deadline(Option<(Clock, Duration)>);

impl Deadline {
    fn or_sooner(self, clock: &Clock, ends: Duration) -> Self {
        let own = Self(Some((clock.clone(), ends)));
        if self.time_left().is_some_and(|left| Some(left) < own.time_left()) { self } else { own }
    }

    fn time_left(&self) -> Option<Duration> {
        self.0.as_ref().map(|(clock, ends)| ends.saturating_sub(clock.now()))
    }
}

/// What is left of the deadline of the guard around the running code.
pub(crate) fn time_left() -> Option<Duration> {
    Deadlines::current().time_left()
}

/// For how much longer a call that could end in doubt may wait there.
pub(crate) fn time_to_wait() -> Option<Duration> {
    Deadlines::current().of_waits.time_left()
}

//! The deadline that a guard hands down. It is the thread's current one only while the guarded code runs.

use std::{
    cell::Cell,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread::LocalKey,
    time::Duration,
};

use super::swapped::{PerThread, Swapped};
use crate::time::Clock;

thread_local! {
    static CURRENT: Cell<GuardDeadline> = const { Cell::new(GuardDeadline::NONE) };
}

impl PerThread for GuardDeadline {
    const CURRENT: &'static LocalKey<Cell<Self>> = &CURRENT;
}

/// Whether any guard in this process has had a deadline. Every retry asks for the deadline, and to ask a thread-local
/// would cost a first success 2 to 4 instructions.
static HAS_HAD_DEADLINE: AtomicBool = AtomicBool::new(false);

/// A time by the clock of the guard that has set it, since a call inside may have another.
#[derive(Clone, Debug, Default)]
pub struct GuardDeadline(Option<(Clock, Duration)>);

impl GuardDeadline {
    pub(super) const NONE: Self = Self(None);

    /// The earlier of this time and the deadline of the guard above.
    pub(crate) fn at(clock: Clock, ends: Duration) -> Self {
        if !HAS_HAD_DEADLINE.load(Relaxed) {
            HAS_HAD_DEADLINE.store(true, Relaxed);
        }
        let (own, above) = (Self(Some((clock, ends))), Self::current());
        if above.time_left().is_some_and(|left| Some(left) < own.time_left()) { above } else { own }
    }

    /// It is a copy, so that a call which the user's clock makes still finds the deadline in its place.
    pub(super) fn current() -> Self {
        Self::with_current(|deadline| deadline.clone())
    }

    /// Makes this the current deadline, until the result is dropped.
    #[inline]
    pub(crate) fn enter(&mut self) -> impl Sized {
        Swapped::new(self)
    }

    pub(super) fn time_left(&self) -> Option<Duration> {
        self.0.as_ref().map(|(clock, ends)| ends.saturating_sub(clock.now()))
    }
}

/// What is left of the deadline of the guard around the running code.
#[inline]
pub(crate) fn time_left() -> Option<Duration> {
    #[cold]
    fn read() -> Option<Duration> {
        GuardDeadline::current().time_left()
    }
    if HAS_HAD_DEADLINE.load(Relaxed) { read() } else { None }
}

/// Gives `wait` back if it ends before that deadline. Handing it through keeps it out of the caller's saved registers.
#[inline]
pub(crate) fn if_it_fits(wait: Duration) -> Option<Duration> {
    #[cold]
    #[inline(never)]
    fn check(wait: Duration) -> Option<Duration> {
        time_left().is_none_or(|left| wait < left).then_some(wait)
    }
    // A literal `delay = 0` stays a constant, so that the code for waiting is left out.
    if wait.is_zero() {
        (!HAS_HAD_DEADLINE.load(Relaxed) || check(wait).is_some()).then_some(Duration::ZERO)
    } else {
        check(wait)
    }
}

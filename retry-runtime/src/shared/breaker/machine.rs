//! The breaker's states, and the moves between them.

use std::{
    mem,
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    thread::{self, ThreadId},
    time::Duration,
};

use super::{CircuitState, Settings, window::Window};
use crate::shared::lock;

pub(super) type Transition = (CircuitState, CircuitState);

/// The state in the low two bits and the mode in the third, under a generation that each move advances.
///
/// An attempt carries the value under which it was admitted, so a late result is known as one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Permit(u32);

const CLOSED: u32 = 0;
const OPEN: u32 = 1;
const HALF_OPEN: u32 = 2;
const STATES: u32 = 4;
const RATE_MODE: u32 = 4;
const GENERATION: u32 = 8;

impl Permit {
    #[inline]
    pub(crate) fn is_closed(self) -> bool {
        self.0 % STATES == CLOSED
    }

    #[inline]
    pub(crate) fn is_probe(self) -> bool {
        self.0 & HALF_OPEN != 0
    }

    /// In count mode a success matters only to a probe.
    #[inline]
    pub(crate) fn counts_success(self) -> bool {
        self.0 & (HALF_OPEN | RATE_MODE) != 0
    }

    #[inline]
    pub(super) fn state(self) -> CircuitState {
        match self.0 % STATES {
            CLOSED => CircuitState::Closed,
            OPEN => CircuitState::Open,
            _ => CircuitState::HalfOpen,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Machine {
    /// Read without the lock, written only under it.
    current: AtomicU32,
    guarded: Mutex<Guarded>,
}

#[derive(Debug, Default)]
struct Guarded {
    window: Window,
    /// When it opened or the probe set out. `None` once the probe's place is free.
    blocked_since: Option<Duration>,
    /// How many probes since it turned half open have lost their place to another.
    replaced: u32,
    /// The thread that is inside the probe's body just now.
    prober: Option<ThreadId>,
}

impl Machine {
    pub(super) fn in_rate_mode() -> Self {
        Self { current: AtomicU32::new(RATE_MODE), ..Self::default() }
    }

    #[inline]
    pub(super) fn current(&self) -> Permit {
        Permit(self.current.load(Relaxed))
    }

    /// A `blocking` probe has its thread until it ends.
    pub(super) fn admit(
        &self,
        settings: &Settings,
        now: Duration,
        blocking: bool,
    ) -> (Option<Permit>, Option<Transition>) {
        let (mut guarded, this_thread) = (lock(&self.guarded), thread::current().id());
        // A call that the probe's body makes is part of the probe. Refused, it would fail every probe.
        if self.current().is_closed() || guarded.prober == Some(this_thread) {
            return (Some(self.current()), None);
        }
        if guarded.blocked_since.is_some_and(|since| now.saturating_sub(since) < settings.reset_timeout) {
            return (None, None);
        }
        let replaced = if self.current().is_probe() { guarded.replaced.saturating_add(1) } else { 0 };
        let transition = self.enter(HALF_OPEN, &mut guarded, now);
        (guarded.replaced, guarded.prober) = (replaced, blocking.then_some(this_thread));
        (Some(self.current()), transition)
    }

    /// Returns the thread that was there before.
    pub(super) fn set_prober(&self, probe: Permit, prober: Option<ThreadId>) -> Option<ThreadId> {
        let mut guarded = lock(&self.guarded);
        if probe == self.current() && guarded.blocked_since.is_some() {
            mem::replace(&mut guarded.prober, prober)
        } else {
            None
        }
    }

    pub(super) fn record(
        &self,
        settings: &Settings,
        permit: Permit,
        failed: bool,
        now: Duration,
    ) -> Option<Transition> {
        let mut guarded = lock(&self.guarded);
        // A service that is slower than `reset_timeout` would otherwise never be seen to be well.
        let probes_ago = self.current().0.wrapping_sub(permit.0) / GENERATION;
        let is_slow_success = !failed && permit.is_probe() && (1..=guarded.replaced).contains(&probes_ago);
        if permit != self.current() && !is_slow_success {
            return None;
        }
        if permit.is_probe() {
            return self.enter(if failed { OPEN } else { CLOSED }, &mut guarded, now);
        }
        if guarded.window.trips(settings, failed, now) { self.enter(OPEN, &mut guarded, now) } else { None }
    }

    #[cold]
    pub(super) fn release(&self, probe: Permit) {
        let mut guarded = lock(&self.guarded);
        if probe == self.current() {
            (guarded.blocked_since, guarded.prober) = (None, None);
        }
    }

    fn enter(&self, state: u32, guarded: &mut Guarded, now: Duration) -> Option<Transition> {
        let before = self.current();
        let after = Permit((before.0 - before.0 % STATES).wrapping_add(GENERATION) + state);
        self.current.store(after.0, Relaxed);
        *guarded = Guarded { blocked_since: Some(now), ..Guarded::default() };
        (before.state() != after.state()).then_some((before.state(), after.state()))
    }
}

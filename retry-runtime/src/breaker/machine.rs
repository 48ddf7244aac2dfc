//! The breaker's states, and the transitions between them.

use std::{
    ptr,
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use super::{
    settings::Settings,
    window::{Outcome, Window},
};
use crate::{held::Thing, observe::CircuitState, sync::lock, time::Moment};

/// The state that was left, and the state that was entered.
pub(super) type Transition = (CircuitState, CircuitState);

/// The breaker's state at one moment, with a generation that each transition advances.
///
/// An attempt keeps the snapshot under which it was admitted, so a result from an earlier state is known as one.
/// It is a single word so that a closed breaker admits a call without taking a lock.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Snapshot(u32);

/// A change of mode leaves the attempts that are under way in the same generation.
impl PartialEq for Snapshot {
    fn eq(&self, other: &Self) -> bool {
        self.0 | MODES == other.0 | MODES
    }
}

const STATE_BITS: u32 = 0b011;
const CLOSED: u32 = 0b000;
const OPEN: u32 = 0b001;
const HALF_OPEN: u32 = 0b010;
/// Set in a breaker with a `failure_rate`. It is here so that one read says whether a success matters.
const RATE_MODE: u32 = 0b100;
/// Set only in the snapshot of an attempt that the probe's body has started. It is never the breaker's own.
const INSIDE_PROBE: u32 = 0b1000;
/// Set in a closed breaker whose window has a failure, so that each attempt notes when it begins.
const HAS_FAILURE: u32 = 0b1_0000;
const MODES: u32 = RATE_MODE | HAS_FAILURE;
const ONE_GENERATION: u32 = 0b10_0000;

impl Snapshot {
    #[inline]
    pub(super) fn is_closed(self) -> bool {
        self.0 & STATE_BITS == CLOSED
    }

    #[inline]
    pub(super) fn is_half_open(self) -> bool {
        self.0 & HALF_OPEN != 0
    }

    /// Whether the attempt that was admitted in this snapshot is the probe itself.
    #[inline]
    pub(super) fn is_probe(self) -> bool {
        self.0 & (HALF_OPEN | INSIDE_PROBE) == HALF_OPEN
    }

    /// Whether the breaker has a part in an attempt that succeeds. One that is closed and has no failure to count has none.
    #[inline]
    pub(crate) fn acts_on_success(self) -> bool {
        self.0 & (STATE_BITS | MODES) != CLOSED
    }

    #[inline]
    pub(super) fn state(self) -> CircuitState {
        match self.0 & STATE_BITS {
            CLOSED => CircuitState::Closed,
            OPEN => CircuitState::Open,
            _ => CircuitState::HalfOpen,
        }
    }

    fn next_generation(self, state: u32) -> Self {
        Self((self.0 & !(STATE_BITS | HAS_FAILURE)).wrapping_add(ONE_GENERATION) | state)
    }

    fn generations_since(self, earlier: Self) -> u32 {
        (self.0 | MODES).wrapping_sub(earlier.0 | MODES) / ONE_GENERATION
    }
}

#[derive(Debug, Default)]
pub(super) struct StateMachine {
    /// The current [`Snapshot`]. It is read without the lock, and written only under it.
    snapshot: AtomicU32,
    generation: Mutex<Generation>,
}

/// What the breaker has seen since its last transition.
#[derive(Debug, Default)]
struct Generation {
    window: Window,
    block: Block,
    /// How many probes have ended undecided or outlasted `reset_timeout`, and been replaced, since the breaker turned half open.
    replaced_probes: u32,
}

/// What keeps the next probe from starting.
#[derive(Clone, Debug, Default)]
enum Block {
    #[default]
    None,
    /// The breaker has opened, or a probe has started. `length` is the `reset_timeout` of the latest call to ask.
    Timed {
        since: Moment,
        length: Duration,
    },
    Forced,
}

impl Block {
    fn starting(now: &Moment, settings: &Settings) -> Self {
        Self::Timed { since: now.clone(), length: settings.reset_timeout }
    }
}

impl StateMachine {
    pub(super) fn in_rate_mode() -> Self {
        Self { snapshot: AtomicU32::new(RATE_MODE), ..Self::default() }
    }

    #[inline]
    pub(super) fn snapshot(&self) -> Snapshot {
        Snapshot(self.snapshot.load(Relaxed))
    }

    /// Admits an attempt as the probe, if it is time for one.
    pub(super) fn admit(&self, settings: &Settings, now: &Moment) -> (Option<Snapshot>, Option<Transition>) {
        let mut generation = lock(&self.generation);
        if self.snapshot().is_closed() {
            return (Some(self.snapshot()), None);
        }
        // A call that the probe's body makes is part of the probe. Refusing it would fail every probe.
        if self.is_inside_probe() {
            return (Some(Snapshot(self.snapshot().0 | INSIDE_PROBE)), None);
        }
        let is_blocked = match &mut generation.block {
            Block::None => false,
            Block::Timed { since, length } => {
                *length = settings.reset_timeout;
                now.time.saturating_sub(since.time) < *length
            }
            Block::Forced => true,
        };
        if is_blocked {
            return (None, None);
        }
        let replaced_probes =
            if self.snapshot().is_half_open() { generation.replaced_probes.saturating_add(1) } else { 0 };
        let transition = self.enter(HALF_OPEN, &mut generation, Block::starting(now, settings));
        generation.replaced_probes = replaced_probes;
        (Some(self.snapshot()), transition)
    }

    /// Whether the running code is inside the current probe, and not one that has been replaced.
    #[cold]
    pub(super) fn is_inside_probe(&self) -> bool {
        self.probe(self.snapshot()).is_held_around()
    }

    /// What the attempt holds that was let in as the probe under `admitted_in`.
    pub(super) fn probe(&self, admitted_in: Snapshot) -> Thing {
        Thing::Probe { breaker: ptr::from_ref(self).addr(), generation: admitted_in.0 / ONE_GENERATION }
    }

    /// Counts the result of an attempt, unless the breaker has changed state since it was admitted.
    pub(super) fn record(
        &self,
        settings: &Settings,
        admitted_in: Snapshot,
        outcome: Outcome,
        now: &Moment,
    ) -> Option<Transition> {
        let failed = matches!(outcome, Outcome::Failed { .. });
        // A failure inside the probe shows that the service is still down. Only the whole probe can show that it is back.
        if admitted_in.0 & INSIDE_PROBE != 0 && !failed {
            return None;
        }
        let (mut generation, admitted_in) = (lock(&self.generation), Snapshot(admitted_in.0 & !INSIDE_PROBE));
        // A replaced probe's success still counts, or a service slower than `reset_timeout` could never close it.
        let is_replaced_probe = admitted_in.is_half_open()
            && (1..=generation.replaced_probes).contains(&self.snapshot().generations_since(admitted_in));
        if admitted_in != self.snapshot() && (failed || !is_replaced_probe) {
            return None;
        }
        if admitted_in.is_half_open() && !failed {
            let transition = self.enter(CLOSED, &mut generation, Block::None);
            generation.window = Window::after_probe(settings, now.time);
            return transition;
        }
        // The permit then frees the probe's place for another job.
        if let Outcome::Failed { job: Some(job), .. } = outcome {
            if admitted_in.is_half_open() && job.leaves_probe_undecided(settings, generation.replaced_probes) {
                return None;
            }
        }
        if admitted_in.is_half_open() || generation.window.trips(settings, outcome, now.time) {
            return self.enter(OPEN, &mut generation, Block::starting(now, settings));
        }
        if failed {
            self.snapshot.fetch_or(HAS_FAILURE, Relaxed);
        } else if self.snapshot().0 & MODES == HAS_FAILURE && !generation.window.has_recent_failure(settings, now.time)
        {
            self.snapshot.fetch_and(!HAS_FAILURE, Relaxed);
        }
        None
    }

    /// Has successes recorded from now on, for a breaker that a config has given a `failure_rate`.
    #[cold]
    pub(super) fn enter_rate_mode(&self) {
        if self.snapshot().0 & RATE_MODE == 0 {
            let _generation = lock(&self.generation);
            self.snapshot.fetch_or(RATE_MODE, Relaxed);
        }
    }

    pub(super) fn force_open(&self) -> Option<Transition> {
        self.enter(OPEN, &mut lock(&self.generation), Block::Forced)
    }

    pub(super) fn has_failures(&self) -> bool {
        lock(&self.generation).window.has_failures()
    }

    pub(super) fn is_forced_open(&self) -> bool {
        matches!(lock(&self.generation).block, Block::Forced)
    }

    pub(super) fn reset(&self) -> Option<Transition> {
        self.enter(CLOSED, &mut lock(&self.generation), Block::None)
    }

    pub(super) fn retry_in(&self) -> Option<Duration> {
        match self.block() {
            (snapshot, Block::None) => (!snapshot.is_closed()).then_some(Duration::ZERO),
            (_, Block::Timed { since, length }) => Some(length.saturating_sub(since.age())),
            (_, Block::Forced) => None,
        }
    }

    /// When to ask again. A probe that is running may close the breaker at any moment, so that wait grows with its age.
    pub(super) fn ask_again_in(&self) -> Option<Duration> {
        match self.block() {
            (snapshot, Block::Timed { since, length }) if snapshot.is_half_open() => {
                let age = since.age();
                Some(age.min(length.saturating_sub(age)))
            }
            _ => self.retry_in(),
        }
    }

    /// It is a copy, since its clock may be the user's, which is not read under the lock.
    fn block(&self) -> (Snapshot, Block) {
        let generation = lock(&self.generation);
        (self.snapshot(), generation.block.clone())
    }

    /// Lets the next call probe at once, because `probe` has ended without a result.
    #[cold]
    pub(super) fn release_probe(&self, probe: Snapshot) {
        let mut generation = lock(&self.generation);
        if probe == self.snapshot() {
            generation.block = Block::None;
        }
    }

    fn enter(&self, state: u32, generation: &mut Generation, block: Block) -> Option<Transition> {
        let before = self.snapshot();
        let after = before.next_generation(state);
        self.snapshot.store(after.0, Relaxed);
        *generation = Generation { block, ..Generation::default() };
        (before.state() != after.state()).then_some((before.state(), after.state()))
    }
}

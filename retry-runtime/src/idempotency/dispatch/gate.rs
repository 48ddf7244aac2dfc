//! How much may be on its way to a store at once, and what goes next.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Instant,
};

use futures_channel::oneshot;

use crate::{idempotency::swap::Priority, sync::lock};

/// A semaphore with room of its own for renewals, for saves and for newcomers, so that none can starve another.
///
/// A newcomer also waits for as long as any renewal or save does, and renewals have twice the room. So a store that is
/// busy takes on no more keys than it can renew.
pub(in crate::idempotency) struct Gate {
    full_width: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The room for saves, and that for newcomers.
    width: usize,
    #[cfg(feature = "redis")]
    last_narrowed: Option<Instant>,
    renewals: Line,
    saves: Line,
    newcomers: Line,
    arrivals: u64,
}

#[derive(Default)]
struct Line {
    /// Each with its weight, in order of the end of its lease, and then of its arrival.
    waiting: BTreeMap<(Option<Instant>, u64), (usize, oneshot::Sender<Pass>)>,
    used: usize,
}

/// Picks one of the lines.
type LineOf = fn(&mut State) -> &mut Line;

const RENEWALS: LineOf = |state| &mut state.renewals;
const SAVES: LineOf = |state| &mut state.saves;
const NEWCOMERS: LineOf = |state| &mut state.newcomers;

/// A share of a gate's room, which goes back on drop.
pub(in crate::idempotency) struct Pass {
    gate: Arc<Gate>,
    line: LineOf,
    weight: usize,
}

impl Gate {
    pub(in crate::idempotency) fn new(width: usize) -> Arc<Self> {
        Arc::new(Self { full_width: width, state: Mutex::new(State { width, ..State::default() }) })
    }

    /// A pass at once, if there is room and nobody is waiting.
    pub(super) fn try_enter(self: &Arc<Self>, priority: Priority, weight: usize) -> Option<Pass> {
        let mut state = lock(&self.state);
        let is_quiet = [RENEWALS, SAVES, NEWCOMERS].iter().all(|line| line(&mut state).waiting.is_empty());
        let (width, (line, _)) = (state.width, place_of(priority));
        let used = &mut line(&mut state).used;
        (is_quiet && *used < width).then(|| {
            *used += weight;
            Pass { gate: Arc::clone(self), line, weight }
        })
    }

    /// Joins a line. Dropping the receiver leaves it.
    pub(super) fn enter(self: &Arc<Self>, priority: Priority, weight: usize) -> oneshot::Receiver<Pass> {
        let (sender, receiver) = oneshot::channel();
        let (line, lease_ends) = place_of(priority);
        self.admit_after(|state| {
            state.arrivals += 1;
            let place = (lease_ends, state.arrivals);
            line(state).waiting.insert(place, (weight, sender));
        });
        receiver
    }

    /// Applies `change`, then admits from the head of each line for as long as there is room.
    fn admit_after(self: &Arc<Self>, change: impl FnOnce(&mut State)) {
        let mut admitted = Vec::new();
        let mut state = lock(&self.state);
        change(&mut state);
        let mut admit = |state: &mut State, line_of: LineOf, room: usize| {
            let line = line_of(state);
            while let Some(next) = line.waiting.first_entry() {
                if next.get().1.is_canceled() {
                    next.remove();
                } else if line.used < room {
                    let (weight, sender) = next.remove();
                    line.used += weight;
                    admitted.push((sender, Pass { gate: Arc::clone(self), line: line_of, weight }));
                } else {
                    break;
                }
            }
        };
        let width = state.width;
        // Renewals are small, and so are their answers, so they keep their room when the gate narrows.
        admit(&mut state, RENEWALS, 2 * self.full_width);
        admit(&mut state, SAVES, width);
        let holders_are_waiting = !(state.renewals.waiting.is_empty() && state.saves.waiting.is_empty());
        admit(&mut state, NEWCOMERS, if holders_are_waiting { 0 } else { width });
        drop(state);
        for (sender, pass) in admitted {
            // A pass that comes too late is dropped, which gives its room to the next.
            let _ = sender.send(pass);
        }
    }
}

/// A swap's line, and what it is ordered by there.
fn place_of(priority: Priority) -> (LineOf, Option<Instant>) {
    match priority {
        Priority::Renewal { lease_ends } => (RENEWALS, Some(lease_ends)),
        Priority::Save { lease_ends } => (SAVES, Some(lease_ends)),
        Priority::Newcomer => (NEWCOMERS, None),
    }
}

/// Fitting the width to what the network carries, as TCP does. Without that, large results on a slow link would all be
/// sent at once, and all miss their deadline.
#[cfg(feature = "redis")]
impl Pass {
    const NARROWEST: usize = 8;

    /// Notes that the try, which began at `started`, has timed out. Those that were sent together count as one.
    pub(in crate::idempotency) fn narrow_gate(&self, started: Instant) {
        let mut state = lock(&self.gate.state);
        if state.last_narrowed.is_none_or(|narrowed| narrowed < started) {
            let used = state.renewals.used + state.saves.used + state.newcomers.used;
            state.width = (state.width.min(used) / 4).max(Self::NARROWEST);
            state.last_narrowed = Some(Instant::now());
        }
    }

    /// Notes that the try has been answered with time to spare. That doubles the width with each round trip.
    pub(in crate::idempotency) fn widen_gate(&self) {
        let mut state = lock(&self.gate.state);
        // Room that is not used has not been shown to be there.
        if (self.line)(&mut state).used >= state.width / 2 {
            state.width = (state.width + self.weight).min(self.gate.full_width);
        }
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.gate.admit_after(|state| (self.line)(state).used -= self.weight);
    }
}

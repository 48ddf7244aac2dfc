//! When the next attempt may start, learned from what the service has taken. It has no clock or lock.
//!
//! One refusal may be an outage and no rate limit, so after it the rate rises fast. Later ones show the limit. The rate
//! then stays near that for a while, and rises fast again if the service does not object.

use std::time::Duration;

use super::refusals::{Admitted, Meaning, Refusals};

/// Attempts each second after a pause, if nothing more is known.
const FIRST_RATE: f64 = 10.0;
/// Two long pauses of a service that was only down must not shut callers out once it is back.
const LOWEST_RATE: f64 = 0.5;
/// The share of a limit at which the rate starts again.
const MARGIN: f64 = 0.9;
/// The rate stays near a limit for eight times the pause, within these bounds, and gains half in that time.
const STEADY_FOR: (Duration, Duration) = (Duration::from_secs(8), Duration::from_secs(30));
/// How far back the attempts are counted while there is no rate.
const WINDOW: Duration = Duration::from_secs(10);
/// A rate that has held nobody up for this long is forgotten.
const KEPT_FOR: Duration = Duration::from_secs(60);
/// Timers fire late, and this much of that is made up for.
const SLACK: Duration = Duration::from_millis(5);

#[derive(Debug, Default)]
pub(super) struct Pace {
    phase: Phase,
    next_start: Duration,
    last_held_up: Duration,
    /// How many attempts the service has not refused, and the time that those stand for.
    taken: u32,
    span: Duration,
    pauses: u64,
    refusals: Refusals,
}

/// A pause that a refusal has brought about.
#[derive(Clone, Copy)]
pub(crate) struct SharedPause {
    pub(crate) length: Duration,
    pub(crate) standing: Standing,
}

/// Where the call that was refused stands after the pause.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    /// It has only come too soon after others.
    First,
    ByAge,
    /// It was refused straight after a pause, and may always be. Two such calls would take turns, and nobody else would start.
    Last,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Free { since: Duration },
    Paused { hint: Duration, was_paced: bool },
    Steady { base: f64, lasts: Duration },
    Rising { rate: f64 },
}

impl Default for Phase {
    fn default() -> Self {
        Self::Free { since: Duration::ZERO }
    }
}

impl Pace {
    pub(super) fn next_start(&self) -> Duration {
        self.next_start
    }

    /// How many pauses have begun. An attempt from before the latest says nothing of the rate since.
    pub(super) fn pauses(&self) -> u64 {
        self.pauses
    }

    pub(super) fn is_limiting(&self) -> bool {
        !matches!(self.phase, Phase::Free { .. })
    }

    pub(super) fn start_attempt(&mut self, now: Duration, was_held_up: bool) {
        if was_held_up {
            self.last_held_up = now;
        }
        match self.phase {
            Phase::Free { since } if now.saturating_sub(since) < WINDOW => {}
            Phase::Free { .. } => self.enter(Phase::Free { since: now }),
            _ if now.saturating_sub(self.last_held_up) > KEPT_FOR => {
                self.refusals = Refusals::default();
                self.enter(Phase::Free { since: now });
            }
            Phase::Paused { hint, was_paced } => self.resume(hint, was_paced),
            Phase::Steady { .. } | Phase::Rising { .. } => {}
        }
        if let Some(rate) = self.rate() {
            let gap = Duration::try_from_secs_f64(rate.recip()).unwrap_or(Duration::MAX);
            self.next_start = self.next_start.max(now.saturating_sub(SLACK)).saturating_add(gap);
            self.span = self.span.saturating_add(gap);
        }
    }

    pub(super) fn count_taken(&mut self) {
        self.taken = self.taken.saturating_add(1);
        self.refusals.count_taken(self.rate().is_some());
        let is_steady = matches!(self.phase, Phase::Steady { lasts, .. } if self.span < lasts);
        if let Some(rate) = self.rate().filter(|_| !is_steady) {
            self.phase = Phase::Rising { rate: rate + 1.0 };
        }
    }

    /// Counts a refusal, and gives the pause if it makes one. `pauses` is what [`Self::pauses`] was when its attempt began.
    pub(super) fn count_refusal(&mut self, now: Duration, hint: Option<Duration>, pauses: u64) -> Option<SharedPause> {
        let admitted = match self.rate() {
            _ if pauses != self.pauses => Admitted::BeforeLatestPause,
            Some(_) => Admitted::Paced(self.taken),
            None => Admitted::Freely,
        };
        match self.refusals.count(now, hint, admitted) {
            Meaning::Pause(pause) => {
                self.next_start = self.next_start.max(now.saturating_add(pause));
                self.last_held_up = self.next_start;
                if admitted != Admitted::BeforeLatestPause {
                    self.begin_pause(now, pause);
                }
                let standing = match admitted {
                    Admitted::Paced(0) => Standing::Last,
                    Admitted::Paced(_) => Standing::First,
                    Admitted::Freely | Admitted::BeforeLatestPause => Standing::ByAge,
                };
                return Some(SharedPause { length: pause, standing });
            }
            Meaning::WrongGuess => self.enter(Phase::Free { since: now }),
            // A trial lasts for as long as the refusals go on.
            Meaning::Nothing if self.refusals.is_in_trial() => self.last_held_up = self.last_held_up.max(now),
            Meaning::Nothing => {}
        }
        None
    }

    fn begin_pause(&mut self, now: Duration, hint: Duration) {
        if let Phase::Free { since } = self.phase {
            self.span = now.saturating_sub(since);
        }
        self.phase = Phase::Paused { hint, was_paced: self.rate().is_some() };
        self.pauses += 1;
    }

    /// The count is read only now, since attempts that were under way have been answered during the pause.
    fn resume(&mut self, hint: Duration, was_paced: bool) {
        let rate = f64::from(self.taken) / self.span.max(hint).as_secs_f64();
        self.refusals.resume(was_paced, rate);
        self.enter(if was_paced && self.taken > 0 && !self.refusals.is_in_trial() {
            Phase::Steady {
                base: (MARGIN * rate).max(LOWEST_RATE),
                lasts: hint.saturating_mul(8).clamp(STEADY_FOR.0, STEADY_FOR.1),
            }
        } else {
            Phase::Rising { rate: rate.max(FIRST_RATE) }
        });
    }

    fn enter(&mut self, phase: Phase) {
        (self.phase, self.taken, self.span) = (phase, 0, Duration::ZERO);
    }

    fn rate(&self) -> Option<f64> {
        match self.phase {
            Phase::Free { .. } | Phase::Paused { .. } => None,
            Phase::Steady { base, lasts } => {
                Some(base * (1.0 + self.span.div_duration_f64(lasts).min(1.0).powi(3) / 2.0))
            }
            Phase::Rising { rate } => Some(rate),
        }
    }
}

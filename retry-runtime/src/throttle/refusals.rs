//! Whether a service's refusals show a limit, for which all callers should slow down. It has no clock or lock.
//!
//! One that names a wait does. But a service that refuses a share of whatever comes has no limit to learn, and slowing down for
//! it would starve all callers. Only going faster tells the two apart, since a share then stays the same. So when pauses keep
//! coming there is a *trial*: nobody is paused, until more are refused than were at the slow pace.
//!
//! Two stray refusals look like a low limit too. So a strict trial comes early, before the callers are first held to one.
//!
//! A trial costs refusals where there is a limit, most of all one that several processes share. The numbers here are a balance
//! of the two, which `many_callers.rs` in retry-http's tests holds.

use std::{mem, time::Duration};

/// A refusal that names no wait may be of that one attempt. This many in a row show a limit.
const ENOUGH_FOR_LIMIT: u32 = 10;
/// This many show that a known limit has been reached again.
const ENOUGH_AT_LIMIT: u32 = 2;
/// Most limits are counted by the second.
const GUESSED_PAUSE: Duration = Duration::from_secs(1);
/// That guess is wrong if, at a pace, this many more are refused than taken.
const ENOUGH_AGAINST_GUESS: u32 = 20;
/// There is then no other until the refusals have rested for this long.
const REST: Duration = Duration::from_secs(60);
/// The pauses before a trial. Each trial that gains little doubles them, up to this many times.
const PAUSES_BEFORE_TRIAL: u32 = 5;
const MOST_DOUBLINGS: u32 = 3;
/// Strays come alone. If more than this are refused around the first pause, there is no early trial.
const MOST_STRAYS: u32 = 2;
/// A service that has taken no more than this each second gets none either, since a trial would overshoot so low a limit by far.
const TOO_SLOW_FOR_EARLY_TRIAL: f64 = 3.5;
/// A refusal that names a longer wait is no stray. It rules an early trial out, or ends it.
const LONGEST_HINT_OF_A_STRAY: Duration = Duration::from_secs(2);
/// A trial has gained much if the service has taken this many times the rate that it took before.
const MUCH: f64 = 3.0;
/// A trial ends once it would take this many attempts to make up for its refusals.
const DEFICIT_OF_A_LIMIT: f64 = 16.0;

#[derive(Debug, Default)]
pub(super) struct Refusals {
    in_a_row: u32,
    since_resuming: u32,
    paced: Paced,
    trial: Option<Trial>,
    is_early_trial_due: bool,
    has_had_long_hint: bool,
    doublings: u32,
    /// The rate at which the service took attempts before the last pause.
    last_rate: f64,
    /// Set while refusals that name no wait are ignored. It is the time of the latest.
    last_ignored: Option<Duration>,
}

/// The answers at a pace, since the last trial that was not early.
#[derive(Debug, Default)]
struct Paced {
    taken: u32,
    refused: u32,
    /// Each refusal adds one, and each attempt that is taken cancels one.
    excess: u32,
    pauses: u32,
    /// Whether a pause has followed another with nothing taken in between.
    has_had_vain_pause: bool,
    /// Whether a refusal has named no wait, and so has not paused by itself.
    has_had_no_hint: bool,
}

impl Paced {
    /// Whether the answers could be those of a service that refuses a share. One that takes nothing is down. One that refuses
    /// many, but never the first after a pause, has a limit of one or two at a time.
    fn may_show_share(&self) -> bool {
        self.taken > 0 && (self.has_had_vain_pause || self.has_had_no_hint || self.refused < self.taken / 2)
    }
}

#[derive(Debug)]
struct Trial {
    /// How many refusals an attempt that is taken makes up for.
    allowance: f64,
    deficit: f64,
    /// It has had no share to go by, so its end does not put off the next.
    is_early: bool,
}

impl Trial {
    const EARLY: Self = Self { allowance: 0.3, deficit: 0.0, is_early: true };

    /// It allows one refusal in five, or more than the earlier share, up to two in three.
    fn after(Paced { taken, refused, .. }: &Paced) -> Self {
        Self {
            allowance: (0.25 + 1.5 * f64::from(*refused) / f64::from(*taken)).min(2.0),
            deficit: 0.0,
            is_early: false,
        }
    }
}

/// How an attempt was let in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Admitted {
    BeforeLatestPause,
    Freely,
    /// At a pace, at which the service has taken this many.
    Paced(u32),
}

/// What one refusal means for the other callers.
pub(super) enum Meaning {
    Nothing,
    Pause(Duration),
    WrongGuess,
}

impl Refusals {
    pub(super) fn is_in_trial(&self) -> bool {
        self.trial.is_some()
    }

    pub(super) fn count_taken(&mut self, is_paced: bool) {
        self.in_a_row = 0;
        if let Some(trial) = &mut self.trial {
            trial.deficit = (trial.deficit - 1.0).max(0.0);
        } else if is_paced {
            self.paced.taken = self.paced.taken.saturating_add(1);
            self.paced.excess = self.paced.excess.saturating_sub(1);
        }
    }

    pub(super) fn count(&mut self, now: Duration, hint: Option<Duration>, admitted: Admitted) -> Meaning {
        if let (None, Some(latest)) = (hint, &mut self.last_ignored) {
            if now.saturating_sub(mem::replace(latest, now)) <= REST {
                return Meaning::Nothing;
            }
            self.last_ignored = None;
        }
        self.in_a_row = self.in_a_row.saturating_add(1);
        self.since_resuming = self.since_resuming.saturating_add(1);
        if self.trial.is_none() && matches!(admitted, Admitted::Paced(_)) {
            self.paced.refused = self.paced.refused.saturating_add(1);
            self.paced.excess = self.paced.excess.saturating_add(1);
            self.paced.has_had_no_hint |= hint.is_none();
        }
        if hint.is_none() && self.paced.excess >= ENOUGH_AGAINST_GUESS {
            *self = Self { last_ignored: Some(now), ..Self::default() };
            return Meaning::WrongGuess;
        }
        let is_long = hint > Some(LONGEST_HINT_OF_A_STRAY);
        self.has_had_long_hint |= is_long;
        let shows_limit = match (&mut self.trial, hint, admitted) {
            (_, _, Admitted::BeforeLatestPause) | (None, Some(_), _) => true,
            (Some(Trial { is_early: true, .. }), ..) if is_long => true,
            (Some(trial), ..) => {
                trial.deficit += trial.allowance.recip();
                trial.deficit >= DEFICIT_OF_A_LIMIT
            }
            (None, None, Admitted::Paced(1..)) => self.in_a_row >= ENOUGH_AT_LIMIT,
            (None, None, _) => self.in_a_row >= ENOUGH_FOR_LIMIT,
        };
        if shows_limit { Meaning::Pause(hint.unwrap_or(GUESSED_PAUSE)) } else { Meaning::Nothing }
    }

    /// Notes that a pause is over, which may begin or end a trial. Before it, the service took attempts at this `rate`.
    pub(super) fn resume(&mut self, was_paced: bool, rate: f64) {
        let has_gained_much = rate > MUCH * mem::replace(&mut self.last_rate, rate);
        let may_be_strays = mem::take(&mut self.since_resuming) <= MOST_STRAYS;
        self.in_a_row = 0;
        if self.trial.take().is_some_and(|trial| !trial.is_early) {
            self.paced = Paced::default();
            self.doublings = if has_gained_much { 0 } else { (self.doublings + 1).min(MOST_DOUBLINGS) };
            return;
        }
        self.paced.pauses = self.paced.pauses.saturating_add(was_paced.into());
        self.paced.has_had_vain_pause |= was_paced && rate == 0.0;
        if !was_paced {
            self.is_early_trial_due = may_be_strays && rate > TOO_SLOW_FOR_EARLY_TRIAL;
        } else if self.paced.may_show_share() && self.paced.pauses >= PAUSES_BEFORE_TRIAL << self.doublings {
            (self.trial, self.is_early_trial_due) = (Some(Trial::after(&self.paced)), false);
        } else if rate > 0.0
            && mem::take(&mut self.is_early_trial_due)
            && !self.paced.has_had_no_hint
            && !self.has_had_long_hint
        {
            self.trial = Some(Trial::EARLY);
        }
    }
}

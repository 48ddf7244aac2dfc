//! Whether a service's refusals show a limit, for which all callers should slow down. It has no clock or lock.
//!
//! One that names a wait does. But a service that refuses a share of whatever comes has no limit to learn, and slowing down for
//! it would starve all callers. It shows by refusing again and again below a rate that it has just taken.
//!
//! That refusals which name no wait show a limit is only a guess, which is given up before a call with no `timeout` misses its turn.

use std::{mem, time::Duration};

/// A refusal that names no wait, or is one of a share, may be of that one attempt. This many show a limit.
const ENOUGH_FOR_LIMIT: u32 = 10;
/// This many that name no wait show that a known limit has been reached again.
const ENOUGH_AT_LIMIT: u32 = 2;
/// After this many pauses that slowing down has not prevented, the service is taken to refuse a share.
const FUTILE_PAUSES: u32 = 3;
/// Most limits are counted by the second.
const GUESSED_PAUSE: Duration = Duration::from_secs(1);
/// A guess holds the line up for this long at most, which is half of what a call waits there.
const LONGEST_GUESS: Duration = Duration::from_secs(30);
/// After a guess has been given up, there is no other until the refusals have rested for this long.
const REST: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct Refusals {
    /// How many have come in a row. If they are a share, each attempt that is taken cancels only one.
    count: u32,
    futile_pauses: u32,
    guess: Guess,
}

#[derive(Clone, Copy, Debug, Default)]
enum Guess {
    #[default]
    None,
    HoldsUpSince(Duration),
    /// It has the time of the latest refusal.
    GivenUp(Duration),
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
    pub(super) fn are_a_share(&self) -> bool {
        self.futile_pauses >= FUTILE_PAUSES
    }

    pub(super) fn count_taken(&mut self) {
        self.count = if self.are_a_share() { self.count.saturating_sub(1) } else { 0 };
    }

    pub(super) fn count(&mut self, now: Duration, hint: Option<Duration>, admitted: Admitted) -> Meaning {
        if let (None, Guess::GivenUp(latest)) = (hint, &mut self.guess) {
            if now.saturating_sub(mem::replace(latest, now)) <= REST {
                return Meaning::Nothing;
            }
            self.guess = Guess::None;
        }
        self.count = self.count.saturating_add(1);
        let enough = match (hint, admitted) {
            (_, Admitted::BeforeLatestPause) => 1,
            _ if self.are_a_share() => ENOUGH_FOR_LIMIT,
            (Some(_), _) => 1,
            (None, Admitted::Paced(1..)) => ENOUGH_AT_LIMIT,
            (None, _) => ENOUGH_FOR_LIMIT,
        };
        if self.count < enough {
            return Meaning::Nothing;
        }
        match (hint, self.guess) {
            (Some(_), _) => self.guess = Guess::None,
            // The pause has not helped, so the limit is not by the second.
            (None, Guess::HoldsUpSince(_)) if admitted == Admitted::Paced(0) => {
                self.give_up_guess(now);
                return Meaning::WrongGuess;
            }
            (None, Guess::HoldsUpSince(_)) => {}
            (None, _) => self.guess = Guess::HoldsUpSince(now),
        }
        Meaning::Pause(hint.unwrap_or(GUESSED_PAUSE))
    }

    /// A pause for refusals that were taken for a share shows that they are none.
    pub(super) fn note_pause(&mut self, is_futile: bool) {
        self.futile_pauses = if self.are_a_share() { 0 } else { self.futile_pauses + u32::from(is_futile) };
    }

    pub(super) fn note_resumed(&mut self) {
        self.count = 0;
    }

    /// Notes that an attempt starts, and says whether that ends a guess. `has_line` is false if nobody has had to wait.
    pub(super) fn has_guessed_too_long(&mut self, now: Duration, has_line: bool) -> bool {
        let Guess::HoldsUpSince(since) = &mut self.guess else { return false };
        if !has_line {
            *since = now;
        }
        let is_too_long = now.saturating_sub(*since) > LONGEST_GUESS;
        if is_too_long {
            self.give_up_guess(now);
        }
        is_too_long
    }

    fn give_up_guess(&mut self, now: Duration) {
        *self = Self { guess: Guess::GivenUp(now), ..Self::default() };
    }
}

//! A call's turns at its throttle: the wait before each attempt, and what the throttle learns from it.

use core::time::Duration;

use super::{attempt::AttemptState, job, state::State, verdict::Verdict};
use crate::{
    error::RetryError,
    platform,
    throttle::{Answer, Place, Standing, Ticket},
    time::Pause,
};

impl State<'_> {
    /// The wait before the first attempt. A call that its breaker may refuse does not stand in line for that.
    pub(super) fn wait_for_first_turn(&mut self) -> Pause {
        let has_no_body = self.options.job.is_some_and(|job| !job.needs_body());
        if has_no_body || self.options.circuit_breaker.is_some_and(|breaker| !breaker.allows_retry()) {
            return Pause::OVER;
        }
        self.wait_for_turn(Pause::OVER, Duration::ZERO)
    }

    /// Adds the wait in line to `pause`, which takes `duration`.
    pub(super) fn wait_for_turn(&mut self, pause: Pause, duration: Duration) -> Pause {
        let options = self.options;
        let Some(throttle) = options.throttle else { return pause };
        let patience = if options.is_blocking && !platform::CAN_BLOCK {
            Duration::ZERO
        } else if options.job.is_some() {
            job::PATIENCE
        } else {
            self.time_left().unwrap_or_else(|| duration.saturating_add(options.longest_shared_pause()))
        };
        // The call's own delay has been allowed already.
        let patience = self.time_to_wait().map_or(patience, |left| patience.min(left.max(duration)));
        let ends = self.now().saturating_add(patience);
        let new_ticket = if self.is_job_that_gives_way() { Ticket::behind_others } else { Ticket::new };
        let ticket = self.ticket.get_or_insert_with(|| new_ticket(throttle));
        ticket.wait_after(pause, &self.context.clock, ends, options.stop)
    }

    /// Whether the latest wait in line has ended with no place.
    pub(super) fn has_missed_turn(&self) -> bool {
        self.ticket.as_ref().is_some_and(|ticket| !ticket.has_place())
    }

    /// The place for the attempt that is about to begin.
    pub(super) fn take_place(&mut self) -> Result<Option<Place>, RetryError> {
        match &self.ticket {
            Some(ticket) => ticket.take_place().map(Some).ok_or(RetryError::Throttled),
            // Only a breaker keeps a call with a throttle out of the line.
            None => self.try_place().map_err(|_| RetryError::CircuitOpen),
        }
    }

    /// A place that needs no wait, if the call needs one at all.
    pub(super) fn try_place(&mut self) -> Result<Option<Place>, RetryError> {
        let Some(throttle) = self.options.throttle else { return Ok(None) };
        let now = self.now();
        self.ticket.get_or_insert_with(|| Ticket::new(throttle)).try_place(now).map(Some).ok_or(RetryError::Throttled)
    }

    /// Frees the attempt's place, and passes on a wait that its service has asked of all callers.
    pub(super) fn end_turn(&mut self, attempt: &mut AttemptState<'_>, verdict: &Verdict<'_>) {
        let Some(ticket) = &self.ticket else { return };
        let (hint, asks_to_slow_down) = match verdict {
            Verdict::Failed(failure) if !failure.is_in_progress => (failure.retry_after, failure.asks_to_slow_down),
            Verdict::Rejected(hint) => (*hint, false),
            Verdict::Succeeded | Verdict::Failed(_) => (None, false),
        };
        let answer = match hint {
            Some(hint) if !hint.is_zero() && hint <= self.options.longest_shared_pause() => Answer::Refused(Some(hint)),
            None if asks_to_slow_down => Answer::Refused(None),
            _ => Answer::Taken,
        };
        match (attempt.place.take(), answer) {
            (Some(place), _) => {
                let Some(pause) = place.end(self.now(), answer) else { return };
                self.rounds.retry_after = self.rounds.retry_after.max(Some(pause.length));
                // These wait elsewhere than in the line, or not at once.
                let can_join = self.options.stateful.is_none() && self.options.job.is_none() && self.hedger.is_none();
                self.rounds.pause_in_line = (pause.standing == Standing::First && can_join).then_some(pause.length);
                if pause.standing == Standing::Last {
                    self.ticket = self.options.throttle.map(Ticket::new);
                }
            }
            (None, Answer::Refused(Some(hint))) => ticket.pause(self.now(), hint),
            (None, _) => {}
        }
    }
}

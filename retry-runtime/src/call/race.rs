//! Running the attempts of a hedged call side by side, in the caller's own task.
//!
//! ```text
//! loop {
//!     if race.is_empty() { race.start_round(call.next()) }
//!     (attempt, outcome) = race.next_to_end(call)    // starts the hedges that fall due meanwhile
//!     call.report(attempt, outcome)                  // done; or wait, which takes no time while others run
//! }
//! ```

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;

use super::{attempt::Attempt, needs::Needs, options::Plan, plan::WantsContext, state::Call};
use crate::{hedge::Timing, time::Timer};

pin_project! {
    /// The attempts that are running. `start` makes the future of each, which owns its `Attempt`, so dropping the race
    /// frees their permits. `Wanted` says whether it is given the context too.
    pub struct Race<'a, Wanted, Start, F> {
        #[pin]
        first: Option<F>,
        hedges: Vec<Pin<Box<F>>>,
        timing: Option<Timing<'a>>,
        #[pin]
        timer: Timer,
        wanted: Wanted,
        start: Start,
    }
}

impl<'a, Wanted: WantsContext, Start, F: Future> Race<'a, Wanted, Start, F> {
    pub fn new(wanted: Wanted, start: Start) -> Self {
        Self { first: None, hedges: Vec::new(), timing: None, timer: Timer::Unset, wanted, start }
    }

    /// Gives the first round the times of an attempt that has begun before the call was set up.
    pub(crate) fn begun_at(mut self, timing: Option<Timing<'a>>) -> Self {
        self.timing = timing;
        self
    }

    pub fn is_empty(&self) -> bool {
        self.first.is_none() && self.hedges.is_empty()
    }

    /// Starts the attempt that `call.next()` has given.
    #[inline]
    pub fn start_round<P: Plan<'a, T>, N: Needs, T, E>(
        self: Pin<&mut Self>,
        call: &Call<'a, P, N, T, E, false>,
        attempt: Attempt<'a, N>,
    ) where
        Start: FnMut(Attempt<'a, N>, Wanted::Context) -> F,
    {
        let mut this = self.project();
        if !call.has_begun_elsewhere() {
            *this.timing = call.time_round();
        }
        this.first.set(Some((this.start)(attempt, call.context_if(*this.wanted))));
    }

    /// Ready with the output of the next attempt to end, which the driver must then report.
    #[inline]
    pub fn poll_next<P: Plan<'a, T>, N: Needs, T, E>(
        mut self: Pin<&mut Self>,
        call: &mut Call<'a, P, N, T, E, false>,
        cx: &mut Context<'_>,
    ) -> Poll<F::Output>
    where
        Start: FnMut(Attempt<'a, N>, Wanted::Context) -> F,
    {
        loop {
            // The attempts come before the timer, so that one which ends just as a hedge is due saves that hedge.
            if let Poll::Ready((output, is_hedge)) = self.as_mut().poll_attempts(cx) {
                call.note_end_in_race(is_hedge, !self.is_empty());
                let mut this = self.project();
                this.timer.set(Timer::Unset);
                if let Some(timing) = this.timing {
                    timing.attempt_ended(is_hedge);
                }
                return Poll::Ready(output);
            }
            let this = self.as_mut().project();
            let Some(timing) = this.timing else { return Poll::Pending };
            ready!(timing.poll_due(this.timer, cx));
            // A hedge that is refused leaves the running attempts to wake the task.
            let Some(attempt) = call.admit_hedge() else {
                timing.hedge_refused();
                return Poll::Pending;
            };
            timing.hedge_began();
            this.hedges.push(Box::pin((this.start)(attempt, call.context_if(*this.wanted))));
        }
    }

    /// Takes out the oldest attempt that has ended, and says whether it is a hedge.
    #[inline]
    fn poll_attempts(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<(F::Output, bool)> {
        let mut this = self.project();
        if let Some(Poll::Ready(output)) = this.first.as_mut().as_pin_mut().map(|first| first.poll(cx)) {
            this.first.set(None);
            return Poll::Ready((output, false));
        }
        for index in 0..this.hedges.len() {
            if let Poll::Ready(output) = this.hedges[index].as_mut().poll(cx) {
                drop(this.hedges.remove(index));
                return Poll::Ready((output, true));
            }
        }
        Poll::Pending
    }
}

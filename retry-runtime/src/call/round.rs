//! Running an attempt and its hedges side by side, in the caller's own task.
//!
//! A round takes the place of `begin` and `run` in a loop. The rest of the loop is the same: each attempt that ends is
//! finished, and while others are running the delay after it takes no time.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;

use super::{attempt::Attempt, protocol::Call};
use crate::{decision::StopReason, doubt::Unknown, error::RetryError, hedge::Timing};

pin_project! {
    /// The attempts that are running. Dropping it frees their permits.
    pub struct Round<'a, F> {
        #[pin]
        first: Option<F>,
        first_attempt: Option<Attempt<'a>>,
        hedges: Vec<(Pin<Box<Option<F>>>, Attempt<'a>)>,
        timing: Option<Box<Timing<'a>>>,
    }

    impl<F> PinnedDrop for Round<'_, F> {
        fn drop(this: Pin<&mut Self>) {
            this.drop_attempts();
        }
    }
}

/// An attempt that has ended, with its body's output or else `AttemptTimedOut`.
type Ended<'a, Output> = (Attempt<'a>, Result<Output, RetryError>);

impl<F> Default for Round<'_, F> {
    fn default() -> Self {
        Self { first: None, first_attempt: None, hedges: Vec::new(), timing: None }
    }
}

impl<'a, F> Round<'a, F> {
    /// Cuts off the attempts that are still running as the loop ends. Unless another has succeeded, their doubts are the call's.
    pub fn end(self: Pin<&mut Self>, call: &mut Call<'a>) {
        let unknown = self.drop_attempts().filter(|unknown| unknown.bars_retry());
        if let Some(state) =
            call.state.as_deref_mut().filter(|state| state.context.stop_reason != Some(StopReason::Succeeded))
        {
            state.unknown = state.unknown.max(unknown);
        }
    }

    /// Gives the gravest outcome inside them that nobody knows.
    fn drop_attempts(self: Pin<&mut Self>) -> Option<Unknown> {
        fn cut_off<F>(body: Pin<&mut Option<F>>, mut attempt: Attempt<'_>) -> Option<Unknown> {
            attempt.drop_body(body);
            attempt.unknown_inside()
        }
        let this = self.project();
        let of_first = this.first_attempt.take().and_then(|attempt| cut_off(this.first, attempt));
        this.hedges.drain(..).map(|(mut body, attempt)| cut_off(body.as_mut(), attempt)).fold(of_first, Option::max)
    }
}

impl<'a, F: Future> Round<'a, F> {
    /// Ready with the next attempt to end, or with the error that refuses a new round. `start` makes an attempt's future.
    pub fn poll_next(
        mut self: Pin<&mut Self>,
        call: &mut Call<'a>,
        mut start: impl FnMut(&mut Call<'a>, &mut Attempt<'a>) -> F,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Ended<'a, F::Output>, RetryError>> {
        if self.first.is_none() && self.hedges.is_empty() {
            let mut this = self.as_mut().project();
            let mut attempt = call.begin()?;
            *this.timing = time_round(call);
            this.first.set(Some(start(call, &mut attempt)));
            *this.first_attempt = Some(attempt);
        }
        loop {
            // The attempts come before the timer, so that one which ends just as a hedge is due saves that hedge.
            if let Poll::Ready((ended, is_hedge)) = self.as_mut().poll_attempts(cx) {
                if let Some(timing) = self.project().timing {
                    timing.attempt_ended(is_hedge);
                }
                return Poll::Ready(Ok(ended));
            }
            let this = self.as_mut().project();
            let Some(timing) = this.timing else { return Poll::Pending };
            ready!(timing.poll_due(cx));
            let running = this.first_attempt.iter().chain(this.hedges.iter().map(|(_, attempt)| attempt));
            let may_repeat = !running.filter_map(Attempt::unknown_inside).any(Unknown::bars_retry);
            // A hedge that is refused leaves the running attempts to wake the task.
            let Some(mut attempt) = may_repeat.then(|| call.state().admit_hedge()).flatten() else {
                timing.hedge_refused();
                return Poll::Pending;
            };
            timing.hedge_began();
            this.hedges.push((Box::pin(Some(start(call, &mut attempt))), attempt));
        }
    }

    /// Takes out the oldest attempt that has ended, and says whether it is a hedge.
    fn poll_attempts(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<(Ended<'a, F::Output>, bool)> {
        let this = self.project();
        if let Some(Poll::Ready(output)) =
            this.first_attempt.as_mut().map(|first| first.poll_with_deadline(this.first, cx))
        {
            return this.first_attempt.take().map_or(Poll::Pending, |first| Poll::Ready(((first, output), false)));
        }
        for index in 0..this.hedges.len() {
            let (body, attempt) = &mut this.hedges[index];
            if let Poll::Ready(output) = attempt.poll_with_deadline(body.as_mut(), cx) {
                return Poll::Ready(((this.hedges.remove(index).1, output), true));
            }
        }
        Poll::Pending
    }
}

/// Starts the times of the round whose first attempt has just begun, if the call hedges.
fn time_round<'a>(call: &Call<'a>) -> Option<Box<Timing<'a>>> {
    let state = call.state.as_deref()?;
    let hedger = state.hedger?;
    // The first round begins with its call, which has just read the clock.
    let (now, delay) = match state.attempts {
        1 => (state.context.started, hedger.count_call(state.context.started)),
        _ => (state.now(), hedger.delay()),
    };
    Some(Box::new(Timing::start(hedger, state.context.clock.clone(), now, delay)))
}

//! `attempt_timeout`.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use super::{call::Call, memory::Detailed, plan::Plan, probing::Probing};
use crate::{
    RetryError,
    time::{Clock, Sleep},
};

impl<P: Plan, const BLOCKING: bool> Call<P, Detailed, BLOCKING> {
    /// Gives the attempt's output, or `None` if its time ran out first.
    #[inline]
    pub fn limit<F: Future>(&mut self, attempt: F) -> Limited<Probing<F>> {
        let deadline = self.plan.attempt_timeout().filter(|_| !BLOCKING).map(|limit| {
            let remaining = self.memory.detail.as_ref().and_then(|detail| detail.context.remaining());
            let clock = self.clock();
            Deadline { at: clock.now().saturating_add(limit.min(remaining.unwrap_or(limit))), clock, timer: None }
        });
        Limited { attempt: self.probing(attempt), deadline }
    }

    #[cold]
    pub fn cut_off(&mut self) -> RetryError {
        let detail = self.detail();
        #[cfg(feature = "idempotency")]
        if let Some(claim) = &mut detail.claim {
            claim.note_cut_off();
        }
        detail.made.insert(RetryError::AttemptTimedOut).clone()
    }
}

struct Deadline {
    at: Duration,
    clock: Clock,
    /// Made only once the attempt has had to wait.
    timer: Option<Sleep>,
}

pin_project_lite::pin_project! {
    pub struct Limited<F> {
        #[pin]
        attempt: F,
        deadline: Option<Deadline>,
    }
}

impl<F: Future> Future for Limited<F> {
    type Output = Option<F::Output>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        if let Poll::Ready(output) = this.attempt.poll(cx) {
            return Poll::Ready(Some(output));
        }
        let Some(Deadline { at, clock, timer }) = this.deadline else { return Poll::Pending };
        // A body that keeps using up tokio's budget starves the timer, so the clock is read too.
        let left = at.saturating_sub(clock.now());
        if left.is_zero() {
            return Poll::Ready(None);
        }
        timer.get_or_insert_with(|| clock.timer(left)).as_mut().poll(cx).map(|()| None)
    }
}

//! A call through a template that only hedges. It has no `Call` and no race until its first attempt fails or is overdue.
//!
//! That saves a first success about 300 instructions.

use std::{
    fmt::Debug,
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;

use super::{
    hedged_driver::drive_hedged,
    hooks::NoHooks,
    plan::{HedgedPlan, TemplatePlan},
};
use crate::{
    call::{Call, options::Plan},
    hedge::{Hedger, Timing},
    matching::Covers,
    observe::Progress,
    time::{Clock, Timer},
};

#[allow(clippy::manual_async_fn, reason = "an `async fn` keeps a second copy of its arguments")]
pub(super) fn run<'a, Caller, Kind: Covers<E>, T, E: Debug, Body: Future<Output = Result<T, E>>>(
    plan: TemplatePlan<'a, Kind, Caller>,
    hedger: &'a Hedger,
    operation: &mut impl FnMut() -> Body,
) -> impl Future<Output = Result<T, E>> {
    let mut watch = Watch { plan, progress: Progress::ENDED };
    async move {
        let mut timing = {
            let options = Plan::<()>::options(&watch.plan);
            options.budget.inspect(|budget| budget.count_call());
            let clock = Clock::new(options.sleeper, false);
            let now = clock.now();
            Timing::start(hedger, clock, now, hedger.count_call(now))
        };
        watch.progress = Progress::UNDER_WAY;
        let (mut body, mut timer) = (pin!(Some(operation())), pin!(Timer::Unset));
        let outcome = poll_fn(|cx| match poll_to_end(body.as_mut(), cx) {
            Poll::Ready(outcome) => Poll::Ready(Some(outcome)),
            Poll::Pending => timing.poll_due(timer.as_mut(), cx).map(|()| None),
        })
        .await;
        watch.progress = Progress::ENDED;
        // The race takes over the first attempt as it stands, with its times.
        let mut first = match outcome {
            Some(Ok(value)) => {
                timing.attempt_ended(false);
                return Ok(value);
            }
            outcome => Some((body, outcome.and_then(Result::err))),
        };
        timer.set(Timer::Unset);
        let plan = HedgedPlan(TemplatePlan::<_, Caller>::new(watch.plan.settings));
        Box::pin(async move {
            let next = |()| match first.take() {
                Some((body, error)) => Attempt::First { body, error },
                None => Attempt::Later { body: operation() },
            };
            drive_hedged(&mut Call::new(plan), NoHooks, Some(timing), next).await
        })
        .await
    }
}

/// Polls the body, and drops it once it has ended, as a race does.
#[inline]
fn poll_to_end<Body: Future>(mut body: Pin<&mut Option<Body>>, cx: &mut Context<'_>) -> Poll<Body::Output> {
    let Some(running) = body.as_mut().as_pin_mut() else { return Poll::Pending };
    let output = ready!(running.poll(cx));
    body.set(None);
    Poll::Ready(output)
}

pin_project! {
    #[project = Pinned]
    enum Attempt<'a, Body, E> {
        /// It is still running, or has failed with `error`.
        First { body: Pin<&'a mut Option<Body>>, error: Option<E> },
        Later { #[pin] body: Body },
    }
}

impl<T, E, Body: Future<Output = Result<T, E>>> Future for Attempt<'_, Body, E> {
    type Output = Result<T, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project() {
            Pinned::First { body, error } => {
                error.take().map_or_else(|| poll_to_end(body.as_mut(), cx), |error| Poll::Ready(Err(error)))
            }
            Pinned::Later { body } => body.poll(cx),
        }
    }
}

/// Reports a cancellation while there is no `Call` to do that.
struct Watch<'a, Kind, Caller> {
    plan: TemplatePlan<'a, Kind, Caller>,
    progress: Progress,
}

impl<Kind, Caller> Drop for Watch<'_, Kind, Caller> {
    #[inline]
    fn drop(&mut self) {
        self.progress.on_drop(|| Plan::<()>::options(&self.plan).label());
    }
}

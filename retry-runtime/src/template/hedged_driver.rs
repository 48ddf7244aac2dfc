//! The loop behind an async call through a template that hedges. An attribute's `hedge(..)` expands to the same steps.

use std::{
    future::poll_fn,
    marker::PhantomData,
    pin::{Pin, pin},
    task::{Context, Poll},
};

use pin_project_lite::pin_project;

use super::{
    driver::{convert, drive},
    hooks::{ContextOf, Hooks},
};
use crate::{
    call::{
        Attempt, Call, HookedReport, Next, Race, Report,
        needs::{Everything, Needs},
        options::Plan,
    },
    hedge::Timing,
    matching::Covers,
};

/// Runs `operation` until `call` ends, with hedges if it can have them.
pub(super) fn drive_async<'a, P, T, E, H, Body>(
    call: &mut Call<'a, P, Everything, T, E, false>,
    hooks: H,
    operation: impl FnMut(ContextOf<H, T, E>) -> Body,
) -> impl Future<Output = Result<T, E>>
where
    P: Plan<'a, T, Kind: Covers<E>>,
    H: Hooks<T, E>,
    Body: Future<Output = Result<T, E>>,
{
    if call.usable_hedger(hooks.has_in_doubt()).is_some() {
        Driver::Hedged { driver: Box::pin(drive_hedged(call, hooks, None, operation)) }
    } else {
        Driver::Plain { body: PhantomData::<Body>, driver: drive(call, hooks, operation) }
    }
}

pin_project! {
    /// rustc proves that a future is `Send` depth first, and only so deep. `body` has it meet the user's future here
    /// before it does inside the race, where only 4 calls could nest.
    #[project = DriverPin]
    enum Driver<Body, Plain, Hedged> {
        Plain { body: PhantomData<Body>, #[pin] driver: Plain },
        // It is boxed, so that the future of a call which does not hedge has no room for a race.
        Hedged { driver: Pin<Box<Hedged>> },
    }
}

impl<Body, Plain: Future, Hedged: Future<Output = Plain::Output>> Future for Driver<Body, Plain, Hedged> {
    type Output = Plain::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project() {
            DriverPin::Plain { driver, .. } => driver.poll(cx),
            DriverPin::Hedged { driver } => driver.as_mut().poll(cx),
        }
    }
}

/// As [`drive_async`], for a call that is known to have a `hedge`. `first_round` has the times of a first attempt that
/// is under way already.
pub(super) async fn drive_hedged<'a, P, N, T, E, H, Body>(
    call: &mut Call<'a, P, N, T, E, false>,
    mut hooks: H,
    first_round: Option<Timing<'a>>,
    mut operation: impl FnMut(ContextOf<H, T, E>) -> Body,
) -> Result<T, E>
where
    P: Plan<'a, T, Kind: Covers<E>>,
    N: Needs,
    H: Hooks<T, E>,
    Body: Future<Output = Result<T, E>>,
{
    let wanted = H::WantsContext::default();
    let mut race = pin!(
        Race::new(wanted, |mut attempt: Attempt<'a, N>, context: ContextOf<H, T, E>| {
            let body = attempt.run_guarded(|| operation(context.clone()));
            async move {
                let outcome = attempt.run_with_deadline(body).await;
                (attempt, context, outcome)
            }
        })
        .begun_at(first_round)
    );
    loop {
        let wait = 'attempt: {
            if race.is_empty() {
                match call.next() {
                    Next::Attempt(attempt) => race.as_mut().start_round(call, attempt),
                    Next::Wait(wait) => break 'attempt wait,
                    Next::Done(result) => return result,
                    Next::Refused(error) => return Err(convert(call, &hooks, error)),
                }
            }
            let retry = {
                let (attempt, context, outcome) = poll_fn(|cx| race.as_mut().poll_next(call, cx)).await;
                let outcome = outcome.unwrap_or_else(|timed_out| Err(convert(call, &hooks, timed_out)));
                let assessment = hooks.assess(&attempt, &context, &outcome);
                match call.report_before_hook(attempt, assessment, outcome, hooks.has_before_retry()) {
                    HookedReport::Hook(retry) => retry,
                    HookedReport::Wait(wait) => break 'attempt wait,
                    HookedReport::Done(result) => return result,
                }
            };
            let hook = hooks.start_before_retry(retry.error()).unwrap_or_else(|| call.start_template_hook(&retry));
            let hook = hook.finish().await;
            match call.resume(retry, hook) {
                Report::Wait(wait) => wait,
                Report::Done(result) => return result,
            }
        };
        call.wait(wait).await;
    }
}

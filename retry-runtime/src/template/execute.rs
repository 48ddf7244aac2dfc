//! `execute` and `execute_async`: calls that have only the template's options.
//!
//! A template is *plain* if it has nothing to do before a first attempt or after its success. Its `Call` is only made
//! once that attempt has failed. `Caller` is the user's closure, whose type name gives the default label.

use std::{
    fmt::Debug,
    future::ready,
    pin::Pin,
    task::{Context, Poll},
};

use super::{
    driver::drive,
    hedged_driver::drive_async,
    hooks::{NoHooks, blank_assessment},
    live::Live,
    plan::{ImmediatePlan, PlainPlan, TemplatePlan},
};
use crate::{
    call::{BareReport, Call},
    matching::Covers,
    time::poll_once,
};

#[inline]
pub(super) fn blocking<Caller, Kind: Covers<E>, T, E: Debug>(
    live: &Live<Kind>,
    mut operation: impl FnMut() -> Result<T, E>,
) -> Result<T, E> {
    if !live.is_plain() {
        return blocking_in_full::<Caller, _, _, _>(live, operation);
    }
    let plan = TemplatePlan::<_, Caller>::new(live.built());
    operation().or_else(|error| retry_at_once(plan, error, operation))
}

#[cold]
#[inline(never)]
fn retry_at_once<Caller, Kind: Covers<E>, T, E: Debug>(
    plan: TemplatePlan<'_, Kind, Caller>,
    error: E,
    mut operation: impl FnMut() -> Result<T, E>,
) -> Result<T, E> {
    if !plan.settings.is_immediate() {
        return retry_after_first_failure(plan, error, operation);
    }
    let mut call = Call::<_, _, _, _, true>::new(ImmediatePlan(plan));
    let mut outcome = Err(error);
    loop {
        if let BareReport::Done(result) = call.report_and_wait(blank_assessment(), outcome) {
            return result;
        }
        outcome = operation();
    }
}

#[inline(never)]
fn blocking_in_full<Caller, Kind: Covers<E>, T, E: Debug>(
    live: &Live<Kind>,
    mut operation: impl FnMut() -> Result<T, E>,
) -> Result<T, E> {
    let settings = live.current();
    let mut call = Call::<_, _, _, _, true>::new(TemplatePlan::<_, Caller>::new(&settings));
    let result = poll_once(drive(&mut call, NoHooks, None, |()| ready(operation())));
    call.give_up_as_template(result)
}

#[inline(never)]
fn retry_after_first_failure<Caller, Kind: Covers<E>, T, E: Debug>(
    plan: TemplatePlan<'_, Kind, Caller>,
    error: E,
    mut operation: impl FnMut() -> Result<T, E>,
) -> Result<T, E> {
    let mut call = Call::<_, _, _, _, true>::new(PlainPlan(plan));
    poll_once(drive(&mut call, NoHooks, Some(error), |()| ready(operation())))
}

#[inline]
#[allow(clippy::manual_async_fn, reason = "an `async fn` keeps a second copy of its arguments")]
pub(super) fn asynchronous<Caller, Kind: Covers<E>, T, E: Debug, Body>(
    live: &Live<Kind>,
    mut operation: impl FnMut() -> Body,
) -> impl Future<Output = Result<T, E>>
where
    Body: Future<Output = Result<T, E>>,
{
    async move {
        // The plain branch comes first, so that rustc meets `Body` early when it proves that the future is `Send`.
        let rest = if live.is_plain() {
            let mut call = Call::<_, _, _, _, false>::new(ImmediatePlan(TemplatePlan::<_, Caller>::new(live.built())));
            loop {
                let outcome = operation().await;
                match outcome {
                    Ok(value) => {
                        call.succeed();
                        return Ok(value);
                    }
                    Err(error) if live.built().is_immediate() && !call.would_yield() => {
                        if let BareReport::Done(result) = call.report_and_wait(blank_assessment(), Err(error)) {
                            return result;
                        }
                    }
                    Err(error) => {
                        let mut call = call.continue_with(PlainPlan(TemplatePlan::<_, Caller>::new(live.built())));
                        let operation = &mut operation;
                        let rest = || async move { drive(&mut call, NoHooks, Some(error), |()| operation()).await };
                        break Rest::Plain(boxed(rest));
                    }
                }
            }
        } else {
            Rest::Full(boxed(|| async {
                let settings = live.current();
                let mut call = Call::<_, _, _, _, false>::new(TemplatePlan::<_, Caller>::new(&settings));
                let result = drive_async(&mut call, NoHooks, |()| operation()).await;
                call.give_up_as_template(result)
            }))
        };
        rest.await
    }
}

#[cold]
#[inline(never)]
fn boxed<F: Future>(make: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::pin(make())
}

/// The rest of a call. It is on the heap, which keeps the caller's future small.
enum Rest<Plain, Full> {
    Plain(Pin<Box<Plain>>),
    Full(Pin<Box<Full>>),
}

impl<Plain: Future, Full: Future<Output = Plain::Output>> Future for Rest<Plain, Full> {
    type Output = Plain::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.get_mut() {
            Self::Plain(rest) => rest.as_mut().poll(cx),
            Self::Full(rest) => rest.as_mut().poll(cx),
        }
    }
}

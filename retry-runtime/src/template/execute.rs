//! `execute` and `execute_async`: calls that have only the template's options.
//!
//! A template is *plain* if it has nothing to do before a first attempt or after its success. Its `Call` is only made
//! once that attempt has failed. `Caller` is the user's closure, whose type name gives the default label.

use std::{any::type_name, fmt::Debug, future::ready, pin::Pin};

use super::{
    driver::drive,
    hedged_driver::drive_async,
    hooks::NoHooks,
    live::Live,
    plan::{PlainPlan, TemplatePlan},
};
use crate::{call::Call, matching::Covers, observe::CancelGuard, time::poll_once};

#[inline]
pub(super) fn blocking<Caller, Kind: Covers<E>, T, E: Debug>(
    live: &Live<Kind>,
    mut operation: impl FnMut() -> Result<T, E>,
) -> Result<T, E> {
    if !live.is_plain() {
        return blocking_in_full::<Caller, _, _, _>(live, operation);
    }
    let plan = TemplatePlan::<_, Caller>::new(live.built());
    operation().or_else(|error| retry_after_first_failure(plan, error, operation))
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

#[cold]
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
        if live.is_plain() {
            // The first outcome has a block of its own, or the future would track whether its error has been moved.
            let retries = {
                let guard = CancelGuard::new(move || live.built().options::<()>(type_name::<Caller>()).label());
                let first = operation().await;
                guard.disarm();
                match first {
                    Ok(value) => return Ok(value),
                    Err(error) => boxed(|| async {
                        let mut call =
                            Call::<_, _, _, _, false>::new(PlainPlan(TemplatePlan::<_, Caller>::new(live.built())));
                        drive(&mut call, NoHooks, Some(error), |()| operation()).await
                    }),
                }
            };
            return retries.await;
        }
        boxed(|| async {
            let settings = live.current();
            let mut call = Call::<_, _, _, _, false>::new(TemplatePlan::<_, Caller>::new(&settings));
            let result = drive_async(&mut call, NoHooks, |()| operation()).await;
            call.give_up_as_template(result)
        })
        .await
    }
}

/// Puts all but a plain first attempt on the heap, which keeps the caller's future at 40 bytes.
#[cold]
#[inline(never)]
fn boxed<F: Future>(make: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::pin(make())
}

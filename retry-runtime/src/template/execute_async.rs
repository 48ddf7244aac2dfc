//! `execute_async`: as `execute.rs`, in a future that has room only for a plain call's attempts and their count.

use std::{
    fmt::Debug,
    marker::PhantomData,
    ops::ControlFlow,
    pin::Pin,
    task::{Context, Poll},
};

use super::{
    hedged_driver::drive_async,
    hedged_start,
    hooks::{NoHooks, blank_assessment},
    live::Live,
    plan::{ImmediatePlan, PlainPlan, TemplatePlan},
};
use crate::{
    call::{BareReport, Call, Counter, No, needs::Needs, options::Plan},
    matching::Covers,
    observe::Progress,
};

#[inline]
#[allow(clippy::manual_async_fn, reason = "an `async fn` keeps a second copy of its arguments")]
pub(super) fn asynchronous<Caller, Kind: Covers<E>, T, E: Debug, Body>(
    live: &Live<Kind>,
    mut operation: impl FnMut() -> Body,
) -> impl Future<Output = Result<T, E>>
where
    Body: Future<Output = Result<T, E>>,
{
    let mut watch = Watch::<_, Caller> { live, progress: Progress::ENDED, caller: PhantomData };
    let mut counter = Counter::after(0);
    async move {
        // The plain branch comes first, so that rustc meets `Body` early when it proves that the future is `Send`.
        if watch.live.is_plain() {
            let rest = loop {
                watch.progress = Progress::UNDER_WAY;
                let outcome = operation().await;
                watch.progress = Progress::ENDED;
                let mut call = Call::<_, _, _, _, false>::resumed(ImmediatePlan(watch.plan()), counter);
                match outcome {
                    Ok(value) => {
                        call.succeed();
                        return Ok(value);
                    }
                    Err(error) if watch.live.built().is_immediate() && !call.would_yield() => {
                        if let BareReport::Done(result) = call.report_and_wait(blank_assessment(), Err(error)) {
                            return result;
                        }
                        counter = call.suspend();
                    }
                    Err(error) => match rest_of_plain_call(watch.plan(), call.suspend(), error, &mut operation) {
                        ControlFlow::Continue(rest) => break rest,
                        ControlFlow::Break(result) => return result,
                    },
                }
            };
            return rest.await;
        }
        in_full::<Caller, _, _, _, _>(watch.live, &mut operation).await
    }
}

/// The rest of a plain, async call whose latest attempt has ended with `error`, or else its result.
#[cold]
#[inline(never)]
fn rest_of_plain_call<Caller, Kind: Covers<E>, T, E: Debug, Body: Future<Output = Result<T, E>>>(
    plan: TemplatePlan<'_, Kind, Caller>,
    counter: Counter,
    error: E,
    operation: &mut impl FnMut() -> Body,
) -> ControlFlow<Result<T, E>, Boxed<impl Future<Output = Result<T, E>>>> {
    let mut call = Call::<_, _, _, _, false>::resumed(PlainPlan(plan), counter);
    let mut pause = match report(&mut call, Err(error)) {
        BareReport::Wait(pause) => pause,
        BareReport::Done(result) => return ControlFlow::Break(result),
    };
    ControlFlow::Continue(Boxed::new(move || async move {
        loop {
            pause.await;
            let outcome = operation().await;
            pause = match report(&mut call, outcome) {
                BareReport::Wait(pause) => pause,
                BareReport::Done(result) => return result,
            };
        }
    }))
}

/// With one place that reports, the blank assessment stays a constant. That saves 600 instructions in two failures.
#[inline(never)]
fn report<'a, T, E: Debug>(
    call: &mut Call<'a, impl Plan<'a, T, Kind: Covers<E>>, impl Needs<FirstAttempt = No>, T, E, false>,
    outcome: Result<T, E>,
) -> BareReport<Result<T, E>> {
    call.report_and_wait(blank_assessment(), outcome)
}

/// The whole of a call through a template that is not plain.
#[cold]
#[inline(never)]
fn in_full<Caller, Kind: Covers<E>, T, E: Debug, Body: Future<Output = Result<T, E>>>(
    live: &Live<Kind>,
    operation: &mut impl FnMut() -> Body,
) -> Boxed<impl Future<Output = Result<T, E>>> {
    Boxed::new(move || async move {
        let settings = live.current();
        if let Some(hedger) = settings.lone_hedger() {
            return hedged_start::run(TemplatePlan::<_, Caller>::new(&settings), hedger, operation).await;
        }
        let mut call = Call::<_, _, _, _, false>::new(TemplatePlan::<_, Caller>::new(&settings));
        let result = drive_async(&mut call, NoHooks, |()| operation()).await;
        call.give_up_as_template(result)
    })
}

/// The rest of a call. It is on the heap, which keeps the caller's future small.
///
/// To poll it and to free it out of line each save a first success about 10 instructions.
struct Boxed<F>(Option<Pin<Box<Option<F>>>>);

impl<F> Boxed<F> {
    /// `Box::pin(rest())` would copy all of the future's empty room, which for a hedged call takes 70 instructions more.
    #[inline]
    fn new(rest: impl FnOnce() -> F) -> Self {
        let mut place = Box::into_pin(Box::<Option<F>>::default());
        place.set(Some(rest()));
        Self(Some(place))
    }
}

impl<F: Future> Future for Boxed<F> {
    type Output = F::Output;

    #[inline(never)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        self.0.as_mut().and_then(|rest| rest.as_mut().as_pin_mut()).map_or(Poll::Pending, |rest| rest.poll(cx))
    }
}

impl<F> Drop for Boxed<F> {
    #[inline]
    fn drop(&mut self) {
        #[inline(never)]
        fn free<T>(_: T) {}

        free(self.0.take());
    }
}

/// Reports the cancellation of a plain call, which has no `Call` while an attempt runs. One would take its future past
/// the room in tokio's smallest task, which costs a million tasks 122 MiB.
struct Watch<'a, Kind, Caller> {
    live: &'a Live<Kind>,
    progress: Progress,
    caller: PhantomData<fn() -> Caller>,
}

impl<'a, Kind, Caller> Watch<'a, Kind, Caller> {
    #[inline]
    fn plan(&self) -> TemplatePlan<'a, Kind, Caller> {
        TemplatePlan::new(self.live.built())
    }
}

impl<Kind, Caller> Drop for Watch<'_, Kind, Caller> {
    #[inline]
    fn drop(&mut self) {
        self.progress.on_drop(|| Plan::<()>::options(&self.plan()).label());
    }
}

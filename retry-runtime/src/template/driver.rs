//! The template's loop. The attribute expands to the same steps.

use std::{
    fmt::Debug,
    future::ready,
    ops::ControlFlow::{self, Break, Continue},
    pin::Pin,
    time::Duration,
};

use super::{Covers, Inherit, RetryTemplate, settings::Plain};
use crate::{
    RetryError,
    engine::{
        call::Call,
        failure::Failure,
        memory::{Detailed, Memory, Paced},
        plan::Plan,
    },
    observe::ErrorText,
    time::finish_now,
};

/// The options that depend on one call's types.
pub(super) trait Hooks<T, E> {
    fn accepts(&self, _value: &T) -> bool {
        true
    }

    fn hint(&self, _rejected: &T) -> Option<Duration> {
        None
    }

    fn assess<'a>(&self, failure: Failure<'a, E>) -> Failure<'a, E> {
        failure
    }

    fn convert<P: Plan<Kind: Covers<E>>, const BLOCKING: bool>(
        &self,
        call: &Call<P, Detailed, BLOCKING>,
        error: RetryError,
    ) -> E {
        call.convert(error)
    }
}

struct Unhooked;

impl<T, E> Hooks<T, E> for Unhooked {}

/// `Place` is the user's closure, whose name is the default label.
///
/// A plain template has nothing to do before a first attempt or after its success, so the call is only
/// made once that attempt has failed.
impl<Kind> RetryTemplate<Kind> {
    #[inline]
    pub(super) fn execute_as<Place, T, E: Debug>(&self, mut operation: impl FnMut() -> Result<T, E>) -> Result<T, E>
    where
        Kind: Covers<E>,
    {
        if !self.settings.plain {
            return self.execute_in_full::<Place, _, _>(operation);
        }
        operation().or_else(|error| self.again::<Place, _, _>(error, operation))
    }

    #[inline(never)]
    fn execute_in_full<Place, T, E: Debug>(&self, mut operation: impl FnMut() -> Result<T, E>) -> Result<T, E>
    where
        Kind: Covers<E>,
    {
        finish_now(self.in_full::<Place, _, _, _, true>(|| ready(operation())))
    }

    #[cold]
    fn again<Place, T, E: Debug>(&self, error: E, mut operation: impl FnMut() -> Result<T, E>) -> Result<T, E>
    where
        Kind: Covers<E>,
    {
        let mut call = Call::<_, _, true>::new(Plain(Inherit::<_, Place>::new(self)));
        let mut outcome = Err(error);
        loop {
            match judge(&mut call, outcome) {
                Break(result) => return result,
                Continue(wait) => drop(call.wait(wait)),
            }
            outcome = operation();
        }
    }

    #[inline]
    #[allow(clippy::manual_async_fn, reason = "an `async fn` keeps a second copy of its arguments")]
    pub(super) fn execute_async_as<Place, T, E: Debug, Attempt>(
        &self,
        mut operation: impl FnMut() -> Attempt,
    ) -> impl Future<Output = Result<T, E>>
    where
        Attempt: Future<Output = Result<T, E>>,
        Kind: Covers<E>,
    {
        async move {
            if !self.settings.plain {
                return on_the_heap(|| self.in_full::<Place, _, _, _, false>(&mut operation)).await;
            }
            // A block of its own, or the future would track whether the error has been moved.
            let rest = {
                let first = operation().await;
                match first {
                    Ok(value) => return Ok(value),
                    Err(error) => on_the_heap(|| self.again_async::<Place, _, _, _>(error, &mut operation)),
                }
            };
            rest.await
        }
    }

    async fn again_async<Place, T, E: Debug, Attempt>(
        &self,
        error: E,
        mut operation: impl FnMut() -> Attempt,
    ) -> Result<T, E>
    where
        Attempt: Future<Output = Result<T, E>>,
        Kind: Covers<E>,
    {
        let mut call = Call::<_, _, false>::new(Plain(Inherit::<_, Place>::new(self)));
        let mut outcome = Err(error);
        loop {
            let pause = match judge(&mut call, outcome) {
                Break(result) => return result,
                Continue(wait) => call.wait(wait),
            };
            pause.await;
            outcome = operation().await;
        }
    }

    async fn in_full<Place, T, E: Debug, Attempt, const BLOCKING: bool>(
        &self,
        mut operation: impl FnMut() -> Attempt,
    ) -> Result<T, E>
    where
        Attempt: Future<Output = Result<T, E>>,
        Kind: Covers<E>,
    {
        let mut call = Call::<_, _, BLOCKING>::new(Inherit::<_, Place>::new(self));
        call.open();
        attempts(&mut call, |_| operation(), &Unhooked).await
    }
}

/// All but a plain first attempt is boxed, so that the caller's future stays small.
#[cold]
#[inline(never)]
fn on_the_heap<F: Future>(make: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::pin(make())
}

/// The end of a plain template's call, or its next wait.
#[inline]
fn judge<T, E: Debug, P: Plan<Kind: Covers<E>>, const BLOCKING: bool>(
    call: &mut Call<P, Paced, BLOCKING>,
    outcome: Result<T, E>,
) -> ControlFlow<Result<T, E>, Duration> {
    report(call, &outcome, &Unhooked).map_or(Break(outcome), Continue)
}

#[inline]
fn report<T, E: Debug, P: Plan<Kind: Covers<E>>, const BLOCKING: bool>(
    call: &mut Call<P, impl Memory, BLOCKING>,
    outcome: &Result<T, E>,
    hooks: &impl Hooks<T, E>,
) -> Option<Duration> {
    match outcome {
        Ok(value) if hooks.accepts(value) => call.succeeded(),
        Ok(value) => call.rejected(hooks.hint(value)),
        Err(error) => call.failed(hooks.assess(Failure::new(call.subject(error), ErrorText::Debug(error)))),
    }
}

#[inline]
pub(super) async fn attempts<T, E, P, Attempt, const BLOCKING: bool>(
    call: &mut Call<P, Detailed, BLOCKING>,
    mut operation: impl FnMut(&mut Call<P, Detailed, BLOCKING>) -> Attempt,
    hooks: &impl Hooks<T, E>,
) -> Result<T, E>
where
    E: Debug,
    P: Plan<Kind: Covers<E>>,
    Attempt: Future<Output = Result<T, E>>,
{
    loop {
        if let Err(refusal) = call.admit() {
            return Err(hooks.convert(call, refusal));
        }
        let (wait, held) = {
            let attempt = operation(call);
            let limited = call.limit(attempt);
            let outcome = limited.await.unwrap_or_else(|| {
                let timed_out = call.cut_off();
                Err(hooks.convert(call, timed_out))
            });
            let Some(wait) = report(call, &outcome, hooks) else { return outcome };
            (wait, call.hold(outcome))
        };
        let pause = call.wait(wait);
        pause.await;
        if let Some(last) = call.resume(held) {
            return last;
        }
    }
}

//! The template's loop. The attribute expands to the same steps.

use std::{fmt::Debug, future::ready, time::Duration};

use super::{Covers, Inherit, RetryTemplate};
use crate::{
    RetryError,
    engine::{call::Call, failure::Failure, memory::Detailed, plan::Plan},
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
impl<Kind> RetryTemplate<Kind> {
    #[inline]
    pub(super) fn execute_as<Place, T, E: Debug>(&self, mut operation: impl FnMut() -> Result<T, E>) -> Result<T, E>
    where
        Kind: Covers<E>,
    {
        let mut call = Call::<_, _, true>::new(Inherit::<_, Place>::new(self));
        call.open();
        finish_now(attempts(&mut call, |_| ready(operation()), &Unhooked))
    }

    #[inline]
    pub(super) async fn execute_async_as<Place, T, E: Debug, Attempt>(
        &self,
        mut operation: impl FnMut() -> Attempt,
    ) -> Result<T, E>
    where
        Attempt: Future<Output = Result<T, E>>,
        Kind: Covers<E>,
    {
        let mut call = Call::<_, _, false>::new(Inherit::<_, Place>::new(self));
        call.open();
        attempts(&mut call, |_| operation(), &Unhooked).await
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
            let next = match &outcome {
                Ok(value) if hooks.accepts(value) => call.succeeded(),
                Ok(value) => call.rejected(hooks.hint(value)),
                Err(error) => call.failed(hooks.assess(Failure::new(call.subject(error), ErrorText::Debug(error)))),
            };
            let Some(wait) = next else { return outcome };
            (wait, call.hold(outcome))
        };
        let pause = call.wait(wait);
        pause.await;
        if let Some(last) = call.resume(held) {
            return last;
        }
    }
}

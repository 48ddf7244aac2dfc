//! The parts of an attribute's plan that the table of options does not make.

use core::{any::type_name, time::Duration};

use super::{
    needs::{Context, Needs, Nothing, Recovery},
    options::{Options, Plan},
    slot::{No, Yes},
};
use crate::{
    backoff::{BackOffPolicy, BackOffStep, Backoff},
    matching::AnyError,
    observe::RetryContext,
};

/// A literal `max_attempts`, and a closure that gives a literal backoff. Both are in the type, so it has no size.
///
/// The backoff is not told the previous wait. One that needs it goes in a `WithBackoff` layer.
pub struct LiteralPlan<const ATTEMPTS: u32, F>(pub F);

impl<'a, T, const ATTEMPTS: u32, F: Fn() -> Backoff + Copy> Plan<'a, T> for LiteralPlan<ATTEMPTS, F> {
    type Kind = AnyError;
    type Needs = Nothing;

    #[inline]
    fn options(&self) -> Options<'a, T, AnyError> {
        Options { max_attempts: Some(ATTEMPTS), ..Options::unset(type_name::<F>()) }
    }

    #[inline]
    fn default_wait(&self, step: BackOffStep) -> Duration {
        (self.0)().constant().unwrap_or_else(|| varying_wait(self.0, step.number()))
    }

    #[inline]
    fn shortest_default_wait(&self, step: BackOffStep) -> Option<Duration> {
        (self.0)().shortest_wait(step)
    }
}

/// Keeping this arithmetic out of the loop saves a first success 8 instructions.
#[cold]
fn varying_wait(backoff: impl Fn() -> Backoff, number: u32) -> Duration {
    backoff().wait(BackOffStep::new(number, None))
}

/// [`Yes`] or [`No`]: whether a body or a recover function takes the context. Only its own macro can see that.
pub trait WantsContext: Copy {
    const IS_WANTED: bool;
    type Needs: Needs;
    type Context;
    /// `Yes` if either this or `Other` is.
    type Or<Other: WantsContext>: WantsContext;

    fn take(context: impl FnOnce() -> RetryContext) -> Self::Context;
    fn or<Other: WantsContext>(self, other: Other) -> Self::Or<Other>;
}

impl WantsContext for Yes {
    const IS_WANTED: bool = true;
    type Needs = Context;
    type Context = RetryContext;
    type Or<Other: WantsContext> = Self;

    fn take(context: impl FnOnce() -> RetryContext) -> RetryContext {
        context()
    }

    fn or<Other: WantsContext>(self, _: Other) -> Self {
        self
    }
}

impl WantsContext for No {
    const IS_WANTED: bool = false;
    type Needs = Nothing;
    type Context = ();
    type Or<Other: WantsContext> = Other;

    #[inline]
    fn take(_: impl FnOnce() -> RetryContext) {}

    #[inline]
    fn or<Other: WantsContext>(self, other: Other) -> Other {
        other
    }
}

/// The layer of a function with recovery. It sets `context` if one of the recover functions takes that.
pub struct WithRecovery<P, Wanted>(P, Wanted);

impl<P, Wanted> WithRecovery<P, Wanted> {
    #[inline]
    pub fn new(inner: P, wanted: Wanted) -> Self {
        Self(inner, wanted)
    }
}

impl<'a, T, P: Plan<'a, T>, Wanted: WantsContext> Plan<'a, T> for WithRecovery<P, Wanted> {
    type Kind = P::Kind;
    type Needs = (P::Needs, (Recovery, Wanted::Needs));

    #[inline]
    fn options(&self) -> Options<'a, T, P::Kind> {
        let options = self.0.options();
        Options { recovery: Some(()), context: options.context.or(Wanted::IS_WANTED.then_some(())), ..options }
    }

    #[inline]
    fn default_wait(&self, step: BackOffStep) -> Duration {
        self.0.default_wait(step)
    }

    #[inline]
    fn shortest_default_wait(&self, step: BackOffStep) -> Option<Duration> {
        self.0.shortest_default_wait(step)
    }
}

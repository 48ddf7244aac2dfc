//! The base of an attribute's plan, when it names no template.

use core::{any::type_name, time::Duration};

use super::{
    needs::Nothing,
    options::{Options, Plan},
};
use crate::{
    backoff::{BackOffPolicy, BackOffStep, Backoff},
    matching::AnyError,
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

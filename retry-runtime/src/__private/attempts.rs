//! What an expansion calls from inside its loop.

use core::marker::PhantomData;

use super::bounds::IsResult;
use crate::{
    call::{Attempt, Call, No, WantsContext, needs::Needs, options::Plan},
    error::RetryError,
    matching::Subject,
};

/// Calls the closure of an option, giving its parameter a type.
#[inline]
pub fn apply<A: ?Sized, R>(argument: &A, option: impl FnOnce(&A) -> R) -> R {
    option(argument)
}

/// Runs sync code of the user's: a `before_retry`, or the body of a `BareCall`. It may move what it captures.
#[inline]
pub fn run<R>(code: impl FnOnce() -> R) -> R {
    code()
}

/// The error of a `BareCall`'s attempt, as matchers take it.
#[inline]
pub fn subject<E>(error: &E) -> Subject<'_, E> {
    Subject { error, runtime_error: None }
}

/// Gives the compiler a value of a block's result type to place, which there never is.
#[inline]
pub fn none_of_type<R>(_: PhantomData<fn() -> R>) -> Option<R> {
    None
}

/// Gives an async block its type. It stands in an `if false`.
#[must_use]
pub fn of_type<R>() -> R {
    unreachable!("the call is never made")
}

/// Says what a call gives, before its template's error type can be taken for the call's.
#[inline]
pub fn gives<'a, P: Plan<'a, T>, T, E, R: IsResult<Value = T, Error = E>, const BLOCKING: bool>(
    _: &Call<'a, P, impl Needs, T, E, BLOCKING>,
    _: PhantomData<fn() -> R>,
) {
}

/// Gives the parameters of a hedged body their types. As an `Fn`, it can change nothing that two attempts would share.
#[inline]
pub fn shared_by_hedges<'a, P: Plan<'a, T>, N: Needs, T, E, Wanted: WantsContext, Start, F>(
    _: &Call<'a, P, N, T, E, false>,
    _: Wanted,
    start: Start,
) -> Start
where
    Start: Fn(Attempt<'a, N>, Wanted::Context) -> F,
{
    start
}

/// Every type has this method, but the compiler must know the type to call it.
pub trait KnownType {
    #[inline]
    fn name_the_blocks_result_type(&self) {}
}

impl<T: ?Sized> KnownType for T {}

/// Calls the closure of `map_error`, giving its parameter a type.
#[inline]
pub fn map_error<E>(error: RetryError, option: impl FnOnce(RetryError) -> E) -> E {
    option(error)
}

/// Stands in for the conversion of a `RetryError` where the macro expects none. It compiles only if the table of
/// options agrees.
#[inline]
#[allow(clippy::needless_pass_by_value, reason = "it has the signature of a conversion")]
pub fn no_runtime_error<'a, P: Plan<'a, T>, T, E, const BLOCKING: bool>(
    _: &Call<'a, P, impl Needs<RuntimeError = No>, T, E, BLOCKING>,
    _: RetryError,
) -> E {
    unreachable!("a call with no room for a `RetryError` makes none")
}

/// A value that names `R`. Written out as `fn() -> R`, a lifetime that `R` elides would be an error.
#[inline]
pub fn token_of<R>() -> PhantomData<fn() -> R> {
    PhantomData
}

//! What an expansion calls from inside its loop.

use core::marker::PhantomData;

use crate::{
    call::{Attempt, Call},
    error::RetryError,
    matching::{AnyError, ErrorRules},
    observe::RetryContext,
};

/// The rules of a call that has no template.
pub const NO_TEMPLATE: Option<&ErrorRules<AnyError>> = None;

/// Calls the closure of an option, giving its parameter a type.
#[inline]
pub fn apply<A: ?Sized, R>(argument: &A, option: impl FnOnce(&A) -> R) -> R {
    option(argument)
}

/// Runs a sync `before_retry`. It may move what it captures.
#[inline]
pub fn run<R>(code: impl FnOnce() -> R) -> R {
    code()
}

/// Always `None`; lets rustc infer the block's type.
#[inline]
pub fn none_of_type<R>(_: PhantomData<fn() -> R>) -> Option<R> {
    None
}

/// Gives an async block its type. It stands in an `if false`.
#[must_use]
pub fn of_type<R>() -> R {
    unreachable!("the call is never made")
}

/// Has a hedged body take its attempt's context. As an `Fn`, it can change nothing that two attempts would share.
#[inline]
pub fn shared_by_hedges<'a, F>(start: impl Fn(RetryContext) -> F) -> impl Fn(&mut Call<'a>, &mut Attempt<'a>) -> F {
    move |call, attempt| start(call.context_of(attempt))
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

/// A value that names `R`. Written out as `fn() -> R`, a lifetime that `R` elides would be an error.
#[inline]
pub fn token_of<R>() -> PhantomData<fn() -> R> {
    PhantomData
}

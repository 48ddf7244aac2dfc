//! What an expansion calls from inside its loop.

use crate::{
    call::{Call, No, needs::Needs, options::Plan},
    error::RetryError,
};

/// Calls the closure of an option, giving its parameter a type.
#[inline]
pub fn apply<A: ?Sized, R>(argument: &A, option: impl FnOnce(&A) -> R) -> R {
    option(argument)
}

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

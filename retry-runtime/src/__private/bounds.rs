//! What an expansion asks of the user's types, as traits that word their own compile errors.

use crate::{
    error::RetryError,
    specialization::{Case, Impossible},
};

#[diagnostic::on_unimplemented(
    message = "`#[retryable]` needs a function that returns a `Result`, not `{Self}`",
    label = "return `Result<T, E>`, so that an attempt can fail"
)]
pub trait IsResult: Sized {
    type Value;
    type Error;

    fn into_result(self) -> Result<Self::Value, Self::Error>;
    fn from_result(result: Result<Self::Value, Self::Error>) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T, E> IsResult for Result<T, E> {
    type Value = T;
    type Error = E;

    #[inline]
    fn into_result(self) -> Self {
        self
    }

    #[inline]
    fn from_result(result: Self) -> Self {
        result
    }
}

#[diagnostic::on_unimplemented(
    message = "this option can end the call with a `RetryError`, which `{Self}` cannot hold",
    label = "needs a way to turn a `RetryError` into `{Self}`",
    note = "either implement `From<RetryError>` for `{Self}` (with thiserror: a variant `Retry(#[from] RetryError)`)",
    note = "or add `map_error = |error| ..` to the attribute"
)]
pub trait FromRetryError<Case>: Sized {
    fn convert(error: RetryError) -> Self;
}

#[diagnostic::do_not_recommend]
impl<E: From<RetryError>> FromRetryError<Case<0>> for E {
    fn convert(error: RetryError) -> E {
        error.into()
    }
}

#[diagnostic::do_not_recommend]
impl<E: Impossible> FromRetryError<Case<1>> for E {
    fn convert(_: RetryError) -> E {
        E::impossible()
    }
}

pub fn from_retry_error<E: FromRetryError<C>, C>(error: RetryError) -> E {
    E::convert(error)
}

#[diagnostic::on_unimplemented(
    message = "a stream and its opening must have one error type, not `{Self}` and `{Other}`",
    label = "the error of a later opening is given as an item",
    note = "write `Result<impl Stream<Item = Result<T, E>>, E>`, with the same `E` twice"
)]
pub trait SameError<Other, Case> {
    fn convert(self) -> Other;
}

#[diagnostic::do_not_recommend]
impl<E> SameError<E, Case<0>> for E {
    fn convert(self) -> E {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<E, Other: Impossible> SameError<Other, Case<1>> for E {
    fn convert(self) -> Other {
        Other::impossible()
    }
}

pub fn same_error<E: SameError<Other, C>, Other, C>(error: E) -> Other {
    error.convert()
}

//! What an expansion asks of the user's types, as traits that word their own compile errors.

use crate::error::RetryError;

#[diagnostic::on_unimplemented(
    message = "`#[retryable]` needs a function that returns a `Result`, not `{Self}`",
    label = "return `Result<T, E>`, so that an attempt can fail"
)]
pub trait IsResult {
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
    message = "this argument is given away or changed by the body, so each attempt needs a clone, but `{Self}` is not `Clone`",
    label = "cloned for each attempt",
    note = "derive `Clone` (or add `+ Clone` to its bounds), or let the body borrow the argument and list it in `keep = [..]`, so that all attempts share it"
)]
pub trait Repeatable: Sized {
    fn repeat(&self) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Clone> Repeatable for T {
    #[inline]
    fn repeat(&self) -> T {
        self.clone()
    }
}

#[inline]
pub fn repeat<T: Repeatable>(argument: &T) -> T {
    argument.repeat()
}

#[diagnostic::on_unimplemented(
    message = "this option can end the call with a `RetryError`, which `{Self}` cannot hold",
    label = "needs a way to turn a `RetryError` into `{Self}`",
    note = "either implement `From<RetryError>` for `{Self}` (with thiserror: a variant `Retry(#[from] RetryError)`)",
    note = "or add `map_error = |error| ..` to the attribute"
)]
pub trait FromRetryError {
    fn convert(error: RetryError) -> Self;
}

#[diagnostic::do_not_recommend]
impl<E: From<RetryError>> FromRetryError for E {
    fn convert(error: RetryError) -> E {
        error.into()
    }
}

pub fn from_retry_error<E: FromRetryError>(error: RetryError) -> E {
    E::convert(error)
}

//! Taking an error or a pointer to one alike, for predicates that read an error's causes.

use alloc::boxed::Box;
use core::{error::Error, ops::Deref};

/// An `Error`, or a pointer to one such as `anyhow::Error` or `Box<dyn Error>`. `Shape` is inferred.
///
/// With it, one function serves as the `when` of all of those.
///
/// ```
/// use retry_runtime::{AsError, retryable};
/// use std::{error::Error, io};
///
/// fn is_io<Shape>(error: &impl AsError<Shape>) -> bool {
///     error.error_with_causes().is::<io::Error>()
/// }
///
/// #[retryable(when = is_io)]
/// fn port() -> Result<u16, Box<dyn Error>> {
///     Ok("eighty".parse()?)
/// }
///
/// assert!(port().is_err());
/// ```
#[diagnostic::on_unimplemented(message = "this reads the causes of an error, and `{Self}` is no `Error`")]
pub trait AsError<Shape> {
    /// The error itself, or the one that it points to.
    fn error_with_causes(&self) -> &(dyn Error + 'static);
}

pub struct Itself;
pub struct Boxed;
pub struct BoxedLocal;

impl<E: Error + 'static> AsError<Itself> for E {
    fn error_with_causes(&self) -> &(dyn Error + 'static) {
        self
    }
}

impl AsError<Itself> for dyn Error {
    fn error_with_causes(&self) -> &(dyn Error + 'static) {
        self
    }
}

impl AsError<Itself> for dyn Error + Send {
    fn error_with_causes(&self) -> &(dyn Error + 'static) {
        self
    }
}

impl AsError<Itself> for dyn Error + Send + Sync {
    fn error_with_causes(&self) -> &(dyn Error + 'static) {
        self
    }
}

impl<P: Deref<Target = dyn Error + Send + Sync>> AsError<Boxed> for P {
    fn error_with_causes(&self) -> &(dyn Error + 'static) {
        &**self
    }
}

impl AsError<BoxedLocal> for Box<dyn Error> {
    fn error_with_causes(&self) -> &(dyn Error + 'static) {
        &**self
    }
}

//! The options of a template that depend on the error type.

use alloc::sync::Arc;
use core::{fmt::Debug, time::Duration};

use super::{matcher::Matcher, matches::Subject};
use crate::error::RetryError;

/// Stands for the error type in a template that serves all of them.
///
/// It is not `Debug`, since that is what keeps the two impls of [`Covers`] apart.
///
/// ```
/// use retry_runtime::{AnyError, RetryTemplate};
///
/// let template: RetryTemplate<AnyError> = RetryTemplate::default();
/// assert!(template.execute(|| "7".parse::<u8>()).is_ok());
/// assert!(template.execute(|| std::fs::read("/no/such/file")).is_err());
/// ```
#[non_exhaustive]
pub struct AnyError;

/// Says that a `RetryTemplate<Self>` can run code that fails with `E`: `Self` is `E` or [`AnyError`].
///
/// This trait is sealed.
///
/// ```
/// use retry_runtime::{Covers, RetryTemplate};
/// use std::io;
///
/// fn read<Kind: Covers<io::Error>>(template: &RetryTemplate<Kind>) -> io::Result<Vec<u8>> {
///     template.execute(|| std::fs::read("/no/such/file"))
/// }
///
/// assert!(read(&RetryTemplate::default()).is_err());
/// assert!(read(&RetryTemplate::for_errors::<io::Error>().build()?).is_err());
/// # Ok::<(), retry_runtime::ConfigError>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "a template for `{Self}` cannot run code that fails with `{E}`",
    note = "start it with `RetryTemplate::for_errors::<{E}>()` or `builder_for`, or with `RetryTemplate::builder()` for any error type"
)]
pub trait Covers<E>: Sized {
    #[doc(hidden)]
    fn view(subject: Subject<'_, E>) -> Subject<'_, Self>;

    #[doc(hidden)]
    fn into_error(self) -> E;

    #[doc(hidden)]
    fn from_error(_error: E) -> Self {
        unreachable!("a template for any error type has no `on_give_up`")
    }

    #[doc(hidden)]
    fn rename<Family: OfError>(_value: Family::Of<Self>) -> Family::Of<E> {
        unreachable!("a template for any error type has no `before_retry`")
    }

    #[doc(hidden)]
    #[inline]
    fn view_error(error: &E) -> &Self {
        Self::view(Subject { error, runtime_error: None }).error
    }
}

/// A type that has an error type in it. Where a template's `Kind` is `E`, `Covers::rename` says so of such a type.
pub trait OfError {
    type Of<E>;
}

impl<E> Covers<E> for AnyError {
    #[inline]
    fn view(subject: Subject<'_, E>) -> Subject<'_, Self> {
        Subject { error: &Self, runtime_error: subject.runtime_error }
    }

    fn into_error(self) -> E {
        unreachable!("a template for any error type has no `map_error`")
    }
}

impl<E: Debug> Covers<E> for E {
    #[inline]
    fn view(subject: Subject<'_, E>) -> Subject<'_, E> {
        subject
    }

    fn into_error(self) -> E {
        self
    }

    fn from_error(error: E) -> E {
        error
    }

    fn rename<Family: OfError>(value: Family::Of<E>) -> Family::Of<E> {
        value
    }
}

/// Any error type but [`AnyError`].
#[diagnostic::on_unimplemented(
    message = "this option needs to know the template's error type",
    note = "start the template with `RetryTemplate::builder_for::<YourError>()`"
)]
pub trait NamedError {}

#[diagnostic::do_not_recommend]
impl<E: Debug> NamedError for E {}

type Callback<E, Answer> = Arc<dyn Fn(&E) -> Answer + Send + Sync>;

/// The options of a template that look at an `E`, or make one.
pub struct ErrorRules<E> {
    pub(crate) include: Option<Matcher<E>>,
    pub(crate) exclude: Option<Matcher<E>>,
    pub(crate) not_recoverable: Option<Matcher<E>>,
    pub(crate) in_doubt: Option<Matcher<E>>,
    pub(crate) trip_on: Option<Matcher<E>>,
    pub(crate) when: Option<Callback<E, bool>>,
    pub(crate) retry_after: Option<Callback<E, Option<Duration>>>,
    pub(crate) map_error: Option<Arc<dyn Fn(RetryError) -> E + Send + Sync>>,
}

impl<E> ErrorRules<E> {
    pub(crate) fn none() -> Self {
        Self {
            include: None,
            exclude: None,
            not_recoverable: None,
            in_doubt: None,
            trip_on: None,
            when: None,
            retry_after: None,
            map_error: None,
        }
    }
}

impl<E> Clone for ErrorRules<E> {
    fn clone(&self) -> Self {
        Self {
            include: self.include.clone(),
            exclude: self.exclude.clone(),
            not_recoverable: self.not_recoverable.clone(),
            in_doubt: self.in_doubt.clone(),
            trip_on: self.trip_on.clone(),
            when: self.when.clone(),
            retry_after: self.retry_after.clone(),
            map_error: self.map_error.clone(),
        }
    }
}

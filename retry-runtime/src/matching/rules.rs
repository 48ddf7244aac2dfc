//! The options of a template that depend on the error type.

use alloc::boxed::Box;
use core::{fmt::Debug, time::Duration};

use super::{matcher::Matcher, matches::Subject};
use crate::error::RetryError;

/// Stands for the error type in a template that serves all of them.
///
/// It is not `Debug`, since that is what keeps the two impls of [`Covers`] apart.
#[non_exhaustive]
pub struct AnyError;

/// Says that a `RetryTemplate<Self>` can run code that fails with `E`: `Self` is `E` or [`AnyError`].
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "a template for `{Self}` cannot run code that fails with `{E}`",
    note = "start it with `RetryTemplate::builder_for::<{E}>()`, or with `RetryTemplate::builder()` for any error type"
)]
pub trait Covers<E>: Sized {
    #[doc(hidden)]
    fn view(subject: Subject<'_, E>) -> Subject<'_, Self>;

    #[doc(hidden)]
    fn into_error(self) -> E;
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
}

/// Any error type but [`AnyError`].
#[diagnostic::on_unimplemented(
    message = "this option needs to know the template's error type",
    note = "start the template with `RetryTemplate::builder_for::<YourError>()`"
)]
pub trait NamedError {}

#[diagnostic::do_not_recommend]
impl<E: Debug> NamedError for E {}

type Callback<E, Answer> = Box<dyn Fn(&E) -> Answer + Send + Sync>;

/// The options of a template that look at an `E`, or make one.
pub struct ErrorRules<E> {
    pub(crate) include: Option<Matcher<E>>,
    pub(crate) exclude: Option<Matcher<E>>,
    pub(crate) not_recoverable: Option<Matcher<E>>,
    pub(crate) when: Option<Callback<E, bool>>,
    pub(crate) retry_after: Option<Callback<E, Option<Duration>>>,
    pub(crate) map_error: Option<Box<dyn Fn(RetryError) -> E + Send + Sync>>,
}

impl<E> ErrorRules<E> {
    pub(crate) fn none() -> Self {
        Self { include: None, exclude: None, not_recoverable: None, when: None, retry_after: None, map_error: None }
    }

    pub(crate) fn is_empty(&self) -> bool {
        matches!(
            self,
            Self {
                include: None,
                exclude: None,
                not_recoverable: None,
                when: None,
                retry_after: None,
                map_error: None
            }
        )
    }

    pub(crate) fn is_not_recoverable<Error>(&self, subject: Subject<'_, Error>) -> bool
    where
        E: Covers<Error>,
    {
        self.not_recoverable.as_ref().is_some_and(|matcher| matcher.test(E::view(subject)).any())
    }
}

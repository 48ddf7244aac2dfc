//! A policy's template is for any error or for [`Failure`], so what comes from it is of one of two kinds too.

use retry_runtime::{AnyError, FirstAttempt, RetryCall, RetryTemplate};

use super::failure::Failure;

/// Either kind of template. It is kept as it is, so that a reload reaches it.
#[derive(Clone, Debug)]
pub enum Template {
    ForAnyError(RetryTemplate),
    ForFailures(RetryTemplate<Failure>),
}

#[diagnostic::on_unimplemented(
    message = "`HttpRetry::new` takes a `RetryTemplate` or a `RetryTemplate<retry_http::Failure>`, not `{Self}`",
    note = "start the template with `HttpRetry::template_builder()`, and end it with `.build()?`"
)]
pub trait IntoTemplate {
    fn into_template(self) -> Template;
}

impl IntoTemplate for RetryTemplate {
    fn into_template(self) -> Template {
        Template::ForAnyError(self)
    }
}

impl IntoTemplate for RetryTemplate<Failure> {
    fn into_template(self) -> Template {
        Template::ForFailures(self)
    }
}

pub(super) enum Call<'a, T> {
    ForAnyError(RetryCall<'a, T, Failure>),
    ForFailures(RetryCall<'a, T, Failure, Failure>),
}

pub(super) enum First<'a, L: Fn() -> String> {
    ForAnyError(FirstAttempt<'a, AnyError, L>),
    ForFailures(FirstAttempt<'a, Failure, L>),
}

impl<'a, L: Fn() -> String> First<'a, L> {
    pub(super) fn succeed(self) {
        match self {
            Self::ForAnyError(first) => first.succeed(),
            Self::ForFailures(first) => first.succeed(),
        }
    }

    pub(super) fn into_call<T>(self) -> Call<'a, T> {
        match self {
            Self::ForAnyError(first) => Call::ForAnyError(first.into_call()),
            Self::ForFailures(first) => Call::ForFailures(first.into_call()),
        }
    }
}

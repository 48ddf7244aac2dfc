//! A policy's template is for any error or for [`Failure`].

use retry_runtime::{RetryTemplate, Throttle};

use super::failure::Failure;

/// Either kind of template. It is kept as it is, so that a reload reaches it.
#[derive(Clone, Debug)]
pub enum Template {
    ForAnyError(RetryTemplate),
    ForFailures(RetryTemplate<Failure>),
}

impl Template {
    pub(super) fn throttle(&self) -> Option<Throttle> {
        match self {
            Self::ForAnyError(template) => template.throttle(),
            Self::ForFailures(template) => template.throttle(),
        }
    }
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

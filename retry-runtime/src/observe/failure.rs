//! A failed attempt, as listeners see it.

use core::{
    any::Any,
    error::Error,
    fmt::{self, Display},
    time::Duration,
};

use super::{context::RetryContext, text::ErrorText};
use crate::matching::ErrorView;

/// An attempt that has ended in an error, and what the call has decided to do about it.
///
/// ```
/// use retry_runtime::{FailureEvent, RetryListener};
/// use std::io;
///
/// struct Pager;
///
/// impl RetryListener for Pager {
///     fn on_failure(&self, event: &FailureEvent<'_>) {
///         let is_denied = event.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::PermissionDenied);
///         if is_denied && !event.will_retry() {
///             eprintln!("{} has lost its access: {}", event.context().label(), event.text());
///         }
///     }
/// }
/// ```
#[derive(Clone, Copy)]
pub struct FailureEvent<'a> {
    pub(crate) context: &'a RetryContext,
    pub(crate) text: ErrorText<'a>,
    pub(crate) view: ErrorView<'a>,
    pub(crate) wait: Option<Duration>,
}

impl<'a> FailureEvent<'a> {
    /// The call. If no retry follows, its `stop_reason()` says why.
    #[must_use]
    pub fn context(&self) -> &'a RetryContext {
        self.context
    }

    /// Whether a retry has been decided. `before_retry`, a stop signal or a breaker can still prevent it.
    #[must_use]
    pub fn will_retry(&self) -> bool {
        self.wait.is_some()
    }

    /// The wait before that retry. It is 0 if a hedged call has other attempts running, and waits for those.
    #[must_use]
    pub fn wait(&self) -> Option<Duration> {
        self.wait
    }

    /// The error's text.
    #[must_use]
    pub fn text(&self) -> &dyn Display {
        &self.text
    }

    /// The error, if it is of the type `E`.
    ///
    /// That takes a template from [`for_errors`](crate::RetryTemplate::for_errors), or a function or a block that names
    /// its error type, which must not be generic or borrow.
    #[must_use]
    pub fn downcast_ref<E: Any>(&self) -> Option<&'a E> {
        self.view.itself?.downcast_ref()
    }

    /// The error as an `Error`, to walk its causes or to look inside a `Box<dyn Error>` or an `anyhow::Error`.
    ///
    /// That takes a function or a block that names its error type, which must not be generic or borrow.
    #[must_use]
    pub fn error(&self) -> Option<&'a (dyn Error + 'static)> {
        self.view.first
    }
}

/// Leaves the error out, as its text may be one that only a listener should show.
impl fmt::Debug for FailureEvent<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FailureEvent")
            .field("label", &self.context.label())
            .field("wait", &self.wait)
            .finish_non_exhaustive()
    }
}

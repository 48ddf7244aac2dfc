//! The user's code that runs between the attempts and after them: `before_retry` and `on_give_up`.

use alloc::{boxed::Box, sync::Arc};
use core::{pin::Pin, time::Duration};

use crate::{
    matching::{OfError, Viewer},
    observe::{Formatter, RetryContext},
};

/// How a `before_retry` has ended.
#[must_use]
pub enum HookOutcome<E> {
    Done,
    Failed(E),
    /// It is async, and the call is sync.
    CannotRun,
}

/// What a `before_retry` may give: `()` or `Result<(), E>`.
#[diagnostic::on_unimplemented(
    message = "`before_retry` must give `()` or `Result<(), {E}>`, not `{Self}`",
    label = "if this is a future, `.await` it; to ignore a value, end it with `;` inside braces",
    note = "to convert another error, write `|error| Ok(refresh()?)`"
)]
pub trait HookResult<E> {
    #[doc(hidden)]
    fn into_outcome(self) -> HookOutcome<E>;
}

#[diagnostic::do_not_recommend]
impl<E> HookResult<E> for () {
    #[inline]
    fn into_outcome(self) -> HookOutcome<E> {
        HookOutcome::Done
    }
}

#[diagnostic::do_not_recommend]
impl<E> HookResult<E> for Result<(), E> {
    #[inline]
    fn into_outcome(self) -> HookOutcome<E> {
        self.map_or_else(HookOutcome::Failed, |()| HookOutcome::Done)
    }
}

/// A retry that has been decided, and whose wait starts once `before_retry` has run.
#[must_use]
pub struct DecidedRetry<E> {
    pub(super) error: E,
    pub(super) formatter: Formatter<E>,
    pub(super) defers_presentation: bool,
    pub(super) wait: Duration,
}

impl<E> DecidedRetry<E> {
    #[inline]
    pub fn error(&self) -> &E {
        &self.error
    }

    /// Reads what the hook has given.
    #[inline]
    pub fn outcome_of<Given: HookResult<E>>(&self, given: Given) -> HookOutcome<E> {
        given.into_outcome()
    }
}

/// A template's `before_retry` that has been called. It does not borrow the error.
#[must_use]
pub enum HookRun<'a, E> {
    Over(HookOutcome<E>),
    Running(Pin<Box<dyn Future<Output = HookOutcome<E>> + Send + 'a>>),
}

impl<'a, E> HookRun<'a, E> {
    pub(crate) fn of_future(hook: impl Future<Output: HookResult<E>> + Send + 'a) -> Self {
        Self::Running(Box::pin(async { hook.await.into_outcome() }))
    }

    pub async fn finish(self) -> HookOutcome<E> {
        let running = match self {
            Self::Over(outcome) => return outcome,
            Self::Running(running) => running,
        };
        running.await
    }

    /// As [`Self::finish`], for a sync call. Blocking on the hook could hold up the very runtime that it needs.
    pub fn finish_now(self) -> HookOutcome<E> {
        match self {
            Self::Over(outcome) => outcome,
            Self::Running(_) => HookOutcome::CannotRun,
        }
    }
}

/// `HookRun<'static, _>` as a family of types, for a template's `Kind` to be renamed in.
pub(super) struct HookRuns;

impl OfError for HookRuns {
    type Of<E> = HookRun<'static, E>;
}

/// A template's `before_retry`.
pub type BeforeRetry<E> = Arc<dyn Fn(&E) -> HookRun<'static, E> + Send + Sync>;

/// A template's `on_give_up`.
pub type OnGiveUp<E> = Arc<dyn Fn(E, &RetryContext) -> E + Send + Sync>;

/// How a template from `for_errors` shows its errors.
pub struct Presentation<E> {
    pub(crate) formatter: Formatter<E>,
    pub(crate) viewer: Viewer<E>,
}

impl<E> Clone for Presentation<E> {
    fn clone(&self) -> Self {
        Self { formatter: self.formatter, viewer: self.viewer }
    }
}

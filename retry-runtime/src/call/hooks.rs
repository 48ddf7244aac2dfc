//! The user's code that runs between the attempts and after them: `before_retry` and `on_give_up`.

use alloc::boxed::Box;
use core::pin::Pin;

use super::{outcome::Delay, protocol::Call};
use crate::{
    decision::StopReason,
    observe::{Formatter, RetryContext},
};

/// How a `before_retry` has ended.
#[must_use]
pub enum HookOutcome<E> {
    Done,
    Failed(E),
    /// It is async, and the call is sync and has no `RetryError` to be refused with. So it is not retried.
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
    delay: Delay,
    error: E,
    formatter: Formatter<E>,
}

impl<E> DecidedRetry<E> {
    #[inline]
    pub fn new(delay: Delay, error: E, formatter: Formatter<E>) -> Self {
        Self { delay, error, formatter }
    }

    #[inline]
    pub fn error(&self) -> &E {
        &self.error
    }

    /// Reads what the hook has given.
    #[inline]
    pub fn outcome_of<Given: HookResult<E>>(&self, given: Given) -> HookOutcome<E> {
        given.into_outcome()
    }

    /// Goes on with the retry now that its hook has run. If that has failed or has used up the time, gives the error
    /// that the call ends with.
    pub fn resume(self, call: &mut Call<'_>, hook: HookOutcome<E>) -> Result<(Delay, E), E> {
        let (Self { delay, error, formatter }, state) = (self, call.state());
        let (reason, error) = match hook {
            HookOutcome::Failed(own) => (StopReason::BeforeRetryFailed, own),
            HookOutcome::Done if !state.patience().allows(delay.duration()) => (StopReason::TimedOut, error),
            HookOutcome::Done => return Ok((delay, error)),
            HookOutcome::CannotRun => (StopReason::Refused, error),
        };
        state.end_after_hook(reason, formatter(&error));
        call.is_under_way = false;
        Err(error)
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

/// Passes the call's final error through `on_give_up`.
pub fn give_up_with<T, E>(
    call: &mut Call<'_>,
    result: Result<T, E>,
    hook: impl FnOnce(E, &RetryContext) -> E,
) -> Result<T, E> {
    result.map_err(|error| {
        let context = &call.state().context;
        // The caller of a `stateful` function is yet to make the next attempt.
        if context.stop_reason == Some(StopReason::Deferred) { error } else { hook(error, context) }
    })
}

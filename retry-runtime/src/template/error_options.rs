//! The builder's options that look at an error, or make one.

use std::{sync::Arc, time::Duration};

use super::builder::RetryTemplateBuilder;
use crate::{
    call::hooks::{HookResult, HookRun},
    error::RetryError,
    matching::{Matcher, NamedError},
    observe::RetryContext,
};

impl<E> RetryTemplateBuilder<E> {
    /// Retries only these errors.
    pub fn include(mut self, errors: Matcher<E>) -> Self {
        errors.assign_to(&mut self.settings.rules.include);
        self
    }

    /// Does not retry these errors.
    pub fn exclude(mut self, errors: Matcher<E>) -> Self {
        errors.add_to(&mut self.settings.rules.exclude);
        self
    }

    /// Keeps these errors from recovery.
    pub fn not_recoverable(mut self, errors: Matcher<E>) -> Self {
        errors.add_to(&mut self.settings.rules.not_recoverable);
        self
    }

    /// A predicate on the error. An error is retried only if it passes this and `include` and `exclude`.
    pub fn when(mut self, test: impl Fn(&E) -> bool + Send + Sync + 'static) -> Self
    where
        E: NamedError,
    {
        self.settings.rules.when = Some(Arc::new(test));
        self
    }

    /// Reads from an error the shortest wait that the server asks for, such as its `Retry-After`.
    pub fn retry_after(mut self, hint: impl Fn(&E) -> Option<Duration> + Send + Sync + 'static) -> Self
    where
        E: NamedError,
    {
        self.settings.rules.retry_after = Some(Arc::new(hint));
        self
    }

    /// Turns the runtime's own errors into `E`. A builder from [`for_errors`](crate::RetryTemplate::for_errors) has
    /// `E::from` for this.
    pub fn map_error(mut self, convert: impl Fn(RetryError) -> E + Send + Sync + 'static) -> Self
    where
        E: NamedError,
    {
        self.settings.rules.map_error = Some(Arc::new(convert));
        self
    }

    /// Errors after which the effect may have happened. They are never retried, reach no catch-all, and count against
    /// the breaker. With this set, an attempt that is cut off, panics or is dropped is in doubt too.
    pub fn in_doubt(mut self, errors: Matcher<E>) -> Self {
        errors.add_to(&mut self.settings.rules.in_doubt);
        self
    }

    /// Takes back the `in_doubt` of the template that this builder came from.
    pub fn no_in_doubt(mut self) -> Self {
        self.settings.rules.in_doubt = None;
        self
    }

    /// The errors that count against the breaker, retried or not, in place of the retryable ones. An attempt that
    /// times out or is in doubt always counts.
    pub fn trip_on(mut self, errors: Matcher<E>) -> Self {
        errors.assign_to(&mut self.settings.rules.trip_on);
        self
    }

    /// Runs `hook` once a retry is decided, before the wait. It gives `()` or `Result<(), E>`, and an `Err` ends the
    /// call with that error.
    pub fn before_retry<R: HookResult<E>>(mut self, hook: impl Fn(&E) -> R + Send + Sync + 'static) -> Self
    where
        E: NamedError,
    {
        self.settings.before_retry = Some(Arc::new(move |error| HookRun::Over(hook(error).into_outcome())));
        self.settings.has_async_hook = false;
        self
    }

    /// As [`before_retry`](Self::before_retry), for a hook that returns a future. That cannot borrow the error, so
    /// read what it needs first. A sync call ends with [`RetryError::Config`], or with no `map_error` is not retried.
    pub fn before_retry_async<F>(mut self, hook: impl Fn(&E) -> F + Send + Sync + 'static) -> Self
    where
        E: NamedError,
        F: Future<Output: HookResult<E>> + Send + 'static,
    {
        self.settings.before_retry = Some(Arc::new(move |error| HookRun::of_future(hook(error))));
        self.settings.has_async_hook = true;
        self
    }

    /// Takes back the `before_retry` of the template that this builder came from.
    pub fn no_before_retry(mut self) -> Self {
        (self.settings.before_retry, self.settings.has_async_hook) = (None, false);
        self
    }

    /// Turns the final error, where nothing has recovered it, into the one that the caller gets.
    pub fn on_give_up(mut self, hook: impl Fn(E, &RetryContext) -> E + Send + Sync + 'static) -> Self
    where
        E: NamedError,
    {
        self.settings.on_give_up = Some(Arc::new(hook));
        self
    }
}

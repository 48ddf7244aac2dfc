//! Making the values that a listener, a policy, a store or a `map_error` receives, so that users can unit-test those.

use std::{any::Any, error::Error, fmt::Display, future::pending, sync::Arc, time::Duration};

use crate::{
    decision::StopReason,
    error::RetryError,
    matching::{ErrorView, Subject, view_as_any},
    observe::{CircuitChange, CircuitState, ErrorText, FailureEvent, Label, RetryContext},
    policy::ProposedRetry,
    time::{Clock, Sleep, Sleeper},
};

/// A clock that stands at this time.
struct Stopped(Duration);

impl Sleeper for Stopped {
    fn sleep(&self, _: Duration) -> Sleep {
        Box::pin(pending())
    }

    fn now(&self) -> Duration {
        self.0
    }
}

/// For unit tests, with the `test-util` feature.
impl RetryContext {
    /// The context of a first attempt, on a clock that stands still.
    ///
    /// ```
    /// use retry_runtime::{RetryContext, StopReason};
    ///
    /// let context = RetryContext::new("payment").with_attempt(3).with_stop_reason(StopReason::Exhausted);
    /// assert_eq!((context.label(), context.attempt()), ("payment", 3));
    /// ```
    #[must_use]
    pub fn new(label: &str) -> Self {
        Self::untimed(Label::Shared(label.into()), Clock::of(Arc::new(Stopped(Duration::ZERO))))
    }

    /// Sets [`attempt`](Self::attempt).
    #[must_use]
    pub fn with_attempt(mut self, number: u32) -> Self {
        self.attempt = number;
        self
    }

    /// Sets [`elapsed`](Self::elapsed).
    #[must_use]
    pub fn with_elapsed(mut self, elapsed: Duration) -> Self {
        (self.started, self.clock) = (Duration::ZERO, Clock::of(Arc::new(Stopped(elapsed))));
        self
    }

    /// Sets the `timeout` that [`remaining`](Self::remaining) counts down from.
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Adds to [`errors`](Self::errors), and sets [`last_error`](Self::last_error).
    #[must_use]
    pub fn with_error(mut self, error: impl Display) -> Self {
        let text = ErrorText::Display(&error).bounded();
        self.set_last_error(Some(text.as_str().into()));
        self.add_error(text);
        self
    }

    /// Sets [`stop_reason`](Self::stop_reason).
    #[must_use]
    pub fn with_stop_reason(mut self, reason: StopReason) -> Self {
        self.stop_reason = Some(reason);
        self
    }

    /// Sets [`refused_by`](Self::refused_by).
    #[must_use]
    pub fn with_refused_by(mut self, breaker: &str) -> Self {
        self.set_refused_by(Some(breaker.into()));
        self
    }

    /// Sets [`idempotency_key`](Self::idempotency_key).
    #[must_use]
    pub fn with_idempotency_key(mut self, key: &str) -> Self {
        self.idempotency_key = Some(key.into());
        self
    }

    /// Sets [`is_recovered`](Self::is_recovered).
    #[must_use]
    pub fn with_recovered(mut self, is_recovered: bool) -> Self {
        self.recovered = is_recovered;
        self
    }
}

/// For unit tests, with the `test-util` feature.
impl<'a> FailureEvent<'a> {
    /// A failure with this error, which is retried after `wait` if there is one.
    pub fn new(context: &'a RetryContext, error: &'a (impl Display + Any), wait: Option<Duration>) -> Self {
        Self { context, text: ErrorText::Display(error), view: view_as_any(error), wait }
    }

    /// Sets [`error`](Self::error).
    #[must_use]
    pub fn with_error(self, error: &'a (dyn Error + 'static)) -> Self {
        Self { view: ErrorView { first: Some(error), ..self.view }, ..self }
    }
}

/// For unit tests, with the `test-util` feature.
impl<'a> CircuitChange<'a> {
    /// A change of the breaker with this name.
    #[must_use]
    pub fn new(breaker: &'a str, from: CircuitState, to: CircuitState) -> Self {
        Self { breaker, from, to }
    }
}

/// For unit tests, with the `test-util` feature.
impl<'a, E> ProposedRetry<'a, E> {
    /// A retry after `wait`, of an attempt that ended in `error`.
    #[must_use]
    pub fn new(context: &'a RetryContext, error: Option<&'a E>, wait: Duration) -> Self {
        Self { context, subject: error.map(|error| Subject { error, runtime_error: None }), wait, breaker: None }
    }
}

/// For unit tests, with the `test-util` feature.
impl RetryError {
    /// The variant [`Exhausted`](Self::Exhausted), which has no literal outside this crate.
    #[must_use]
    pub fn exhausted(attempts: u32, last_error: Option<&str>) -> Self {
        Self::Exhausted { attempts, last_error: last_error.map(str::to_owned) }
    }
}

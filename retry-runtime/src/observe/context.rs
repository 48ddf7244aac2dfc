//! What is known about a call in progress.

use alloc::{string::String, sync::Arc, vec::Vec};
use core::time::Duration;

use super::{label::Label, progress_mark::ProgressMark};
use crate::{decision::StopReason, time::Clock};

/// How many texts `errors` keeps: the first, and the latest ones.
const ERRORS_KEPT: usize = 16;

/// A call in progress, as its body, its hooks, its listeners and its policy see it.
///
/// ```
/// use retry_runtime::retryable;
///
/// #[retryable(context = ctx, backoff(delay = 0))]
/// fn download(mirrors: &[&str; 3]) -> Result<String, String> {
///     match mirrors[ctx.attempt() as usize - 1] {
///         "eu" => Ok(format!("from eu, after {:?}", ctx.errors())),
///         other => Err(format!("{other} is down")),
///     }
/// }
///
/// assert_eq!(download(&["us", "eu", "asia"]).unwrap(), r#"from eu, after ["us is down"]"#);
/// ```
#[derive(Clone, Debug)]
pub struct RetryContext {
    pub(crate) label: Label,
    pub(crate) attempt: u32,
    pub(crate) attempts_before_progress: u32,
    pub(crate) clock: Clock,
    pub(crate) started: Duration,
    pub(crate) timeout: Option<Duration>,
    /// The age of a durable job when this run of it began.
    pub(crate) elapsed_before: Duration,
    pub(crate) idempotency_key: Option<Arc<str>>,
    pub(crate) stop_reason: Option<StopReason>,
    pub(crate) recovered: bool,
    failures: Option<Arc<Failures>>,
    /// Only the context that a body is given has one.
    pub(crate) progress: Option<ProgressMark>,
}

/// What only a call that has failed has to show. It is apart, so that the others have no room for it.
#[derive(Clone, Debug, Default)]
struct Failures {
    last_error: Option<Arc<str>>,
    errors: Vec<String>,
    refused_by: Option<Arc<str>>,
}

impl RetryContext {
    /// The `label` option, or else the function's path.
    #[must_use]
    pub fn label(&self) -> &str {
        self.label.as_str()
    }

    /// The number of the latest attempt, from 1. With `stateful`, earlier calls count too.
    #[must_use]
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The time since the call was entered.
    #[must_use]
    pub fn elapsed(&self) -> Duration {
        self.clock.now().saturating_sub(self.started).saturating_add(self.elapsed_before)
    }

    /// What is left of `timeout`, or of that of a `guard_nested` call around this one, if there is either.
    #[must_use]
    pub fn remaining(&self) -> Option<Duration> {
        self.timeout.map(|timeout| timeout.saturating_sub(self.elapsed()))
    }

    /// The text of the latest error, cut at 1024 bytes.
    #[must_use]
    pub fn last_error(&self) -> Option<&str> {
        self.failures.as_ref()?.last_error.as_deref()
    }

    /// The text of each error so far, oldest first, with its causes and cut at 1024 bytes. Of more than 16, it has the
    /// first and the last 15. With `stateful`, it has only this call's.
    #[must_use]
    pub fn errors(&self) -> &[String] {
        self.failures.as_ref().map_or(&[], |failures| &failures.errors)
    }

    /// Why the attempts have ended, once they have.
    #[must_use]
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.stop_reason
    }

    /// The name of the circuit breaker that has ended the call, if one has.
    #[must_use]
    pub fn refused_by(&self) -> Option<&str> {
        self.failures.as_ref()?.refused_by.as_deref()
    }

    /// Says that this attempt has got somewhere. If it then fails, it counts as the first for `max_attempts` and for
    /// the backoff. `timeout` still holds, and [`attempt`](Self::attempt) goes on counting.
    ///
    /// Call it from the body, on the context that the attempt was given or on a clone.
    ///
    /// ```
    /// use retry_runtime::retryable;
    ///
    /// #[retryable(max_attempts = 2, backoff(delay = 0), context = ctx)]
    /// fn download(received: &mut Vec<u8>) -> Result<(), &'static str> {
    ///     received.push(0);
    ///     ctx.progressed();
    ///     if received.len() < 10 { Err("connection reset") } else { Ok(()) }
    /// }
    ///
    /// assert_eq!(download(&mut Vec::new()), Ok(()));
    /// ```
    #[cfg(feature = "std")]
    pub fn progressed(&self) {
        self.progress.as_ref().inspect(|mark| mark.set());
    }

    /// The idempotency key, to pass on to a service that takes one.
    #[must_use]
    pub fn idempotency_key(&self) -> Option<&str> {
        self.idempotency_key.as_deref()
    }

    /// Whether recovery has run and given a value.
    #[must_use]
    pub fn is_recovered(&self) -> bool {
        self.recovered
    }
}

impl RetryContext {
    /// The context of a call with no time limit, whose start has not been timed.
    pub(crate) fn untimed(label: Label, clock: Clock) -> Self {
        Self {
            label,
            attempt: 1,
            attempts_before_progress: 0,
            started: Duration::ZERO,
            clock,
            timeout: None,
            elapsed_before: Duration::ZERO,
            idempotency_key: None,
            stop_reason: None,
            recovered: false,
            failures: None,
            progress: None,
        }
    }

    /// How many attempts count toward a limit.
    pub(crate) fn counted_attempts(&self) -> u32 {
        self.attempt.saturating_sub(self.attempts_before_progress)
    }

    pub(crate) fn set_last_error(&mut self, text: Option<Arc<str>>) {
        if text.is_some() || self.failures.is_some() {
            self.failures_mut().last_error = text;
        }
    }

    pub(crate) fn add_error(&mut self, text: String) {
        let errors = &mut self.failures_mut().errors;
        if errors.len() == ERRORS_KEPT {
            errors.remove(1);
        }
        errors.push(text);
    }

    pub(crate) fn set_refused_by(&mut self, breaker: Option<Arc<str>>) {
        self.failures_mut().refused_by = breaker;
    }

    fn failures_mut(&mut self) -> &mut Failures {
        Arc::make_mut(self.failures.get_or_insert_default())
    }
}

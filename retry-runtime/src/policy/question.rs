//! The trait of a retry policy, and what it is asked about.

use alloc::{boxed::Box, sync::Arc};
use core::{fmt, time::Duration};

use crate::{
    breaker::CircuitBreaker,
    error::ConfigError,
    matching::{AnyError, Subject},
    observe::RetryContext,
};

/// Decides whether a call has attempts left, in place of `max_attempts`.
///
/// It is asked only about errors that the template's `include`, `exclude` and `when` let through.
/// Implement it for one error type to look at the error, or for every `E`.
///
/// ```
/// use retry_runtime::{RetryPolicy, RetryTemplate, policy::ProposedRetry};
///
/// /// Gives a throttled call 5 attempts, and any other 2.
/// struct ByStatus;
///
/// impl RetryPolicy<u16> for ByStatus {
///     fn can_retry(&self, retry: &ProposedRetry<'_, u16>) -> bool {
///         retry.context().attempt() < if retry.error() == Some(&429) { 5 } else { 2 }
///     }
/// }
///
/// let template = RetryTemplate::builder_for::<u16>().policy(ByStatus).build()?;
/// let mut attempts = 0;
/// let result = template.execute(|| {
///     attempts += 1;
///     Err::<(), _>(429)
/// });
/// assert_eq!((result, attempts), (Err(429), 5));
/// # Ok::<(), retry_runtime::ConfigError>(())
/// ```
pub trait RetryPolicy<E = AnyError>: Send + Sync {
    /// Whether the call may wait and make another attempt.
    fn can_retry(&self, retry: &ProposedRetry<'_, E>) -> bool;

    /// Whether the error is of a kind to retry at all. One that is not is no failure to a circuit
    /// breaker, and [`can_retry`](Self::can_retry) is not asked. No wait has been chosen yet.
    fn is_retryable(&self, _retry: &ProposedRetry<'_, E>) -> bool {
        true
    }

    /// Called when a template is built.
    ///
    /// # Errors
    ///
    /// If the policy's settings cannot work.
    fn validate(&self) -> Result<(), ConfigError> {
        Ok(())
    }

    /// The breaker that is part of this policy, which the template then puts in front of each
    /// attempt. A policy that wraps another passes this on.
    fn circuit_breaker(&self) -> Option<&CircuitBreaker> {
        None
    }
}

macro_rules! forward_policy {
    ($($handle:ty),*) => {$(
        impl<E, P: RetryPolicy<E> + ?Sized> RetryPolicy<E> for $handle {
            fn can_retry(&self, retry: &ProposedRetry<'_, E>) -> bool {
                P::can_retry(self, retry)
            }
            fn is_retryable(&self, retry: &ProposedRetry<'_, E>) -> bool {
                P::is_retryable(self, retry)
            }
            fn validate(&self) -> Result<(), ConfigError> {
                P::validate(self)
            }
            fn circuit_breaker(&self) -> Option<&CircuitBreaker> {
                P::circuit_breaker(self)
            }
        }
    )*};
}

forward_policy!(Box<P>, Arc<P>);

impl<E> fmt::Debug for dyn RetryPolicy<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("dyn RetryPolicy")
    }
}

/// What the engine asks a policy about, apart from the error.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub(crate) context: &'a RetryContext,
    pub(crate) wait: Duration,
    pub(crate) breaker: Option<&'a CircuitBreaker>,
}

impl<'a> Question<'a> {
    fn about<E>(self, subject: Option<Subject<'a, E>>) -> ProposedRetry<'a, E> {
        ProposedRetry { context: self.context, subject, wait: self.wait, breaker: self.breaker }
    }
}

/// A [`RetryPolicy`] as the engine sees it, which knows no error type.
pub trait ErasedPolicy {
    fn can_retry(&self, question: Question<'_>) -> bool;
    fn is_retryable(&self, question: Question<'_>) -> bool;
}

/// A template's policy by itself, for a retry that follows no error.
impl<E> ErasedPolicy for Arc<dyn RetryPolicy<E>> {
    fn can_retry(&self, question: Question<'_>) -> bool {
        (**self).can_retry(&question.about(None))
    }

    fn is_retryable(&self, question: Question<'_>) -> bool {
        (**self).is_retryable(&question.about(None))
    }
}

impl<E> ErasedPolicy for (&dyn RetryPolicy<E>, Subject<'_, E>) {
    fn can_retry(&self, question: Question<'_>) -> bool {
        self.0.can_retry(&question.about(Some(self.1)))
    }

    fn is_retryable(&self, question: Question<'_>) -> bool {
        self.0.is_retryable(&question.about(Some(self.1)))
    }
}

/// The policy, together with the error that it is to be asked about.
pub(crate) fn with_error<'a, E>(policy: &'a dyn RetryPolicy<E>, subject: Subject<'a, E>) -> Box<dyn ErasedPolicy + 'a> {
    Box::new((policy, subject))
}

/// The retry that a [`RetryPolicy`] is asked about.
///
/// [`RetryPolicy`] has an example.
pub struct ProposedRetry<'a, E = AnyError> {
    pub(crate) context: &'a RetryContext,
    pub(crate) subject: Option<Subject<'a, E>>,
    pub(crate) wait: Duration,
    /// The breaker that stands in front of the call's attempts.
    pub(crate) breaker: Option<&'a CircuitBreaker>,
}

impl<E> ProposedRetry<'_, E> {
    /// The call, whose `attempt()` is the one that has just ended.
    #[must_use]
    pub fn context(&self) -> &RetryContext {
        self.context
    }

    /// That attempt's error. `None` if `until` rejected its value, a `stateful` one never returned, or it is still
    /// running and the retry is a hedge.
    #[must_use]
    pub fn error(&self) -> Option<&E> {
        self.subject.map(|subject| subject.error)
    }

    /// The wait that would come before the retry.
    #[must_use]
    pub fn wait(&self) -> Duration {
        self.wait
    }
}

impl<E> fmt::Debug for ProposedRetry<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProposedRetry").field("context", self.context).field("wait", &self.wait).finish_non_exhaustive()
    }
}

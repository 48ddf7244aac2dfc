//! The policies that come with the crate.

use std::{fmt, time::Duration};

use retry_options::{DEFAULT_ATTEMPTS, Given};

use super::question::{ProposedRetry, RetryPolicy};
use crate::{
    breaker::CircuitBreaker,
    error::ConfigError,
    matching::{AnyError, Matcher, is_retryable},
    observe::CircuitState,
    validation::validate,
};

/// Never retries: each call makes one attempt.
///
/// ```
/// use retry_runtime::{RetryTemplate, policy::Never};
///
/// let template = RetryTemplate::builder().policy(Never).build()?;
/// assert_eq!(template.call().execute(|ctx| Err::<(), _>(ctx.attempt())), Err(1));
/// # Ok::<(), retry_runtime::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Never;

impl<E> RetryPolicy<E> for Never {
    fn can_retry(&self, _: &ProposedRetry<'_, E>) -> bool {
        false
    }
}

/// Always retries, with no limit on attempts.
///
/// ```
/// use retry_runtime::{RetryTemplate, policy::Always};
///
/// let template = RetryTemplate::builder().policy(Always).build()?;
/// let result = template.call().execute(|ctx| if ctx.attempt() < 50 { Err("busy") } else { Ok(ctx.attempt()) });
/// assert_eq!(result, Ok(50));
/// # Ok::<(), retry_runtime::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Always;

impl<E> RetryPolicy<E> for Always {
    fn can_retry(&self, _: &ProposedRetry<'_, E>) -> bool {
        true
    }
}

/// Allows a number of attempts, 3 by default, for all errors or for some.
///
/// ```
/// use retry_runtime::{RetryTemplate, policy::Simple};
///
/// let template = RetryTemplate::builder().policy(Simple::new(5)).build()?;
/// assert_eq!(template.call().execute(|ctx| Err::<(), _>(ctx.attempt())), Err(5));
/// # Ok::<(), retry_runtime::ConfigError>(())
/// ```
#[must_use]
pub struct Simple<E = AnyError> {
    max_attempts: u32,
    include: Option<Matcher<E>>,
    exclude: Option<Matcher<E>>,
}

impl<E> Simple<E> {
    /// At most this many attempts, the first included.
    pub fn new(max_attempts: u32) -> Self {
        Self { max_attempts, include: None, exclude: None }
    }

    /// Retries only these errors.
    pub fn include(mut self, errors: Matcher<E>) -> Self {
        errors.assign_to(&mut self.include);
        self
    }

    /// Does not retry these errors.
    pub fn exclude(mut self, errors: Matcher<E>) -> Self {
        errors.assign_to(&mut self.exclude);
        self
    }
}

impl<E> Default for Simple<E> {
    fn default() -> Self {
        Self::new(DEFAULT_ATTEMPTS)
    }
}

impl<E> fmt::Debug for Simple<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simple")
            .field("max_attempts", &self.max_attempts)
            .field("include", &self.include)
            .field("exclude", &self.exclude)
            .finish()
    }
}

impl<E> RetryPolicy<E> for Simple<E> {
    fn can_retry(&self, retry: &ProposedRetry<'_, E>) -> bool {
        retry.context.counted_attempts() < self.max_attempts && self.is_retryable(retry)
    }

    fn is_retryable(&self, retry: &ProposedRetry<'_, E>) -> bool {
        retry.subject.is_none_or(|subject| {
            let include = self.include.as_ref().map(|list| list.test(subject).as_include(list.inherits));
            is_retryable(include, self.exclude.as_ref().map(|list| list.test(subject)), subject.timed_out())
        })
    }

    fn validate(&self) -> Result<(), ConfigError> {
        validate(|problems| {
            problems.max_attempts("max_attempts", Given::Known(self.max_attempts));
            Matcher::check_lists(self.include.as_ref(), self.exclude.as_ref(), problems);
        })
    }
}

/// Retries for as long as the next attempt can start within a time limit, 1 s by default.
///
/// ```
/// use retry_runtime::{Backoff, RetryTemplate, policy::Timeout};
/// use std::time::Duration;
///
/// // A second attempt would start after 1 s, which is too late.
/// let policy = Timeout::new(Duration::from_millis(500));
/// let template = RetryTemplate::builder().policy(policy).backoff(Backoff::fixed()).build()?;
/// assert_eq!(template.call().execute(|ctx| Err::<(), _>(ctx.attempt())), Err(1));
/// # Ok::<(), retry_runtime::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Timeout(Duration);

impl Timeout {
    /// Attempts may start for this long after the call was entered.
    #[must_use]
    pub fn new(timeout: Duration) -> Self {
        Self(timeout)
    }
}

impl Default for Timeout {
    fn default() -> Self {
        Self(Duration::from_secs(1))
    }
}

impl<E> RetryPolicy<E> for Timeout {
    fn can_retry(&self, retry: &ProposedRetry<'_, E>) -> bool {
        retry.context.elapsed().saturating_add(retry.wait) < self.0
    }

    fn validate(&self) -> Result<(), ConfigError> {
        validate(|problems| problems.positive("timeout", Given::Known(self.0)))
    }
}

impl<E> RetryPolicy<E> for CircuitBreaker {
    fn can_retry(&self, retry: &ProposedRetry<'_, E>) -> bool {
        // The call asks its own breaker apart from the policy, or an open circuit would pass for the end of its attempts.
        retry.breaker.is_some_and(|breaker| breaker.is_same(self)) || self.state() == CircuitState::Closed
    }

    fn circuit_breaker(&self) -> Option<&CircuitBreaker> {
        Some(self)
    }
}

/// Several policies as one. Every member is asked about every failure.
///
/// ```
/// use retry_runtime::{RetryTemplate, policy::{Composite, Simple, Timeout}};
/// use std::time::Duration;
///
/// // At most 4 attempts, and only within a minute.
/// let both = Composite::pessimistic().with(Simple::new(4)).with(Timeout::new(Duration::from_secs(60)));
/// let template = RetryTemplate::builder().policy(both).build()?;
/// assert_eq!(template.call().execute(|ctx| Err::<(), _>(ctx.attempt())), Err(4));
/// # Ok::<(), retry_runtime::ConfigError>(())
/// ```
#[must_use]
pub struct Composite<E = AnyError> {
    optimistic: bool,
    members: Vec<Box<dyn RetryPolicy<E>>>,
}

impl<E> Composite<E> {
    /// Retries while any member allows it.
    pub fn optimistic() -> Self {
        Self { optimistic: true, members: Vec::new() }
    }

    /// Retries while all members allow it. This is the default.
    pub fn pessimistic() -> Self {
        Self { optimistic: false, members: Vec::new() }
    }

    /// Adds a member. A composite needs at least one.
    pub fn with(mut self, member: impl RetryPolicy<E> + 'static) -> Self {
        self.members.push(Box::new(member));
        self
    }

    fn vote(&self, allows: impl Fn(&dyn RetryPolicy<E>) -> bool) -> bool {
        let allowing = self.members.iter().filter(|member| allows(member.as_ref())).count();
        if self.optimistic { allowing > 0 } else { allowing == self.members.len() }
    }
}

impl<E> Default for Composite<E> {
    fn default() -> Self {
        Self::pessimistic()
    }
}

impl<E> fmt::Debug for Composite<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Composite").field("optimistic", &self.optimistic).field("members", &self.members).finish()
    }
}

impl<E> RetryPolicy<E> for Composite<E> {
    fn can_retry(&self, retry: &ProposedRetry<'_, E>) -> bool {
        self.vote(|member| member.can_retry(retry))
    }

    fn is_retryable(&self, retry: &ProposedRetry<'_, E>) -> bool {
        self.vote(|member| member.is_retryable(retry))
    }

    fn validate(&self) -> Result<(), ConfigError> {
        validate(|problems| {
            if self.members.is_empty() {
                problems.add("policy", "a composite policy is empty; add a member with `.with(..)`");
            }
            let breakers = self.members.iter().filter_map(|member| member.circuit_breaker()).count();
            if breakers > usize::from(!self.optimistic) {
                problems.add("policy", "an open breaker stops a call whatever other policies say; put one breaker at most in a composite, and make it pessimistic");
            }
            for member in &self.members {
                problems.add_error("policy", member.validate());
            }
        })
    }

    fn circuit_breaker(&self) -> Option<&CircuitBreaker> {
        self.members.iter().find_map(|member| member.circuit_breaker())
    }
}

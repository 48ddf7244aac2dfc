//! One call through a template, with the options that belong to that call.

use std::{fmt, hash::Hash, sync::Arc, time::Duration};

use super::{hooks::CallHooks, live::Current};
#[cfg(feature = "idempotency")]
use crate::idempotency::{Codec, KeyedRequest};
use crate::{
    breaker::CircuitBreaker,
    budget::RetryBudget,
    call::{
        ErrorClass,
        hooks::{HookResult, HookRun},
    },
    error::RetryError,
    matching::{AnyError, Matcher},
    observe::{ErrorText, Label},
    stateful::StatefulKey,
    throttle::Throttle,
};

/// One call through a template, from [`RetryTemplate::call`](crate::RetryTemplate::call). Its operation is given the context.
///
/// ```
/// use retry_runtime::RetryTemplate;
///
/// let template = RetryTemplate::default();
/// let price = template.call().execute_or_recover(
///     |context| Err(format!("attempt {} failed", context.attempt())),
///     |error, context| {
///         assert_eq!((error.as_str(), context.attempt()), ("attempt 3 failed", 3));
///         Ok(100)
///     },
/// );
/// assert_eq!(price, Ok(100));
/// ```
#[must_use]
pub struct RetryCall<'a, T, E, Kind = AnyError> {
    pub(super) template: Current<'a, Kind>,
    pub(super) hooks: CallHooks<'a, T, E>,
    pub(super) may_hedge: bool,
    pub(super) accepts_last: bool,
    pub(super) recovers_on_stop: bool,
    /// Set if the call has a `before_retry` of its own, with whether that is async.
    pub(super) is_hook_async: Option<bool>,
    pub(super) repeatable: Option<bool>,
    pub(super) label: Option<Label>,
    pub(super) timeout: Option<Duration>,
    pub(super) breaker: Option<CircuitBreaker>,
    pub(super) budget: Option<RetryBudget>,
    pub(super) throttle: Option<Throttle>,
    pub(super) stateful: Option<StatefulKey>,
    #[cfg(feature = "idempotency")]
    pub(super) idempotent: Option<(KeyedRequest, Codec<T>)>,
}

impl<'a, T, E, Kind> RetryCall<'a, T, E, Kind> {
    pub(super) fn new(template: Current<'a, Kind>) -> Self {
        Self {
            template,
            hooks: CallHooks::default(),
            may_hedge: true,
            accepts_last: false,
            recovers_on_stop: false,
            is_hook_async: None,
            repeatable: None,
            label: None,
            timeout: None,
            breaker: None,
            budget: None,
            throttle: None,
            stateful: None,
            #[cfg(feature = "idempotency")]
            idempotent: None,
        }
    }

    /// Retries an `Ok` until its value passes. If the retries end first, the call ends with [`RetryError::NotReady`].
    ///
    /// ```
    /// let template = retry_runtime::RetryTemplate::default();
    /// let percent = template.call().until(|percent| *percent == 100).execute(|ctx| std::io::Result::Ok(50 * ctx.attempt()));
    /// assert_eq!(percent.unwrap(), 100);
    /// ```
    pub fn until(self, test: impl Fn(&T) -> bool + Send + Sync + 'a) -> Self
    where
        E: From<RetryError> + 'a,
    {
        self.until_or(test, E::from)
    }

    /// As [`until`](Self::until), with `map_error` to convert its `NotReady`.
    pub fn until_or(
        mut self,
        test: impl Fn(&T) -> bool + Send + Sync + 'a,
        map_error: impl Fn(RetryError) -> E + Send + Sync + 'a,
    ) -> Self {
        self.hooks.until = Some(Box::new(test));
        self.hooks.conversions.of_until = Some(Box::new(map_error));
        self
    }

    /// Whether the call returns the last value that [`until`](Self::until) has rejected, in place of an error.
    pub fn accept_last(mut self, accepts: bool) -> Self {
        self.accepts_last = accepts;
        self
    }

    /// Whether the fallback of [`execute_or_recover`](Self::execute_or_recover) also runs if `stop` has prevented a retry.
    pub fn recover_on_stop(mut self, recovers: bool) -> Self {
        self.recovers_on_stop = recovers;
        self
    }

    /// Reads the shortest wait that the server asks for from a value that [`until`](Self::until) rejected.
    pub fn retry_after_ok(mut self, hint: impl Fn(&T) -> Option<Duration> + Send + Sync + 'a) -> Self {
        self.hooks.retry_after_ok = Some(Box::new(hint));
        self
    }

    /// Reads the shortest wait that the server asks for from an error. The template's `retry_after` holds if that is longer.
    /// It pauses the throttle even if this error is not retried.
    pub fn retry_after(mut self, hint: impl Fn(&E) -> Option<Duration> + Send + Sync + 'a) -> Self {
        self.hooks.least_wait = Some(Box::new(hint));
        self
    }

    /// Says which errors ask callers to slow down, though they may name no wait. Whether or not those are retried, the tenth
    /// in a row pauses the throttle for a second. While that paces its callers, so does the second.
    ///
    /// The throttle gives this up if most attempts are still refused at its pace, until none has been for a minute.
    pub fn slow_down(mut self, test: impl Fn(&E) -> bool + Send + Sync + 'a) -> Self {
        self.hooks.slow_down = Some(Box::new(test));
        self
    }

    /// Makes one attempt, and counts it under `key` in the template. `map_error`, often `E::from`,
    /// converts the [`RetryError::Exhausted`] that ends the call after the last attempt, the [`RetryError::InProgress`] of
    /// a call that comes while that is running, and the [`RetryError::InDoubt`] of each call after an attempt in doubt, until
    /// [`forget_key`](crate::RetryTemplate::forget_key).
    ///
    /// Beside `until`, `timeout` or a budget, the call ends with [`RetryError::Config`].
    ///
    /// ```
    /// use retry_runtime::RetryTemplate;
    ///
    /// let template = RetryTemplate::builder().max_attempts(2).build()?;
    /// let deliver = |id: u32| template.call().stateful(id, |_| "dead letter").execute(|_| Err::<(), _>("busy"));
    /// assert_eq!([deliver(7), deliver(7), deliver(7)], [Err("busy"), Err("busy"), Err("dead letter")]);
    /// # Ok::<(), retry_runtime::ConfigError>(())
    /// ```
    pub fn stateful(mut self, key: impl Hash, map_error: impl Fn(RetryError) -> E + Send + Sync + 'a) -> Self {
        self.stateful = Some(self.template.stateful.key(&key));
        self.hooks.conversions.of_stateful = Some(Box::new(map_error));
        self
    }

    /// Runs the operation once for the request's key, and replays its result afterwards.
    /// `map_error`, often `E::from`, converts [`RetryError::InProgress`] and the like.
    ///
    /// Beside `until`, the call ends with [`RetryError::Config`].
    #[cfg(feature = "idempotency")]
    pub fn idempotent(mut self, request: KeyedRequest, map_error: impl Fn(RetryError) -> E + Send + Sync + 'a) -> Self
    where
        T: serde::Serialize + serde::de::DeserializeOwned,
    {
        self.idempotent = Some((request, Codec::of()));
        self.hooks.conversions.of_key = Some(Box::new(map_error));
        self
    }

    /// Errors after which the effect may have happened, beside the template's. They are not retried.
    ///
    /// They are added to the [template's](crate::RetryTemplateBuilder::in_doubt).
    pub fn in_doubt(mut self, errors: Matcher<E>) -> Self {
        errors.add_to(&mut self.hooks.in_doubt);
        self
    }

    /// Takes back the template's `in_doubt`, as the attribute's `in_doubt = None` does.
    pub fn no_in_doubt(mut self) -> Self {
        (self.hooks.in_doubt, self.hooks.drops_in_doubt) = (None, true);
        self
    }

    /// As the [builder's](crate::RetryTemplateBuilder::repeatable), for this call.
    pub fn repeatable(mut self, is_repeatable: bool) -> Self {
        self.repeatable = Some(is_repeatable);
        self
    }

    /// For a call whose attempts send a key that was made for it alone. An error that passes `test` can be retried under
    /// that key, but a new call would make another. So unless a later attempt succeeds, the call ends in doubt, as it does
    /// after an attempt that is cut off.
    pub fn may_have_run(mut self, test: impl Fn(&E) -> bool + Send + Sync + 'a) -> Self {
        self.hooks.may_have_run = Some(Box::new(test));
        self
    }

    /// Puts this breaker in front of the attempts, in place of the template's. For one breaker for each host, pass
    /// [`breaker.per(host)`](CircuitBreaker::per). `map_error`, often `E::from`, converts [`RetryError::CircuitOpen`].
    pub fn circuit_breaker(
        mut self,
        breaker: CircuitBreaker,
        map_error: impl Fn(RetryError) -> E + Send + Sync + 'a,
    ) -> Self {
        self.breaker = Some(breaker);
        self.hooks.conversions.of_breaker = Some(Box::new(map_error));
        self
    }

    /// Has the attempts wait at this throttle, in place of the template's. `map_error`, often `E::from`, converts
    /// [`RetryError::Throttled`].
    pub fn throttle(mut self, throttle: Throttle, map_error: impl Fn(RetryError) -> E + Send + Sync + 'a) -> Self {
        self.throttle = Some(throttle);
        self.hooks.conversions.of_throttle = Some(Box::new(map_error));
        self
    }

    /// Uses the [breaker](CircuitBreaker::per), the [budget](RetryBudget::per) and the [throttle](Throttle::per) that the
    /// template's have for this key, such as a host. It replaces an earlier key. A breaker or a throttle that this call has
    /// been given stays.
    pub fn per(mut self, key: impl Hash) -> Self {
        let Self { template, hooks, breaker, budget, throttle, .. } = &mut self;
        if hooks.conversions.of_throttle.is_none() {
            *throttle = template.throttle.as_ref().map(|throttle| throttle.per(&key));
        }
        if hooks.conversions.of_breaker.is_none() {
            *breaker = template.breaker.as_ref().map(|breaker| breaker.per(&key));
        }
        *budget = template.budget.as_ref().map(|budget| budget.per(&key));
        self
    }

    /// Says what each error means, for code that knows more of this call than the template can. It also sees the error
    /// of an attempt that has timed out. It can stop a retry or put it off, but the template's rules still apply.
    ///
    /// ```
    /// use retry_runtime::{ErrorClass, RetryTemplate};
    ///
    /// let (is_write, mut attempts) = (true, 0);
    /// let result: Result<(), _> = RetryTemplate::default()
    ///     .call()
    ///     .classify(|_| if is_write { ErrorClass::InDoubt } else { ErrorClass::Retryable })
    ///     .execute(|_| {
    ///         attempts += 1;
    ///         Err("no answer")
    ///     });
    /// assert_eq!((result, attempts), (Err("no answer"), 1));
    /// ```
    pub fn classify(mut self, class_of: impl Fn(&E) -> ErrorClass + Send + Sync + 'a) -> Self {
        self.hooks.classify = Some(Box::new(class_of));
        self
    }

    /// The name in logs and metrics, if the template has no [`label`](crate::RetryTemplateBuilder::label).
    pub fn default_label(mut self, label: impl Into<Arc<str>>) -> Self {
        self.label = Some(Label::Shared(label.into()));
        self
    }

    /// Shows errors by `Display`, in logs and to listeners. A template for any error type has only their `Debug`, of which a log
    /// keeps the first word.
    pub fn display_errors(mut self) -> Self
    where
        E: fmt::Display,
    {
        self.hooks.formatter = Some(|error| ErrorText::Display(error));
        self
    }

    /// A time limit for this call, such as what is left of a request's. The template's `timeout` holds if it is shorter.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Runs this call without the template's [`hedge`](crate::RetryTemplateBuilder::hedge).
    pub fn no_hedge(mut self) -> Self {
        self.may_hedge = false;
        self
    }

    /// As the [builder's](crate::RetryTemplateBuilder::before_retry), in whose place it runs. It may borrow, mutably too.
    pub fn before_retry<R: HookResult<E>>(mut self, mut hook: impl FnMut(&E) -> R + Send + Sync + 'a) -> Self {
        self.hooks.before_retry = Some(Box::new(move |error| HookRun::Over(hook(error).into_outcome())));
        self.is_hook_async = Some(false);
        self
    }

    /// As the [builder's](crate::RetryTemplateBuilder::before_retry_async), in whose place it runs. It may borrow.
    pub fn before_retry_async<F>(mut self, mut hook: impl FnMut(&E) -> F + Send + Sync + 'a) -> Self
    where
        F: Future<Output: HookResult<E>> + Send + 'a,
    {
        self.hooks.before_retry = Some(Box::new(move |error| HookRun::of_future(hook(error))));
        self.is_hook_async = Some(true);
        self
    }
}

impl<T, E, Kind> fmt::Debug for RetryCall<'_, T, E, Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RetryCall").field("template", &*self.template).finish_non_exhaustive()
    }
}

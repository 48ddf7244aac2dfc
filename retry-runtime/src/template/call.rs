//! One call through a template, with the options that belong to that call.

use std::{fmt, future::ready, hash::Hash, time::Duration};

use super::{
    AnyError, Covers, Inherit, RetryTemplate,
    driver::{Hooks, attempts},
};
#[cfg(feature = "idempotency")]
use crate::idempotency::{Codec, KeyedRequest};
use crate::{
    RetryContext, RetryError,
    engine::{
        call::Call,
        failure::Failure,
        memory::Detailed,
        plan::{Plan, WithContext},
    },
    recovery::failed::{conclude, inherited},
    shared::stateful::StatefulKey,
    time::finish_now,
};

type Question<'a, T, Answer> = Box<dyn Fn(&T) -> Answer + Send + Sync + 'a>;
type FullCall<'a, Kind, F, const BLOCKING: bool> = Call<WithContext<Inherit<'a, Kind, F>>, Detailed, BLOCKING>;

/// One call through a template, from [`RetryTemplate::call`]. Its operation is given the context.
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
    template: &'a RetryTemplate<Kind>,
    hooks: CallHooks<'a, T, E>,
    stateful: Option<StatefulKey>,
    #[cfg(feature = "idempotency")]
    idempotent: Option<(KeyedRequest, Codec<T>)>,
}

struct CallHooks<'a, T, E> {
    until: Option<Question<'a, T, bool>>,
    retry_after_ok: Option<Question<'a, T, Option<Duration>>>,
    in_doubt: Option<crate::Matcher<E>>,
    map_error: Option<Box<dyn Fn(RetryError) -> E + Send + Sync + 'a>>,
}

impl<T, E> Hooks<T, E> for CallHooks<'_, T, E> {
    fn accepts(&self, value: &T) -> bool {
        self.until.as_ref().is_none_or(|until| until(value))
    }

    fn hint(&self, rejected: &T) -> Option<Duration> {
        self.retry_after_ok.as_ref()?(rejected)
    }

    fn assess<'a>(&self, failure: Failure<'a, E>) -> Failure<'a, E> {
        let matches = self.in_doubt.as_ref().map(|matcher| matcher.test(failure.subject));
        failure.in_doubt(matches.unwrap_or_default())
    }

    fn convert<P: Plan<Kind: Covers<E>>, const BLOCKING: bool>(
        &self,
        call: &Call<P, Detailed, BLOCKING>,
        error: RetryError,
    ) -> E {
        match &self.map_error {
            Some(map_error) => map_error(error),
            None => call.convert(error),
        }
    }
}

impl<'a, T, E, Kind> RetryCall<'a, T, E, Kind> {
    pub(super) fn new(template: &'a RetryTemplate<Kind>) -> Self {
        Self {
            template,
            hooks: CallHooks { until: None, retry_after_ok: None, in_doubt: None, map_error: None },
            stateful: None,
            #[cfg(feature = "idempotency")]
            idempotent: None,
        }
    }

    /// Retries an `Ok` until its value passes. When retrying stops, that last `Ok` is returned.
    pub fn until(mut self, test: impl Fn(&T) -> bool + Send + Sync + 'a) -> Self {
        self.hooks.until = Some(Box::new(test));
        self
    }

    /// Reads the least time to wait from a value that [`until`](Self::until) rejected.
    pub fn retry_after_ok(mut self, hint: impl Fn(&T) -> Option<Duration> + Send + Sync + 'a) -> Self {
        self.hooks.retry_after_ok = Some(Box::new(hint));
        self
    }

    /// Makes one attempt, and counts it under `key` in the template. `map_error`, often `E::from`,
    /// converts the [`RetryError::Exhausted`] that ends the call after the last attempt.
    ///
    /// Beside `until`, `timeout` or a budget, the call ends with [`RetryError::Config`].
    pub fn stateful(mut self, key: impl Hash, map_error: impl Fn(RetryError) -> E + Send + Sync + 'a) -> Self {
        self.stateful = Some(self.template.settings.stateful.key(&key));
        self.hooks.map_error = Some(Box::new(map_error));
        self
    }

    /// Runs the operation once for the request's key, and replays its result afterwards.
    /// `map_error`, often `E::from`, converts [`RetryError::InProgress`] and its kin.
    ///
    /// Beside `until`, the call ends with [`RetryError::Config`].
    #[cfg(feature = "idempotency")]
    pub fn idempotent(mut self, request: KeyedRequest, map_error: impl Fn(RetryError) -> E + Send + Sync + 'a) -> Self
    where
        T: serde::Serialize + serde::de::DeserializeOwned,
    {
        self.idempotent = Some((request, Codec::of()));
        self.hooks.map_error = Some(Box::new(map_error));
        self
    }

    /// Errors after which the effect may have happened. They are not retried, and leave an
    /// [`idempotent`](Self::idempotent) call's key in doubt.
    #[cfg(feature = "idempotency")]
    pub fn in_doubt(mut self, errors: crate::Matcher<E>) -> Self {
        self.hooks.in_doubt = Some(errors);
        self
    }
}

#[allow(clippy::missing_errors_doc, reason = "they fail as `RetryTemplate::execute` does")]
impl<'a, T, E: fmt::Debug, Kind: Covers<E>> RetryCall<'a, T, E, Kind> {
    /// As [`RetryTemplate::execute`].
    pub fn execute<F>(self, mut operation: F) -> Result<T, E>
    where
        F: FnMut(RetryContext) -> Result<T, E>,
    {
        let mut call = self.start::<F, true>();
        finish_now(self.run(&mut call, |context| ready(operation(context))))
    }

    /// As [`RetryTemplate::execute_async`].
    pub async fn execute_async<F, Attempt>(self, operation: F) -> Result<T, E>
    where
        F: FnMut(RetryContext) -> Attempt,
        Attempt: Future<Output = Result<T, E>>,
    {
        let mut call = self.start::<F, false>();
        self.run(&mut call, operation).await
    }

    /// Calls `recover` once if retrying stops with an error, unless that is `not_recoverable`, is
    /// `in_doubt`, or comes from this call's own idempotency key.
    ///
    /// A template cannot look inside an error by itself. If the operation calls an idempotent function,
    /// list `RetryError::InProgress` and its kin in `not_recoverable`.
    pub fn execute_or_recover<F>(
        self,
        mut operation: F,
        recover: impl FnOnce(E, RetryContext) -> Result<T, E>,
    ) -> Result<T, E>
    where
        F: FnMut(RetryContext) -> Result<T, E>,
    {
        let mut call = self.start::<F, true>();
        let result = finish_now(self.run(&mut call, |context| ready(operation(context))));
        finish_now(recover_from(result, &mut call, |error, context| ready(recover(error, context))))
    }

    /// As [`execute_or_recover`](Self::execute_or_recover), for closures that return futures.
    pub async fn execute_async_or_recover<F, Attempt, Recovery>(
        self,
        operation: F,
        recover: impl FnOnce(E, RetryContext) -> Recovery,
    ) -> Result<T, E>
    where
        F: FnMut(RetryContext) -> Attempt,
        Attempt: Future<Output = Result<T, E>>,
        Recovery: Future<Output = Result<T, E>>,
    {
        let mut call = self.start::<F, false>();
        let result = self.run(&mut call, operation).await;
        recover_from(result, &mut call, recover).await
    }

    fn start<F, const BLOCKING: bool>(&self) -> FullCall<'a, Kind, F, BLOCKING> {
        Call::new(WithContext(Inherit::new(self.template), ()))
    }

    async fn run<F, Attempt, const BLOCKING: bool>(
        self,
        call: &mut FullCall<'a, Kind, F, BLOCKING>,
        mut operation: impl FnMut(RetryContext) -> Attempt,
    ) -> Result<T, E>
    where
        Attempt: Future<Output = Result<T, E>>,
    {
        let hooks = &self.hooks;
        let check_beside = |call: &mut FullCall<'a, Kind, F, BLOCKING>, keyed| match hooks.until {
            Some(_) => call.refuse_until_beside(keyed).map_err(|error| hooks.convert(call, error)),
            None => Ok(()),
        };
        let operation = |call: &mut FullCall<'a, Kind, F, BLOCKING>| operation(call.context());
        call.open();
        if let Some(key) = self.stateful {
            check_beside(call, "stateful")?;
            call.stateful(key);
        }
        #[cfg(feature = "idempotency")]
        if let Some((request, codec)) = self.idempotent {
            check_beside(call, "idempotent")?;
            let acquired = call.acquire(request).await;
            if let Some(answer) = call.enter(acquired, codec) {
                return answer.map_err(|error| hooks.convert(call, error));
            }
            let result = attempts(call, operation, hooks).await;
            let leaving = call.leave(&result, codec);
            leaving.await;
            return result;
        }
        attempts(call, operation, hooks).await
    }
}

async fn recover_from<T, E, P, Recovery, const BLOCKING: bool>(
    result: Result<T, E>,
    call: &mut Call<P, Detailed, BLOCKING>,
    recover: impl FnOnce(E, RetryContext) -> Recovery,
) -> Result<T, E>
where
    P: Plan<Kind: Covers<E>>,
    Recovery: Future<Output = Result<T, E>>,
{
    let error = match conclude(call, result, inherited()) {
        Ok(failed) if failed.suits_catch_all() => failed.into_error(),
        Ok(failed) => return failed.unhandled(),
        Err(result) => return result,
    };
    let recovered = recover(error, call.context()).await;
    call.recovered(recovered)
}

impl<T, E, Kind> fmt::Debug for RetryCall<'_, T, E, Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RetryCall").field("template", &self.template).finish_non_exhaustive()
    }
}

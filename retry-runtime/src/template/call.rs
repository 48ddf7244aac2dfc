//! One call through a template, with the options that belong to that call.

use std::{any::type_name, fmt, future::ready, hash::Hash, pin::pin, sync::Arc, time::Duration};

use retry_options::Limits;

use super::{attempts, hooks::CallHooks, live::Current};
use crate::{
    breaker::CircuitBreaker,
    budget::RetryBudget,
    call::{
        Attempt, Call, ErrorClass, Options, Round,
        hooks::{HookResult, HookRun},
    },
    error::RetryError,
    guard::earlier,
    idempotency::TransactionLog,
    matching::{AnyError, Covers, Matcher},
    observe::{ErrorText, Label, RetryContext},
    recovery::failed::{not_recoverable_of_template, recoverable},
    stateful::StatefulKey,
    throttle::Throttle,
    time::poll_once,
};
#[cfg(feature = "idempotency")]
use crate::{
    call::idempotent,
    idempotency::{Codec, Idempotent, KeyedRequest, TransactionGuard, Transactional, TransactionalStore},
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
    template: Current<'a, Kind>,
    hooks: CallHooks<'a, T, E>,
    may_hedge: bool,
    accepts_last: bool,
    recovers_on_stop: bool,
    /// Set if the call has a `before_retry` of its own, with whether that is async.
    is_hook_async: Option<bool>,
    repeatable: Option<bool>,
    label: Option<Label>,
    timeout: Option<Duration>,
    breaker: Option<CircuitBreaker>,
    budget: Option<RetryBudget>,
    throttle: Option<Throttle>,
    stateful: Option<StatefulKey>,
    #[cfg(feature = "idempotency")]
    idempotent: Option<(KeyedRequest, Codec<T>)>,
}

/// What the method that runs a call adds to its options.
#[derive(Clone, Copy)]
struct Entry<'a> {
    caller: fn() -> &'static str,
    is_blocking: bool,
    transaction: Option<&'a TransactionLog>,
}

impl Entry<'_> {
    /// `Caller` is the user's closure, whose type name gives the default label.
    fn of<Caller>(is_blocking: bool) -> Self {
        Self { caller: type_name::<Caller>, is_blocking, transaction: None }
    }
}

/// The fallback of a call that has none.
type NoRecovery<T, E> = fn(E, RetryContext) -> std::future::Ready<Result<T, E>>;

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

#[allow(clippy::missing_errors_doc, reason = "they fail as `RetryTemplate::execute` does")]
#[cfg_attr(not(feature = "idempotency"), allow(clippy::elidable_lifetime_names))]
impl<'a, T, E: fmt::Debug, Kind: Covers<E>> RetryCall<'a, T, E, Kind> {
    /// As [`RetryTemplate::execute`](crate::RetryTemplate::execute).
    pub fn execute<F>(self, mut operation: F) -> Result<T, E>
    where
        F: FnMut(RetryContext) -> Result<T, E>,
    {
        poll_once(self.run(Entry::of::<F>(true), |context| ready(operation(context)), None::<NoRecovery<T, E>>))
    }

    /// As [`RetryTemplate::execute_async`](crate::RetryTemplate::execute_async).
    pub fn execute_async<F, Body>(self, operation: F) -> impl Future<Output = Result<T, E>>
    where
        F: FnMut(RetryContext) -> Body,
        Body: Future<Output = Result<T, E>>,
    {
        self.run(Entry::of::<F>(false), operation, None::<NoRecovery<T, E>>)
    }

    /// Runs each attempt in a transaction of `store`, which commits the request's key together with the operation's
    /// writes. It is the attribute's `idempotent(transaction = tx)`. `map_error`, often `E::from`, converts
    /// [`RetryError::InProgress`] and the like.
    ///
    /// Of the request's settings it uses the name, `ttl` and `wait`. There is no lease, and no other store.
    #[cfg(feature = "idempotency")]
    pub async fn execute_in_transaction<S, F, Body>(
        mut self,
        store: &S,
        request: KeyedRequest,
        map_error: impl Fn(RetryError) -> E + Send + Sync + 'a,
        operation: F,
    ) -> Result<T, E>
    where
        S: TransactionalStore + Clone,
        F: Fn(TransactionGuard<S::Transaction>, RetryContext) -> Body,
        Body: Future<Output = Result<T, E>>,
        T: serde::Serialize + serde::de::DeserializeOwned,
        E: From<S::Error>,
    {
        let transactional = Transactional::new(store.clone(), Idempotent { request: &request, codec: Codec::of() });
        let map_error = Arc::new(map_error);
        let for_hooks = Arc::clone(&map_error);
        self.hooks.conversions.of_key = Some(Box::new(move |error| for_hooks(error)));
        let attempt = |context| async {
            transactional.run(context, &operation).await.unwrap_or_else(|error| Err(map_error(error)))
        };
        let entry = Entry { transaction: Some(transactional.log()), ..Entry::of::<F>(false) };
        let result = self.run(entry, attempt, None::<NoRecovery<T, E>>).await;
        transactional.save_doubt().await;
        result
    }

    /// Calls the fallback `recover` once if retrying stops with an error, unless that is `not_recoverable`, is
    /// in doubt, or comes from this call's own key, or `stop` has prevented a retry.
    ///
    /// ```
    /// let template = retry_runtime::RetryTemplate::default();
    /// let price = template.call().execute_or_recover(|_| Err("down"), |_error, _ctx| Ok(100));
    /// assert_eq!(price, Ok(100));
    /// ```
    pub fn execute_or_recover<F>(
        self,
        mut operation: F,
        recover: impl FnOnce(E, RetryContext) -> Result<T, E>,
    ) -> Result<T, E>
    where
        F: FnMut(RetryContext) -> Result<T, E>,
    {
        let recover = Some(|error, context| ready(recover(error, context)));
        poll_once(self.run(Entry::of::<F>(true), |context| ready(operation(context)), recover))
    }

    /// As [`execute_or_recover`](Self::execute_or_recover), for closures that return futures.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() {
    /// let template = retry_runtime::RetryTemplate::default();
    /// let price = template.call().execute_async_or_recover(|_| async { Err("down") }, |_error, _ctx| async { Ok(100) });
    /// assert_eq!(price.await, Ok(100));
    /// # }
    /// ```
    pub fn execute_async_or_recover<F, Body, Recovery>(
        self,
        operation: F,
        recover: impl FnOnce(E, RetryContext) -> Recovery,
    ) -> impl Future<Output = Result<T, E>>
    where
        F: FnMut(RetryContext) -> Body,
        Body: Future<Output = Result<T, E>>,
        Recovery: Future<Output = Result<T, E>>,
    {
        self.run(Entry::of::<F>(false), operation, Some(recover))
    }

    /// The whole call: claim, retry, save, recover.
    async fn run<Body: Future<Output = Result<T, E>>, Recovery: Future<Output = Result<T, E>>>(
        self,
        entry: Entry<'_>,
        mut operation: impl FnMut(RetryContext) -> Body,
        recover: Option<impl FnOnce(E, RetryContext) -> Recovery>,
    ) -> Result<T, E> {
        let (template, listeners) = (&*self.template, self.template.listeners(&[]));
        let inherited = template.options(&listeners);
        if let Some(error) = self.hooks.refusal(template) {
            return Err(error);
        }
        let options = Options {
            caller: entry.caller,
            limits: &Limits {
                timeout: earlier(self.timeout, template.limits.timeout),
                repeatable: self.repeatable.or(template.limits.repeatable),
                ..template.limits
            },
            label: inherited.label.or(self.label.as_ref()),
            circuit_breaker: self.breaker.as_ref().or(inherited.circuit_breaker),
            budget: self.budget.as_ref().or(inherited.budget),
            throttle: self.throttle.as_ref().or(inherited.throttle),
            hedge: inherited.hedge.filter(|_| self.may_hedge),
            stateful: self.stateful.as_ref(),
            #[cfg(feature = "idempotency")]
            idempotent: self.idempotent.as_ref().map(|(request, _)| request),
            transaction: entry.transaction,
            is_blocking: entry.is_blocking,
            runs_rounds: true,
            shows_context: true,
            has_recovery: recover.is_some(),
            has_async_hook: self.is_hook_async.unwrap_or(template.has_async_hook) && self.hooks.can_refuse(template),
            has_until: self.hooks.until.is_some(),
            has_in_doubt: (inherited.has_in_doubt && !self.hooks.drops_in_doubt) || self.hooks.in_doubt.is_some(),
            has_own_key: self.hooks.may_have_run.is_some(),
            ..inherited
        };
        let mut call = Call::new(&options);
        // The user's closures are dropped with this block, before recovery.
        #[cfg_attr(not(feature = "idempotency"), allow(unused_labels))]
        let result = 'attempts: {
            let mut hooks = self.hooks;
            #[cfg(feature = "idempotency")]
            if let Some((request, codec)) = &self.idempotent {
                if let Some(answer) = idempotent::claim(&mut call, Idempotent { request, codec: *codec }).await {
                    let convert = |error| match &hooks.conversions.of_key {
                        Some(convert) => convert(error),
                        None => hooks.convert(template, error),
                    };
                    break 'attempts answer.map_err(convert);
                }
                hooks.codec = Some(*codec);
            }
            let mut start = move |call: &mut Call<'_>, attempt: &mut Attempt<'_>| {
                let context = call.context_of(attempt);
                attempt.run(|| operation(context))
            };
            let mut round = pin!(Round::default());
            let result = attempts::run(&mut call, template, &mut hooks, |call, cx| {
                round.as_mut().poll_next(call, &mut start, cx)
            })
            .await;
            if self.accepts_last {
                result
            } else {
                call.not_ready().map_or(result, |error| Err(hooks.convert(template, error)))
            }
        };
        #[cfg(feature = "idempotency")]
        idempotent::save(&mut call).await;
        let Some(recover) = recover else { return template.give_up(&mut call, result) };
        let result = 'recovery: {
            let error = match recoverable(&call, Some(template.rules()), result, not_recoverable_of_template) {
                Ok(failed) if failed.suits_catch_all(self.recovers_on_stop) => failed.into_error(),
                Ok(failed) => break 'recovery failed.unhandled(),
                Err(result) => break 'recovery result,
            };
            call.start_recovery();
            let recovered = recover(error, call.context()).await;
            call.recovered(recovered)
        };
        let result = call.after_recovery(result);
        template.give_up(&mut call, result)
    }
}

impl<T, E, Kind> fmt::Debug for RetryCall<'_, T, E, Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RetryCall").field("template", &*self.template).finish_non_exhaustive()
    }
}

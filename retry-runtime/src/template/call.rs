//! One call through a template, with the options that belong to that call.

use std::{any::type_name, fmt, future::ready, hash::Hash, marker::PhantomData, sync::Arc, time::Duration};

use super::{driver::drive, hedged_driver::drive_async, hooks::CallHooks, live::Current};
#[cfg(feature = "idempotency")]
use crate::idempotency::{
    Codec, Idempotent, KeyedRequest, TransactionGuard, TransactionLog, Transactional, TransactionalStore,
};
use crate::{
    breaker::CircuitBreaker,
    budget::RetryBudget,
    call::{
        Call, ErrorClass,
        hooks::{HookResult, HookRun},
        needs::Everything,
        options::{Options, Plan},
    },
    error::RetryError,
    guard::earlier,
    matching::{AnyError, Covers, Matcher},
    observe::{Label, RetryContext},
    recovery::failed::{not_recoverable_of_template, recoverable},
    stateful::StatefulKey,
    time::poll_once,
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
    options: CallOptions<'a, T, Kind>,
    hooks: CallHooks<'a, T, E>,
}

/// What the call's plan is read from. It has no closure of the user's, so those can be dropped before recovery.
struct CallOptions<'a, T, Kind> {
    template: Current<'a, Kind>,
    has_until: bool,
    may_hedge: bool,
    has_made_first_attempt: bool,
    label: Option<Label>,
    timeout: Option<Duration>,
    breaker: Option<CircuitBreaker>,
    budget: Option<RetryBudget>,
    stateful: Option<StatefulKey>,
    #[cfg(feature = "idempotency")]
    idempotent: Option<(KeyedRequest, Codec<T>)>,
    success: PhantomData<fn() -> T>,
}

impl<'a, T, E, Kind> RetryCall<'a, T, E, Kind> {
    pub(super) fn new(template: Current<'a, Kind>) -> Self {
        let options = CallOptions {
            template,
            has_until: false,
            may_hedge: true,
            has_made_first_attempt: false,
            label: None,
            timeout: None,
            breaker: None,
            budget: None,
            stateful: None,
            #[cfg(feature = "idempotency")]
            idempotent: None,
            success: PhantomData,
        };
        Self { options, hooks: CallHooks::default() }
    }

    /// A call that `budget`, or else the template's, has counted already.
    pub(super) fn after_first_attempt(template: Current<'a, Kind>, budget: Option<RetryBudget>) -> Self {
        let mut call = Self::new(template);
        (call.options.has_made_first_attempt, call.options.budget) = (true, budget);
        call
    }

    /// Retries an `Ok` until its value passes. When retrying stops, that last `Ok` is returned.
    ///
    /// ```
    /// let template = retry_runtime::RetryTemplate::default();
    /// let percent = template.call().until(|percent| *percent == 100).execute(|ctx| Ok::<_, ()>(50 * ctx.attempt()));
    /// assert_eq!(percent, Ok(100));
    /// ```
    pub fn until(mut self, test: impl Fn(&T) -> bool + Send + Sync + 'a) -> Self {
        self.hooks.until = Some(Box::new(test));
        self.options.has_until = true;
        self
    }

    /// Reads the shortest wait that the server asks for from a value that [`until`](Self::until) rejected.
    pub fn retry_after_ok(mut self, hint: impl Fn(&T) -> Option<Duration> + Send + Sync + 'a) -> Self {
        self.hooks.retry_after_ok = Some(Box::new(hint));
        self
    }

    /// Makes one attempt, and counts it under `key` in the template. `map_error`, often `E::from`,
    /// converts the [`RetryError::Exhausted`] that ends the call after the last attempt.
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
        self.options.stateful = Some(self.options.template.stateful.key(&key));
        self.hooks.map_error = Some(Box::new(map_error));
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
        self.options.idempotent = Some((request, Codec::of()));
        self.hooks.is_idempotent = true;
        self.hooks.map_error = Some(Box::new(map_error));
        self
    }

    /// Errors after which the effect may have happened, beside the template's. They are not retried.
    ///
    /// In an `idempotent` call this is the attribute's `idempotent(in_doubt = ..)`, and leaves the key in doubt. In any
    /// other it is as the [builder's](crate::RetryTemplateBuilder::in_doubt).
    pub fn in_doubt(mut self, errors: Matcher<E>) -> Self {
        errors.assign_to(&mut self.hooks.in_doubt);
        self
    }

    /// Puts this breaker in front of the attempts, in place of the template's. For one breaker for each host, pass
    /// [`breaker.per(host)`](CircuitBreaker::per). `map_error`, often `E::from`, converts [`RetryError::CircuitOpen`].
    pub fn circuit_breaker(
        mut self,
        breaker: CircuitBreaker,
        map_error: impl Fn(RetryError) -> E + Send + Sync + 'a,
    ) -> Self {
        self.options.breaker = Some(breaker);
        self.hooks.map_error = Some(Box::new(map_error));
        self
    }

    /// Uses the [breaker](CircuitBreaker::per) and the [budget](RetryBudget::per) that the template's have for this key,
    /// such as a host. A breaker that this call has been given stays.
    pub fn per(mut self, key: impl Hash) -> Self {
        let CallOptions { template, breaker, budget, .. } = &mut self.options;
        *breaker = breaker.take().or_else(|| Some(template.breaker.as_ref()?.per(&key)));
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
        self.options.label = Some(Label::Shared(label.into()));
        self
    }

    /// A time limit for this call, such as what is left of a request's. The template's `timeout` holds if it is shorter.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = Some(timeout);
        self
    }

    /// Runs this call without the template's [`hedge`](crate::RetryTemplateBuilder::hedge).
    pub fn no_hedge(mut self) -> Self {
        self.options.may_hedge = false;
        self
    }

    /// As the [builder's](crate::RetryTemplateBuilder::before_retry), in whose place it runs. It may borrow, mutably too.
    pub fn before_retry<R: HookResult<E>>(mut self, mut hook: impl FnMut(&E) -> R + Send + Sync + 'a) -> Self {
        self.hooks.before_retry = Some(Box::new(move |error| HookRun::Over(hook(error).into_outcome())));
        self
    }

    /// As the [builder's](crate::RetryTemplateBuilder::before_retry_async), in whose place it runs. It may borrow.
    pub fn before_retry_async<F>(mut self, mut hook: impl FnMut(&E) -> F + Send + Sync + 'a) -> Self
    where
        F: Future<Output: HookResult<E>> + Send + 'a,
    {
        self.hooks.before_retry = Some(Box::new(move |error| HookRun::of_future(hook(error))));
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
        let mut call = self.options.start::<F, E, true>(false);
        let result = poll_once(drive(&mut call, self.hooks, |context| ready(operation(context))));
        call.give_up_as_template(result)
    }

    /// As [`RetryTemplate::execute_async`](crate::RetryTemplate::execute_async).
    pub async fn execute_async<F, Attempt>(self, operation: F) -> Result<T, E>
    where
        F: FnMut(RetryContext) -> Attempt,
        Attempt: Future<Output = Result<T, E>>,
    {
        let mut call = self.options.start::<F, E, false>(false);
        let result = drive_async(&mut call, self.hooks, operation).await;
        call.give_up_as_template(result)
    }

    /// Runs each attempt in a transaction of `store`, which commits the request's key together with the operation's
    /// writes. It is the attribute's `idempotent(transaction = tx)`. `map_error`, often `E::from`, converts
    /// [`RetryError::InProgress`] and the like.
    ///
    /// Of the request's settings it uses the name, `ttl` and `wait`. There is no lease, and no other store.
    #[cfg(feature = "idempotency")]
    pub async fn execute_in_transaction<S, F, Attempt>(
        self,
        store: &S,
        request: KeyedRequest,
        map_error: impl Fn(RetryError) -> E + Send + Sync + 'a,
        operation: F,
    ) -> Result<T, E>
    where
        S: TransactionalStore + Clone,
        F: Fn(TransactionGuard<S::Transaction>, RetryContext) -> Attempt,
        Attempt: Future<Output = Result<T, E>>,
        T: serde::Serialize + serde::de::DeserializeOwned,
        E: From<S::Error>,
    {
        let transactional = Transactional::new(store.clone(), Idempotent { request: &request, codec: Codec::of() });
        let plan = CallPlan { transaction: Some(transactional.log()), ..self.options.plan::<F>(false) };
        let mut call = Call::<_, _, _, _, false>::new(plan);
        let map_error = Arc::new(map_error);
        let for_hooks = Arc::clone(&map_error);
        let hooks = CallHooks { map_error: Some(Box::new(move |error| for_hooks(error))), ..self.hooks };
        let attempt = |context| async {
            transactional.run(context, &operation).await.unwrap_or_else(|error| Err(map_error(error)))
        };
        let result = drive_async(&mut call, hooks, attempt).await;
        call.give_up_as_template(result)
    }

    /// Calls the fallback `recover` once if retrying stops with an error, unless that is `not_recoverable`, is
    /// `in_doubt`, or comes from this call's own idempotency key.
    ///
    /// A template cannot look inside an error by itself. If the operation calls an idempotent function,
    /// list `RetryError::InProgress` and the like in `not_recoverable`.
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
        let mut call = self.options.start::<F, E, true>(true);
        let result = poll_once(drive(&mut call, self.hooks, |context| ready(operation(context))));
        let result = poll_once(recover_from(result, &mut call, |error, context| ready(recover(error, context))));
        let result = call.after_recovery(result);
        call.give_up_as_template(result)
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
        let mut call = self.options.start::<F, E, false>(true);
        let result = drive_async(&mut call, self.hooks, operation).await;
        let result = recover_from(result, &mut call, recover).await;
        let result = call.after_recovery(result);
        call.give_up_as_template(result)
    }
}

impl<T, Kind> CallOptions<'_, T, Kind> {
    fn start<Caller, E, const BLOCKING: bool>(
        &self,
        has_recovery: bool,
    ) -> Call<'_, CallPlan<'_, T, Kind, Caller>, Everything, T, E, BLOCKING> {
        Call::new(self.plan(has_recovery))
    }

    fn plan<Caller>(&self, has_recovery: bool) -> CallPlan<'_, T, Kind, Caller> {
        CallPlan {
            call: self,
            has_recovery,
            #[cfg(feature = "idempotency")]
            transaction: None,
            caller: PhantomData,
        }
    }
}

/// The template's options, with those of one call. `Caller` is the user's closure, as in a `TemplatePlan`.
struct CallPlan<'a, T, Kind, Caller> {
    call: &'a CallOptions<'a, T, Kind>,
    has_recovery: bool,
    #[cfg(feature = "idempotency")]
    transaction: Option<&'a TransactionLog>,
    caller: PhantomData<fn() -> Caller>,
}

impl<'a, T, Kind, Caller> Plan<'a, T> for CallPlan<'a, T, Kind, Caller> {
    type Kind = Kind;
    type Needs = Everything;

    #[inline(always)]
    #[allow(clippy::inline_always, reason = "most callers read one field, and this saves a call 1,750 instructions")]
    fn options(&self) -> Options<'a, T, Kind> {
        let template = self.call.template.options(type_name::<Caller>());
        Options {
            context: Some(()),
            recovery: self.has_recovery.then_some(()),
            label: template.label.or(self.call.label.as_ref()),
            timeout: earlier(self.call.timeout, template.timeout),
            hedge: template.hedge.filter(|_| self.call.may_hedge),
            budget: self.call.budget.as_ref().or(template.budget),
            circuit_breaker: self.call.breaker.as_ref().or(template.circuit_breaker),
            until: self.call.has_until.then_some(()),
            first_attempt: self.call.has_made_first_attempt.then_some(()),
            stateful: self.call.stateful.as_ref(),
            #[cfg(feature = "idempotency")]
            idempotent: self.call.idempotent.as_ref().map(|(request, codec)| Idempotent { request, codec: *codec }),
            #[cfg(feature = "idempotency")]
            transaction: self.transaction,
            ..template
        }
    }
}

async fn recover_from<'a, T, E, P, Recovery, const BLOCKING: bool>(
    result: Result<T, E>,
    call: &mut Call<'a, P, Everything, T, E, BLOCKING>,
    recover: impl FnOnce(E, RetryContext) -> Recovery,
) -> Result<T, E>
where
    P: Plan<'a, T, Kind: Covers<E>>,
    Recovery: Future<Output = Result<T, E>>,
{
    let error = match recoverable(call, result, not_recoverable_of_template) {
        Ok(failed) if failed.suits_catch_all() => failed.into_error(),
        Ok(failed) => return failed.unhandled(),
        Err(result) => return result,
    };
    call.start_recovery();
    let recovered = recover(error, call.context()).await;
    call.recovered(recovered)
}

impl<T, E, Kind> fmt::Debug for RetryCall<'_, T, E, Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RetryCall").field("template", &*self.options.template).finish_non_exhaustive()
    }
}

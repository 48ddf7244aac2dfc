//! Running a call that has options of its own.

#[cfg(feature = "idempotency")]
use std::sync::Arc;
use std::{any::type_name, fmt, future::ready, pin::pin};

use retry_options::Limits;

use super::{attempts, call::RetryCall};
#[cfg(feature = "idempotency")]
use crate::{
    call::idempotent,
    error::RetryError,
    idempotency::{Codec, Idempotent, KeyedRequest, TransactionGuard, Transactional, TransactionalStore},
};
use crate::{
    call::{Attempt, Call, Options, Round},
    guard::earlier,
    idempotency::TransactionLog,
    matching::Covers,
    observe::RetryContext,
    recovery::failed::{not_recoverable_of_template, recoverable},
    time::poll_once,
};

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
    pub fn execute_in_transaction<S, F, Body>(
        self,
        store: &S,
        request: KeyedRequest,
        map_error: impl Fn(RetryError) -> E + Send + Sync + 'a,
        operation: F,
    ) -> impl Future<Output = Result<T, E>>
    where
        S: TransactionalStore + Clone,
        F: Fn(TransactionGuard<S::Transaction>, RetryContext) -> Body,
        Body: Future<Output = Result<T, E>>,
        T: serde::Serialize + serde::de::DeserializeOwned,
        E: From<S::Error>,
    {
        self.run_in_transaction(store, request, map_error, operation, None::<NoRecovery<T, E>>)
    }

    /// As [`execute_in_transaction`](Self::execute_in_transaction), with the fallback of
    /// [`execute_or_recover`](Self::execute_or_recover). That runs after the rollback, and its value is not stored.
    #[cfg(feature = "idempotency")]
    pub fn execute_in_transaction_or_recover<S, F, Body, Recovery>(
        self,
        store: &S,
        request: KeyedRequest,
        map_error: impl Fn(RetryError) -> E + Send + Sync + 'a,
        operation: F,
        recover: impl FnOnce(E, RetryContext) -> Recovery,
    ) -> impl Future<Output = Result<T, E>>
    where
        S: TransactionalStore + Clone,
        F: Fn(TransactionGuard<S::Transaction>, RetryContext) -> Body,
        Body: Future<Output = Result<T, E>>,
        T: serde::Serialize + serde::de::DeserializeOwned,
        E: From<S::Error>,
        Recovery: Future<Output = Result<T, E>>,
    {
        self.run_in_transaction(store, request, map_error, operation, Some(recover))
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

    #[cfg(feature = "idempotency")]
    async fn run_in_transaction<S, F, Body, Recovery>(
        mut self,
        store: &S,
        request: KeyedRequest,
        map_error: impl Fn(RetryError) -> E + Send + Sync + 'a,
        operation: F,
        recover: Option<impl FnOnce(E, RetryContext) -> Recovery>,
    ) -> Result<T, E>
    where
        S: TransactionalStore + Clone,
        F: Fn(TransactionGuard<S::Transaction>, RetryContext) -> Body,
        Body: Future<Output = Result<T, E>>,
        T: serde::Serialize + serde::de::DeserializeOwned,
        E: From<S::Error>,
        Recovery: Future<Output = Result<T, E>>,
    {
        let transactional = Transactional::new(store.clone(), Idempotent { request: &request, codec: Codec::of() });
        let map_error = Arc::new(map_error);
        let for_hooks = Arc::clone(&map_error);
        self.hooks.conversions.of_key = Some(Box::new(move |error| for_hooks(error)));
        let attempt = |context| async {
            transactional.run(context, &operation).await.unwrap_or_else(|error| Err(map_error(error)))
        };
        let entry = Entry { transaction: Some(transactional.log()), ..Entry::of::<F>(false) };
        let result = self.run(entry, attempt, recover).await;
        transactional.save_doubt().await;
        result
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
            round.end(&mut call);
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

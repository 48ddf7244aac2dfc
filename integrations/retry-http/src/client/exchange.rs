//! One request, and the call through the template that makes its attempts.

use std::{
    borrow::Cow,
    hash::{Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use http::{HeaderValue, Method};
use retry_runtime::{ErrorClass, RetryCall, RetryContext};

use super::{
    failure::Failure,
    grpc,
    kinds::{Call, First, Template},
    message::{Attempts, Head, Response},
    policy::{HttpRetry, Settings},
    ranges::Download,
    replay::Replay,
    request_body::{Copies, RequestBody},
    rules::Rules,
};
use crate::{body::BoxError, names::IDEMPOTENCY_KEY};

/// What the way in knows of a request beyond its head.
#[derive(Clone, Copy, Default)]
pub(super) struct Sender {
    pub(super) is_marked_idempotent: bool,
    /// The number of a tower service. It stands for the host of a request that names none, as tonic's do not.
    pub(super) service: Option<u64>,
}

pub(super) struct Exchange<H, B> {
    pub(super) head: H,
    pub(super) bodies: Copies<B>,
    pub(super) is_grpc: bool,
    settings: Arc<Settings>,
    sender: Sender,
}

/// What differs between the call that sends a request and one that resumes its response.
#[derive(Clone, Copy)]
pub(super) struct CallOptions {
    pub(super) may_hedge: bool,
    pub(super) timeout: Option<Duration>,
}

/// Whose breaker and budget a request has, under `per_host`.
enum Peer<'a> {
    Host(Cow<'a, str>),
    Service(Option<u64>),
}

/// A host's key is its name alone, so that users can ask a breaker about it.
impl Hash for Peer<'_> {
    fn hash<S: Hasher>(&self, state: &mut S) {
        match self {
            Self::Host(host) => host.hash(state),
            Self::Service(number) => number.hash(state),
        }
    }
}

/// A response, and what it takes to resume it if that can be done.
pub(super) type Sent<R> = (R, Option<Box<Resumption>>);

pub(super) struct Resumption {
    pub(super) download: Download,
    /// The context of the attempt, which knows what is left of the deadline.
    pub(super) context: RetryContext,
}

impl<H: Head, B: RequestBody> Exchange<H, B> {
    #[inline]
    pub(super) fn new(policy: &HttpRetry, mut head: H, body: B, sender: Sender) -> Self {
        let (settings, is_grpc) = (Arc::clone(&policy.0), grpc::is_grpc(head.method(), head.headers()));
        let takes_key = settings.adds_keys && !is_grpc && matches!(*head.method(), Method::POST | Method::PATCH);
        if takes_key && !has_key(&head) {
            if let Ok(key) = HeaderValue::try_from(uuid::Uuid::new_v4().to_string()) {
                head.headers_mut().insert(IDEMPOTENCY_KEY, key);
            }
        }
        let bodies = body.into_copies(settings.replay_limit);
        Self { head, bodies, is_grpc, settings, sender }
    }

    pub(super) fn rules(&self) -> Rules {
        let Self { head, is_grpc, settings, sender, .. } = self;
        let has_key = !is_grpc && has_key(head);
        let is_marked = settings.all_are_idempotent || sender.is_marked_idempotent;
        let is_listed = *is_grpc && settings.grpc_methods.iter().any(|name| grpc::covers(name, head.path()));
        Rules {
            is_safe: head.method().is_idempotent() || has_key || is_marked || is_listed,
            has_key,
            // tonic follows no redirects.
            may_be_redirected: settings.follows_redirects.or((*is_grpc && sender.service.is_some()).then_some(false)),
            grpc_codes: is_grpc.then_some(settings.grpc_codes),
        }
    }

    /// Makes the attempts, each through `transport`. Gives the last response, or else the last error.
    ///
    /// Most requests succeed at once, so the call is only made when the first attempt needs it.
    pub(super) async fn send<R, F>(&self, mut transport: impl FnMut(H, B) -> F) -> Result<Sent<R>, BoxError>
    where
        R: Response<H>,
        F: Future<Output = Result<R, BoxError>>,
    {
        let first = match self.first_attempt(|| self.label()) {
            Some(first) => match transport(self.head.duplicate(), self.bodies.next()).await {
                Ok(response) if self.needs_nothing_more(&response) => {
                    first.succeed();
                    return Ok((self.hand_over(response), None));
                }
                outcome => Some((first, outcome)),
            },
            None => None,
        };
        Box::pin(self.send_in_call(first, transport)).await
    }

    fn first_attempt<L: Fn() -> String>(&self, label: L) -> Option<First<'_, L>> {
        match &self.settings.template {
            _ if self.timeout().is_some() => None,
            Template::ForAnyError(template) => template.first_attempt(self.peer(), label).map(First::ForAnyError),
            Template::ForFailures(template) => template.first_attempt(self.peer(), label).map(First::ForFailures),
        }
    }

    fn timeout(&self) -> Option<Duration> {
        self.is_grpc.then(|| grpc::timeout(self.head.headers()))?
    }

    fn hand_over<R: Response<H>>(&self, response: R) -> R {
        match self.bodies.replay() {
            Some(replay) => response.map_body(|body| replay.hand_over(body)),
            None => response,
        }
    }

    /// A download needs a call too, for the deadline that its rest must keep.
    fn needs_nothing_more(&self, response: &impl Response<H>) -> bool {
        Rules::is_success(self.is_grpc, response.status(), response.headers()) && self.download_in(response).is_none()
    }

    fn download_in(&self, response: &impl Response<H>) -> Option<Download> {
        let can_ask_again = self.head.method() == Method::GET && self.bodies.replay().is_none();
        can_ask_again.then(|| Download::of(response.status(), response.headers()))?
    }

    /// `first` is an attempt that has been made already, with its outcome.
    async fn send_in_call<R, F>(
        &self,
        first: Option<(First<'_, impl Fn() -> String>, Result<R, BoxError>)>,
        mut transport: impl FnMut(H, B) -> F,
    ) -> Result<Sent<R>, BoxError>
    where
        R: Response<H>,
        F: Future<Output = Result<R, BoxError>>,
    {
        let (first, mut first_outcome) = first.unzip();
        let is_read = matches!(*self.head.method(), Method::GET | Method::HEAD | Method::OPTIONS);
        let options = CallOptions { may_hedge: is_read && self.bodies.replay().is_none(), timeout: self.timeout() };
        let (rules, mut latest) = (self.rules(), None);
        let attempt = |context: RetryContext| {
            let sending = first_outcome.take().ok_or_else(|| {
                let mut head = self.head.duplicate();
                if self.is_grpc && context.attempt() > 1 {
                    grpc::mark_retry(head.headers_mut(), context.attempt() - 1, context.elapsed());
                }
                transport(head, self.bodies.next())
            });
            latest = Some(context);
            async move {
                let sent = match sending {
                    Ok(sent) => sent,
                    Err(sending) => sending.await,
                };
                rules.judge(&self.head, sent)
            }
        };
        let outcome = self.run(first.map_or_else(|| self.start(), First::into_call), options, attempt).await;

        let attempts = latest.as_ref().map_or(0, RetryContext::attempt);
        let is_counted = attempts > 1 || outcome.is_err();
        let mut response: R = outcome.or_else(Failure::into_outcome)?;
        if is_counted {
            response.extensions_mut().insert(Attempts(attempts));
        }
        let resumption = self
            .download_in(&response)
            .zip(latest)
            .map(|(download, context)| Box::new(Resumption { download, context }));
        Ok((self.hand_over(response), resumption))
    }

    /// Runs `attempt` through the template, with this request's label, host and rules.
    pub(super) async fn call<T, F>(
        &self,
        options: CallOptions,
        attempt: impl FnMut(RetryContext) -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        self.run(self.start(), options, attempt).await
    }

    async fn run<'a, T, F>(
        &'a self,
        call: Call<'a, T>,
        options: CallOptions,
        attempt: impl FnMut(RetryContext) -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        match call {
            Call::ForAnyError(call) => self.with_options(call, options).execute_async(attempt).await,
            Call::ForFailures(call) => self.with_options(call, options).execute_async(attempt).await,
        }
    }

    fn start<T>(&self) -> Call<'_, T> {
        match &self.settings.template {
            Template::ForAnyError(template) => Call::ForAnyError(self.addressed(template.call())),
            Template::ForFailures(template) => Call::ForFailures(self.addressed(template.call())),
        }
    }

    fn addressed<'a, T, Kind>(&self, call: RetryCall<'a, T, Failure, Kind>) -> RetryCall<'a, T, Failure, Kind> {
        let call = call.default_label(self.label());
        match self.peer() {
            Some(peer) => call.per(peer),
            None => call,
        }
    }

    fn with_options<'a, T, Kind>(
        &'a self,
        call: RetryCall<'a, T, Failure, Kind>,
        options: CallOptions,
    ) -> RetryCall<'a, T, Failure, Kind> {
        let mut call = call.classify(|failure| self.class_of(failure));
        if let Some(timeout) = options.timeout {
            call = call.timeout(timeout);
        }
        if options.may_hedge { call } else { call.no_hedge() }
    }

    fn peer(&self) -> Option<Peer<'_>> {
        self.settings.per_host.then(|| self.head.host().map_or(Peer::Service(self.sender.service), Peer::Host))
    }

    fn class_of(&self, failure: &Failure) -> ErrorClass {
        let class = failure.class().unwrap_or_else(|| self.rules().class_of_timeout());
        if self.bodies.replay().is_some_and(Replay::has_failed) {
            // The server has had no complete request, and is not to blame.
            failure.remark("the request's own body has failed");
            return ErrorClass::NotRetryable;
        }
        if class == ErrorClass::InDoubt {
            failure.remark("the request may have had its effect, and is not safe to repeat");
        }
        let may_retry = matches!(class, ErrorClass::Retryable | ErrorClass::RetryAfter(_) | ErrorClass::InProgress(_));
        match self.bodies.replay().filter(|_| may_retry).map(Replay::pause) {
            Some(Err(why)) => {
                failure.remark(why);
                ErrorClass::NotRetryable
            }
            Some(Ok(())) | None => class,
        }
    }

    fn label(&self) -> String {
        let method = self.head.method();
        // A proxy's peer can make up any number of methods, and each label is a series of metrics.
        let is_standard = method.is_idempotent() || matches!(*method, Method::POST | Method::PATCH | Method::CONNECT);
        let method = match method.as_str() {
            _ if self.is_grpc => "gRPC",
            name if is_standard => name,
            _ => "OTHER",
        };
        self.head.host().map_or_else(|| method.to_owned(), |host| [method, " ", &host].concat())
    }
}

fn has_key(head: &impl Head) -> bool {
    head.headers().get(IDEMPOTENCY_KEY).is_some_and(|key| !key.is_empty())
}

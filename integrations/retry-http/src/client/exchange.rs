//! One request, and the call through the template that makes its attempts.

use std::{sync::Arc, time::Duration};

use http::{HeaderValue, Method};
use retry_runtime::{Covers, ErrorClass, RetryCall, RetryContext, RetryTemplate};

use super::{
    failure::Failure,
    grpc,
    message::{Attempts, Head, Response},
    policy::{HttpRetry, Settings, Template},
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
    pub(super) rules: Rules,
    settings: Arc<Settings>,
    host: Option<String>,
    sender: Sender,
    /// The context of the latest attempt, which knows what is left of the deadline.
    context: Option<RetryContext>,
}

/// What differs between the call that sends a request and one that resumes its response.
#[derive(Clone, Copy)]
pub(super) struct CallOptions {
    pub(super) may_hedge: bool,
    pub(super) timeout: Option<Duration>,
}

impl<H: Head, B: RequestBody> Exchange<H, B> {
    pub(super) fn new(policy: &HttpRetry, mut head: H, body: B, sender: Sender) -> Self {
        let settings = Arc::clone(&policy.0);
        let is_grpc = grpc::is_grpc(head.headers());
        let mut has_key = !is_grpc && head.headers().get(IDEMPOTENCY_KEY).is_some_and(|key| !key.is_empty());
        if settings.adds_keys && !has_key && !is_grpc && matches!(*head.method(), Method::POST | Method::PATCH) {
            if let Ok(key) = HeaderValue::try_from(uuid::Uuid::new_v4().to_string()) {
                head.headers_mut().insert(IDEMPOTENCY_KEY, key);
                has_key = true;
            }
        }
        let is_marked = settings.all_are_idempotent || sender.is_marked_idempotent;
        let is_listed = is_grpc && settings.grpc_methods.iter().any(|name| grpc::covers(name, head.path()));
        let rules = Rules {
            is_safe: head.method().is_idempotent() || has_key || is_marked || is_listed,
            has_key,
            // tonic follows no redirects.
            may_be_redirected: settings.follows_redirects.or((is_grpc && sender.service.is_some()).then_some(false)),
            grpc_codes: is_grpc.then_some(settings.grpc_codes),
        };
        let bodies = body.into_copies(settings.replay_limit);
        Self { host: head.host(), head, bodies, rules, settings, sender, context: None }
    }

    /// Makes the attempts, each through `transport`. Gives the last response, or else the last error.
    pub(super) async fn send<R, F>(&mut self, mut transport: impl FnMut(H, B) -> F) -> Result<R, BoxError>
    where
        R: Response<H>,
        F: Future<Output = Result<R, BoxError>>,
    {
        let is_grpc = self.rules.grpc_codes.is_some();
        let is_read = matches!(*self.head.method(), Method::GET | Method::HEAD | Method::OPTIONS);
        let options = CallOptions {
            may_hedge: is_read && self.bodies.replay().is_none(),
            timeout: is_grpc.then(|| grpc::timeout(self.head.headers())).flatten(),
        };
        let (this, mut latest) = (&*self, None);
        let attempt = |context: RetryContext| {
            let mut head = this.head.duplicate();
            if is_grpc && context.attempt() > 1 {
                grpc::mark_retry(head.headers_mut(), context.attempt() - 1, context.elapsed());
            }
            latest = Some(context);
            let sent = transport(head, this.bodies.next());
            async move { this.rules.judge(&this.head, sent.await) }
        };
        let mut response = this.call(options, attempt).await.or_else(Failure::into_outcome)?;

        if let Some(replay) = self.bodies.replay() {
            response = response.map_body(|body| replay.hand_over(body));
        }
        response.extensions_mut().insert(Attempts(latest.as_ref().map_or(0, RetryContext::attempt)));
        self.context = latest;
        Ok(response)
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
        match &self.settings.template {
            Template::ForAnyError(template) => self.start(template, options).execute_async(attempt).await,
            Template::ForFailures(template) => self.start(template, options).execute_async(attempt).await,
        }
    }

    fn start<'a, T, Kind: Covers<Failure>>(
        &'a self,
        template: &'a RetryTemplate<Kind>,
        options: CallOptions,
    ) -> RetryCall<'a, T, Failure, Kind> {
        let mut call = template.call().default_label(self.label()).classify(|failure| self.class_of(failure));
        if self.settings.per_host {
            call = if let Some(host) = &self.host { call.per(host) } else { call.per(self.sender.service) };
        }
        if let Some(timeout) = options.timeout {
            call = call.timeout(timeout);
        }
        if options.may_hedge { call } else { call.no_hedge() }
    }

    fn class_of(&self, failure: &Failure) -> ErrorClass {
        let class = failure.class().unwrap_or_else(|| self.rules.class_of_timeout());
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
        let method = match self.rules.grpc_codes {
            Some(_) => "gRPC",
            None if is_standard => method.as_str(),
            None => "OTHER",
        };
        self.host.as_ref().map_or_else(|| method.to_owned(), |host| [method, " ", host].concat())
    }

    /// What is left of the deadline of the call that has sent the request.
    pub(super) fn time_left(&self) -> Option<Duration> {
        self.context.as_ref()?.remaining()
    }
}

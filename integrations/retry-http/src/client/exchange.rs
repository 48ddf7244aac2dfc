//! One request, and the call through the template that makes its attempts.

use std::{sync::Arc, time::Duration};

use http::Method;
use retry_runtime::{ErrorClass, Matcher, RetryCall, RetryContext};

use super::{
    failure::Failure,
    grpc,
    kinds::Template,
    message::{Attempts, BareHead, Response},
    peer::{Peer, host_in, label},
    policy::{HttpRetry, Settings},
    ranges::Download,
    replay::Replay,
    request_body::{Copies, RequestBody},
    rules::Rules,
};
use crate::body::BoxError;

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
    /// Whether its key was made for it, so that a new call would have another.
    has_own_key: bool,
}

/// What differs between the call that sends a request and one that resumes its response.
#[derive(Clone, Copy)]
pub(super) struct CallOptions {
    pub(super) may_hedge: bool,
    pub(super) timeout: Option<Duration>,
}

/// A response, and what it takes to resume it if that can be done.
pub(super) type Sent<R> = (R, Option<Box<Resumption>>);

pub(super) struct Resumption {
    pub(super) download: Download,
    /// It knows the time that the download has left.
    pub(super) context: RetryContext,
}

impl<H: BareHead, B: RequestBody> Exchange<H, B> {
    pub(super) fn new(policy: &HttpRetry, mut head: H, bodies: Copies<B>, sender: Sender) -> Self {
        let (settings, is_grpc) = (Arc::clone(&policy.0), head.is_grpc());
        let has_own_key = settings.adds_keys && head.add_key();
        Self { head, bodies, is_grpc, settings, sender, has_own_key }
    }

    pub(super) fn rules(&self) -> Rules {
        let Self { head, is_grpc, settings, sender, .. } = self;
        let has_key = !is_grpc && head.has_key();
        let is_listed = *is_grpc && settings.grpc_methods.iter().any(|name| grpc::covers(name, head.path()));
        Rules {
            is_safe: head.method().is_idempotent() || has_key || self.is_marked_idempotent() || is_listed,
            has_key,
            // tonic follows no redirects.
            may_be_redirected: settings.follows_redirects.or((*is_grpc && sender.service.is_some()).then_some(false)),
            grpc_codes: is_grpc.then_some(settings.grpc_codes),
        }
    }

    fn is_marked_idempotent(&self) -> bool {
        self.settings.all_are_idempotent || self.sender.is_marked_idempotent
    }

    /// Makes the attempts, each through `transport`. Gives the last response, or else the last error.
    pub(super) async fn send<R, F>(&self, mut transport: impl FnMut(H, B) -> F) -> Result<Sent<R>, BoxError>
    where
        R: Response<H>,
        F: Future<Output = Result<R, BoxError>>,
    {
        let is_read = matches!(*self.head.method(), Method::GET | Method::HEAD | Method::OPTIONS);
        let options = CallOptions { may_hedge: is_read && self.bodies.replay().is_none(), timeout: self.timeout() };
        let (rules, mut latest) = (self.rules(), None);
        let attempt = |context: RetryContext| {
            let mut head = self.head.duplicate();
            if self.is_grpc && context.attempt() > 1 {
                grpc::mark_retry(head.headers_mut(), context.attempt() - 1, context.elapsed());
            }
            let sending = transport(head, self.bodies.next());
            latest = Some(context);
            async move { rules.judge(&self.head, sending.await) }
        };
        let outcome = self.call(options, attempt).await;

        let attempts = latest.as_ref().map_or(0, RetryContext::attempt);
        let is_counted = attempts > 1 || outcome.is_err();
        let mut response: R = outcome.or_else(Failure::into_outcome)?;
        if is_counted {
            response.extensions_mut().insert(Attempts(attempts));
        }
        // A streamed body goes on with the response. It cannot be sent again then, so that response cannot be resumed.
        if let Some(replay) = self.bodies.replay() {
            return Ok((response.map_body(|body| replay.hand_over(body)), None));
        }
        let download = Download::of(self.head.method(), response.status(), response.headers());
        Ok((response, download.zip(latest).map(|(download, context)| Box::new(Resumption { download, context }))))
    }

    fn timeout(&self) -> Option<Duration> {
        self.is_grpc.then(|| grpc::timeout(self.head.headers()))?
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
            Template::ForAnyError(template) => self.with_options(template.call(), options).execute_async(attempt).await,
            Template::ForFailures(template) => self.with_options(template.call(), options).execute_async(attempt).await,
        }
    }

    fn with_options<'a, T, Kind>(
        &'a self,
        call: RetryCall<'a, T, Failure, Kind>,
        options: CallOptions,
    ) -> RetryCall<'a, T, Failure, Kind> {
        let label = label(self.head.method(), self.is_grpc, self.head.authority());
        let mut call = call.default_label(label).classify(|failure| self.class_of(failure));
        if !self.rules().is_safe {
            // The class says which failures are in doubt. This adds an attempt that is dropped.
            call = call.in_doubt(Matcher::from_fn(|_| false));
        } else if self.has_own_key && !self.is_marked_idempotent() {
            call = call.may_have_run(|failure| self.rules().may_have_run(failure));
        }
        if let Some(peer) = self.peer() {
            call = call.per(peer);
        }
        if let Some(timeout) = options.timeout {
            call = call.timeout(timeout);
        }
        if options.may_hedge { call } else { call.no_hedge() }
    }

    fn peer(&self) -> Option<Peer<'_>> {
        self.settings
            .per_host
            .then(|| self.head.authority().map(host_in).map_or(Peer::Service(self.sender.service), Peer::Host))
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
}

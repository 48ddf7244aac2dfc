//! One request, and the call through the template that makes its attempts.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use http::{Method, StatusCode};
use retry_runtime::{ErrorClass, Matcher, RetryCall, RetryContext, RetryError, Throttle};

use super::{
    earlier::Earlier,
    failure::Failure,
    grpc,
    kinds::Template,
    message::{Attempts, BareHead, Response},
    peer::{Credential, Peer, host_in, label},
    policy::{HttpRetry, Settings},
    ranges::Download,
    replay::Replay,
    request_body::{Copies, RequestBody},
    rules::Rules,
};
use crate::body::{BoxError, lock};

/// What the way in knows of a request beyond its head.
#[derive(Clone, Copy, Default)]
pub(super) struct Sender {
    /// Whether the request is safe to repeat, if it is marked either way.
    pub(super) marked_safety: Option<bool>,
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

    pub(super) fn rules(&self) -> Rules<'_> {
        let Self { head, is_grpc, settings, sender, .. } = self;
        let has_key = !is_grpc && head.has_key();
        let is_listed = *is_grpc && settings.grpc_methods.iter().any(|name| grpc::covers(name, head.path()));
        Rules {
            is_safe: sender
                .marked_safety
                .unwrap_or(head.method().is_idempotent() || has_key || settings.all_are_idempotent || is_listed),
            has_key,
            // tonic follows no redirects.
            may_be_redirected: settings.follows_redirects.or((*is_grpc && sender.service.is_some()).then_some(false)),
            hides_redirects: sender.service.is_some() && settings.follows_redirects == Some(true),
            may_have_run_before: false,
            more_statuses: &settings.more_statuses,
            grpc_codes: is_grpc.then_some(settings.grpc_codes),
        }
    }

    fn is_marked_idempotent(&self) -> bool {
        self.sender.marked_safety.unwrap_or(self.settings.all_are_idempotent)
    }

    /// Makes the attempts, each through `transport`. Gives the last response, or else the last error.
    pub(super) async fn send<R, F>(&self, transport: impl FnMut(H, B) -> F) -> Result<Sent<R>, BoxError>
    where
        R: Response<H>,
        F: Future<Output = Result<R, BoxError>>,
    {
        let (rules, mut latest) = (self.rules(), None);
        let may_hedge = self.is_read() && self.bodies.replay().is_none();
        let outcome = {
            let (transport, earlier) = (&Mutex::new(transport), &Earlier::new::<H, R>());
            let attempt = |context: RetryContext| {
                latest = Some(context.clone());
                async move {
                    loop {
                        let sending = lock(transport)(self.head_for(&context), self.bodies.next());
                        match sending.await {
                            Err(error)
                                if rules.was_turned_away(&*error)
                                    && self.can_resend()
                                    && earlier.take_free_resend() => {}
                            sent => break self.judge(sent, earlier),
                        }
                    }
                }
            };
            self.call(CallOptions { may_hedge, timeout: self.timeout() }, earlier, attempt).await
        };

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
        let download = download.filter(|_| rules.is_safe && !rules.hides_redirects);
        Ok((response, download.zip(latest).map(|(download, context)| Box::new(Resumption { download, context }))))
    }

    fn is_read(&self) -> bool {
        matches!(*self.head.method(), Method::GET | Method::HEAD | Method::OPTIONS)
            && self.sender.marked_safety != Some(false)
    }

    fn can_resend(&self) -> bool {
        self.bodies.replay().is_none_or(|replay| replay.pause().is_ok())
    }

    fn head_for(&self, context: &RetryContext) -> H {
        let mut head = self.head.duplicate();
        if self.is_grpc && context.attempt() > 1 {
            grpc::mark_retry(head.headers_mut(), context.attempt() - 1, context.elapsed());
        }
        head
    }

    fn judge<R: Response<H>>(&self, sent: Result<R, BoxError>, earlier: &Earlier) -> Result<R, Failure> {
        // A conditional write that meets its own effect would look as if another writer had won.
        if sent.as_ref().is_ok_and(|response| response.status() == StatusCode::PRECONDITION_FAILED) {
            earlier.take_in_doubt().map_or(Ok(()), Err)?;
        }
        Rules { may_have_run_before: earlier.may_have_run(), ..self.rules() }.judge(&self.head, sent)
    }

    fn timeout(&self) -> Option<Duration> {
        self.is_grpc.then(|| grpc::timeout(self.head.headers()))?
    }

    /// Runs `attempt` through the template, with this request's label, host and rules.
    pub(super) async fn call<T, F>(
        &self,
        options: CallOptions,
        earlier: &Earlier,
        mut attempt: impl FnMut(RetryContext) -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let attempt = |context: RetryContext| within(context.remaining(), attempt(context));
        let classify = |failure: &Failure| {
            // Only here is an attempt seen that the template has cut off.
            earlier.note(failure, !self.is_read() && self.rules().may_have_run(failure));
            self.class_of(failure)
        };
        let mut call = pin!(async {
            match &self.settings.template {
                Template::ForAnyError(template) => {
                    self.with_options(template.call(), options).classify(classify).execute_async(attempt).await
                }
                Template::ForFailures(template) => {
                    self.with_options(template.call(), options).classify(classify).execute_async(attempt).await
                }
            }
        });
        poll_fn(|cx| {
            let polled = call.as_mut().poll(cx);
            if polled.is_pending() {
                earlier.release_connection();
            }
            polled
        })
        .await
    }

    fn with_options<'a, T, Kind>(
        &'a self,
        call: RetryCall<'a, T, Failure, Kind>,
        options: CallOptions,
    ) -> RetryCall<'a, T, Failure, Kind> {
        let label = label(self.head.method(), self.is_grpc, self.head.authority());
        let mut call = call.default_label(label).throttle(self.throttle(), Failure::from).retry_after(Failure::pause);
        if !self.rules().is_safe {
            // The class says which failures are in doubt. This adds an attempt that is dropped.
            call = call.in_doubt(Matcher::from_fn(|_| false));
        } else if self.has_own_key && !self.is_marked_idempotent() {
            call = call.may_have_run(|failure| self.rules().may_have_run(failure));
        }
        if self.settings.per_host {
            call = call.per(self.peer());
        }
        if let Some(timeout) = options.timeout {
            call = call.timeout(timeout);
        }
        if options.may_hedge { call } else { call.no_hedge() }
    }

    fn peer(&self) -> Peer<'_> {
        self.head.authority().map(host_in).map_or(Peer::Service(self.sender.service), Peer::Host)
    }

    fn throttle(&self) -> Throttle {
        let Settings { throttle, is_throttle_the_templates, per_host, .. } = &*self.settings;
        if *is_throttle_the_templates && !per_host {
            return throttle.clone();
        }
        throttle.per((self.peer(), Credential(self.head.headers())))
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
        let may_retry = matches!(
            class,
            ErrorClass::Retryable | ErrorClass::RetryAfter(_) | ErrorClass::InProgress(_) | ErrorClass::StillRunning(_)
        );
        match self.bodies.replay().filter(|_| may_retry).map(Replay::pause) {
            Some(Err(why)) => {
                failure.remark(why);
                if matches!(class, ErrorClass::StillRunning(_)) {
                    ErrorClass::InDoubt
                } else {
                    ErrorClass::NotRetryable
                }
            }
            Some(Ok(())) | None => class,
        }
    }
}

/// Cuts `attempt` off when the call's time is up, since a server that hangs would otherwise outlast any `timeout`.
async fn within<T>(
    time_left: Option<Duration>,
    attempt: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    match time_left {
        Some(time_left) => tokio::time::timeout(time_left, attempt).await.map_err(|_| RetryError::AttemptTimedOut)?,
        None => attempt.await,
    }
}

//! The attempts at one request, in async code.

use std::{future::poll_fn, pin::pin, sync::Mutex, time::Duration};

use http::StatusCode;
use retry_runtime::{ErrorClass, RetryContext, RetryError};

use super::{
    earlier::Earlier,
    failure::Failure,
    grpc,
    kinds::Template,
    message::{Attempts, BareHead, Response},
    outgoing::{CallOptions, Outgoing},
    ranges::Download,
    replay::Replay,
    reply::Reply,
    request_body::{Copies, RequestBody},
    rules::is_refused_stream,
};
use crate::{
    body::{BoxError, lock},
    causes::chain,
};

pub(super) struct Exchange<H, B> {
    pub(super) request: Outgoing<H>,
    pub(super) bodies: Copies<B>,
}

/// A response, and what it takes to resume it if that can be done.
pub(super) type Sent<R> = (R, Option<Box<Resumption>>);

pub(super) struct Resumption {
    pub(super) download: Download,
    /// It knows the time that the download has left.
    pub(super) context: RetryContext,
}

impl<H: BareHead, B: RequestBody> Exchange<H, B> {
    /// Makes the attempts, each through `transport`. Gives the last response, or else the last error.
    pub(super) async fn send<R, F>(&self, transport: impl FnMut(H, B) -> F) -> Result<Sent<R>, BoxError>
    where
        R: Response<H>,
        F: Future<Output = Result<R, BoxError>>,
    {
        let (request, rules, mut latest) = (&self.request, self.request.rules(), None);
        let options = CallOptions {
            may_hedge: request.is_read() && self.bodies.replay().is_none(),
            timeout: request.is_grpc.then(|| grpc::timeout(request.head.headers())).flatten(),
        };
        let outcome = {
            let (transport, earlier) = (&Mutex::new(transport), &Earlier::new::<H, R>());
            let attempt = |context: RetryContext| {
                latest = Some(context.clone());
                async move {
                    let mut as_stream = earlier.has_been_resent_by_client();
                    loop {
                        let body = if as_stream { self.bodies.next().into_stream() } else { self.bodies.next() };
                        let sending = lock(transport)(self.head_for(&context), body);
                        match sending.await {
                            Err(error) if rules.was_turned_away(&*error) && self.resends_for_free(&error, earlier) => {}
                            // The client can follow such a redirect only with a body that it can copy.
                            Ok(response) if as_stream && rules.is_safe && asks_for_body_again(response.status()) => {
                                as_stream = false;
                            }
                            sent => break request.judge(sent, earlier),
                        }
                    }
                }
            };
            self.call(options, earlier, attempt).await
        };

        let attempts = latest.as_ref().map_or(0, RetryContext::attempt);
        let is_counted = attempts > 1 || outcome.is_err();
        let mut response: R = outcome.or_else(Failure::into_outcome)?;
        if is_counted {
            response.extensions_mut().insert(Attempts(attempts));
        }
        if request.needs_reply_watched(response.status()) {
            response = response.map_body(Reply::watching);
        }
        // A streamed body goes on with the response. It cannot be sent again then, so that response cannot be resumed.
        if let Some(replay) = self.bodies.replay() {
            return Ok((response.map_body(|body| replay.hand_over(body)), None));
        }
        let download = Download::of(request.head.method(), response.status(), response.headers());
        let download = download.filter(|_| rules.is_safe && !rules.hides_redirects);
        Ok((response, download.zip(latest).map(|(download, context)| Box::new(Resumption { download, context }))))
    }

    /// Whether a request that has been turned away is sent again at once, with no attempt counted.
    fn resends_for_free(&self, error: &BoxError, earlier: &Earlier) -> bool {
        match self.bodies.replay() {
            Some(replay) => replay.pause().is_ok() && earlier.take_free_resend(),
            None if B::IS_RESENT_BY_CLIENT && chain(&**error).any(is_refused_stream) => {
                earlier.note_resent_by_client();
                false
            }
            None => earlier.take_free_resend(),
        }
    }

    fn head_for(&self, context: &RetryContext) -> H {
        let mut head = self.request.head.duplicate();
        if self.request.is_grpc && context.attempt() > 1 {
            grpc::mark_retry(head.headers_mut(), context.attempt() - 1, context.elapsed());
        }
        head
    }

    /// Runs `attempt` through the template.
    pub(super) async fn call<T, F>(
        &self,
        options: CallOptions,
        earlier: &Earlier,
        mut attempt: impl FnMut(RetryContext) -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let request = &self.request;
        let attempt = |context: RetryContext| within(context.remaining(), attempt(context));
        let classify = |failure: &Failure| self.classify(failure, earlier);
        let mut call = pin!(async {
            match &request.settings.template {
                Template::ForAnyError(template) => {
                    request.with_options(template.call(), options).classify(classify).execute_async(attempt).await
                }
                Template::ForFailures(template) => {
                    request.with_options(template.call(), options).classify(classify).execute_async(attempt).await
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

    fn classify(&self, failure: &Failure, earlier: &Earlier) -> ErrorClass {
        let replay = self.bodies.replay();
        if replay.is_some_and(Replay::has_failed) {
            // The server has had no complete request, and is not to blame.
            failure.remark("the request's own body has failed");
            return ErrorClass::NotRetryable;
        }
        self.request.classify(failure, earlier, || replay?.pause().err())
    }
}

fn asks_for_body_again(status: StatusCode) -> bool {
    matches!(status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT)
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

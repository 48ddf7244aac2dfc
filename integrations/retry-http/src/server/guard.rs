//! Keeping retries from multiplying across services.

use std::{
    task::{Context, Poll},
    time::Duration,
};

use http::{HeaderValue, Response};
use retry_runtime::RetryScope;
use tower::{Layer, Service};

use crate::{
    body::BoxFuture,
    names::{GRPC_PUSHBACK, GRPC_STATUS, SHOULD_RETRY},
};

/// Tells a client not to retry what the handler's own calls have already given up on.
///
/// The handler runs as the body of a `guard_nested` function does. If a retried call inside it gives up and it then
/// answers with a 5xx, that gets `x-should-retry: false`, which an `HttpRetry` obeys and passes on to its own guard. A gRPC
/// error gets `grpc-retry-pushback-ms: -1`. A header that the handler has set is left as it is.
///
/// ```
/// use axum::{Router, body::Body, http::{Request, StatusCode}, routing::get};
/// use retry_http::GuardLayer;
/// use retry_runtime::retryable;
/// use tower::ServiceExt;
///
/// #[retryable(backoff(delay = 0))]
/// async fn prices() -> Result<String, StatusCode> {
///     Err(StatusCode::BAD_GATEWAY)
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), tower::BoxError> {
/// let app = Router::new().route("/", get(prices)).layer(GuardLayer::new());
/// let response = app.oneshot(Request::new(Body::empty())).await?;
/// assert_eq!(response.headers()["x-should-retry"], "false");
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct GuardLayer {
    timeout: Option<Duration>,
}

impl GuardLayer {
    /// A guard with no deadline.
    pub fn new() -> Self {
        Self::default()
    }

    /// A deadline for each request, which no retried call in the handler waits past. It does not cut the handler off.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }
}

impl<S> Layer<S> for GuardLayer {
    type Service = GuardService<S>;

    fn layer(&self, inner: S) -> GuardService<S> {
        GuardService { inner, timeout: self.timeout }
    }
}

/// The service that a [`GuardLayer`] makes.
#[derive(Clone, Debug)]
pub struct GuardService<S> {
    inner: S,
    timeout: Option<Duration>,
}

impl<S, Request, B> Service<Request> for GuardService<S>
where
    S: Service<Request, Response = Response<B>, Future: Send + 'static>,
{
    type Response = Response<B>;
    type Error = S::Error;
    type Future = BoxFuture<Result<Response<B>, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let scope = RetryScope::guard(self.timeout);
        let handling = scope.run_async(scope.run(|| self.inner.call(request)));
        Box::pin(async move {
            let mut response = handling.await?;
            if scope.has_given_up() {
                forbid_retry(&mut response);
            }
            Ok(response)
        })
    }
}

fn forbid_retry<B>(response: &mut Response<B>) {
    if response.status().is_server_error() {
        response.headers_mut().entry(SHOULD_RETRY).or_insert(HeaderValue::from_static("false"));
    } else if response.headers().get(GRPC_STATUS).is_some_and(|code| code != "0") {
        response.headers_mut().entry(GRPC_PUSHBACK).or_insert(HeaderValue::from_static("-1"));
    }
}

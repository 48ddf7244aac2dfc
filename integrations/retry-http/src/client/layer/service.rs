//! The layer and its service.

use std::{
    mem,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Request, Response};
use tower::{Layer, Service};

use super::{
    body::ResponseBody,
    future::{ResponseFuture, State},
    messages::HeadCopy,
    upstream::Upstream,
};
use crate::{
    body::BoxError,
    client::{
        first::First,
        message::Head,
        policy::HttpRetry,
        request_body::{Copies, RequestBody},
    },
};

impl HttpRetry {
    /// This policy as a tower layer.
    #[must_use]
    pub fn layer(&self) -> RetryLayer {
        RetryLayer { policy: self.clone() }
    }
}

/// Makes a [`RetryService`]. It comes from [`HttpRetry::layer`].
///
/// ```
/// use http_body_util::BodyExt;
/// use retry_http::HttpRetry;
/// use tower::{ServiceBuilder, ServiceExt};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), tower::BoxError> {
/// // This stands in for hyper's client or tonic's channel.
/// let client = tower::service_fn(|_| async { http::Response::builder().body("tea: 100".to_owned()) });
///
/// let service = ServiceBuilder::new().layer(HttpRetry::default().layer()).service(client);
/// let response = service.oneshot(http::Request::get("http://shop.example/prices").body(String::new())?).await?;
/// assert_eq!(response.into_body().collect().await?.to_bytes(), "tea: 100");
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct RetryLayer {
    policy: HttpRetry,
}

impl<S> Layer<S> for RetryLayer {
    type Service = RetryService<S>;

    fn layer(&self, inner: S) -> RetryService<S> {
        static SERVICES: AtomicU64 = AtomicU64::new(0);
        let number = SERVICES.fetch_add(1, Relaxed);
        RetryService { upstream: Upstream { service: inner, policy: self.policy.clone(), number } }
    }
}

/// Retries the requests to an inner service, on clones of it. [`RetryLayer`] has an example.
///
/// As with other tower middleware, `call` may call the inner service before its future is polled.
///
/// Its error downcasts to that of the inner service, or to a `RetryError`. For a gRPC call, that is a `tonic::Status`.
#[derive(Clone, Debug)]
pub struct RetryService<S> {
    upstream: Upstream<S>,
}

impl<S, B, InnerBody> Service<Request<B>> for RetryService<S>
where
    S: Service<Request<B>, Response = Response<InnerBody>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    B: RequestBody,
    InnerBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<ResponseBody<InnerBody>>;
    type Error = BoxError;
    type Future = ResponseFuture<S::Future, S, B>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.upstream.service.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        let Upstream { policy, number, .. } = &self.upstream;
        if policy.0.adds_keys {
            request.add_key();
        }
        let bodies = Copies::take(request.body_mut(), policy.0.replay_limit);
        let first = First::begin(&policy.0, &request, Some(*number));

        // Either way, the first attempt gets the service that has been made ready, with whatever that has reserved.
        let spare = self.upstream.clone();
        if first.is_none() {
            let call = mem::replace(&mut self.upstream, spare).send_in_call(request.map(drop), bodies, None);
            return ResponseFuture { state: State::InCall { call } };
        }
        *request.body_mut() = bodies.next();
        let head = HeadCopy::of(&request);
        let sending = self.upstream.service.call(request);
        ResponseFuture { state: State::First { sending, first, head, bodies, upstream: spare } }
    }
}

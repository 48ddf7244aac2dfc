//! The layer and its service.

use std::{
    future::poll_fn,
    marker::PhantomData,
    mem,
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Request, Response};
use tower::{Layer, Service, ServiceExt, util::Either};

use super::{body::ResponseBody, future::ResponseFuture};
use crate::{
    body::{Body, BoxError, lock},
    client::{
        exchange::Exchange,
        message::marked_safety,
        outgoing::{Outgoing, Sender},
        policy::HttpRetry,
        request_body::{Copies, RequestBody},
        resume::Resumable,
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
        RetryService { inner, policy: self.policy.clone(), number }
    }
}

/// Retries the requests to an inner service, on clones of it. [`RetryLayer`] has an example.
///
/// Its error downcasts to that of the inner service, or to a `RetryError`. For a gRPC call, that is a `tonic::Status`.
#[derive(Clone, Debug)]
pub struct RetryService<S> {
    inner: S,
    policy: HttpRetry,
    /// It stands for the host of a request that names none.
    number: u64,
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
        self.inner.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        let bodies = Copies::take(request.body_mut(), self.policy.0.replay_limit);
        let sender = Sender { marked_safety: marked_safety(request.extensions()), service: Some(self.number) };
        let exchange = Exchange { request: Outgoing::new(&self.policy, request.map(drop), sender), bodies };

        // The first attempt gets the service that has been made ready, with whatever that has reserved.
        let (spare, service) = (self.inner.clone(), self.inner.clone());
        let ready = Arc::new(Mutex::new(Some(mem::replace(&mut self.inner, spare))));
        let reserved = Arc::clone(&ready);
        let mut transport = move |head: Request<()>, body| {
            let (request, ready) = (head.map(|()| body), lock(&ready).take());
            let sending = match ready {
                Some(mut ready) => Either::Left(ready.call(request)),
                None => Either::Right(Box::pin(service.clone().oneshot(request))),
            };
            async move {
                let sent = match sending {
                    Either::Left(sending) => sending.await,
                    Either::Right(sending) => sending.await,
                };
                sent.map(|response| response.map(Body::new)).map_err(Into::into)
            }
        };
        let call = Box::pin(async move {
            let response = {
                let mut sending = pin!(exchange.send(&mut transport));
                poll_fn(|cx| {
                    let polled = sending.as_mut().poll(cx);
                    // A request that waits for its turn must not hold what those ahead of it need.
                    *lock(&reserved) = None;
                    polled
                })
                .await
            };
            #[cfg(feature = "grpc")]
            let response = response.map_err(|error| if exchange.request.is_grpc { as_status(error) } else { error });
            let (response, resumption) = response?;
            let Some(resumption) = resumption else { return Ok(response) };
            let resumable = Resumable::new(exchange, *resumption, &response);
            Ok(response.map(|body| resumable.body(body, transport)))
        });
        ResponseFuture { call: Some(call), types: PhantomData }
    }
}

/// tonic would report the runtime's errors as `Unknown`.
#[cfg(feature = "grpc")]
fn as_status(error: BoxError) -> BoxError {
    use retry_runtime::RetryError;
    let code = match error.downcast_ref() {
        Some(RetryError::AttemptTimedOut) => tonic::Code::DeadlineExceeded,
        Some(RetryError::CircuitOpen) => tonic::Code::Unavailable,
        Some(RetryError::Throttled) => tonic::Code::ResourceExhausted,
        _ => return error,
    };
    let mut status = tonic::Status::new(code, error.to_string());
    status.set_source(error.into());
    status.into()
}

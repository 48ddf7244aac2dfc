//! The way in for tower: hyper's client, tonic's channel, or any other service.

use std::{
    mem,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Extensions, HeaderMap, Method, Request, StatusCode, request::Parts};
use tower::{Layer, Service, ServiceExt};

use super::{
    exchange::{Exchange, Sender},
    message::{Head, Idempotent, Response, host_and_port},
    policy::HttpRetry,
    request_body::RequestBody,
    resume::Resumable,
};
use crate::body::{Body, BoxError, BoxFuture};

impl HttpRetry {
    /// This policy as a tower layer.
    #[must_use]
    pub fn layer(&self) -> RetryLayer {
        RetryLayer { policy: self.clone() }
    }
}

/// Makes a [`RetryService`]. It comes from [`HttpRetry::layer`].
#[derive(Clone, Debug)]
pub struct RetryLayer {
    policy: HttpRetry,
}

impl<S> Layer<S> for RetryLayer {
    type Service = RetryService<S>;

    fn layer(&self, inner: S) -> RetryService<S> {
        static SERVICES: AtomicU64 = AtomicU64::new(0);
        RetryService { inner, policy: self.policy.clone(), number: SERVICES.fetch_add(1, Relaxed) }
    }
}

/// Retries the requests to an inner service, on clones of it.
///
/// Its error downcasts to that of the inner service, or to a `RetryError`. For a gRPC call, that is a `tonic::Status`.
#[derive(Clone, Debug)]
pub struct RetryService<S> {
    inner: S,
    policy: HttpRetry,
    number: u64,
}

impl<S, B, ResponseBody> Service<Request<B>> for RetryService<S>
where
    S: Service<Request<B>, Response = http::Response<ResponseBody>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    B: RequestBody,
    ResponseBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = http::Response<Body>;
    type Error = BoxError;
    type Future = BoxFuture<Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (head, body) = request.into_parts();
        let sender =
            Sender { is_marked_idempotent: head.extensions.get::<Idempotent>().is_some(), service: Some(self.number) };
        let mut exchange = Exchange::new(&self.policy, head, body, sender);

        // The first attempt gets the service that has been made ready, with whatever that has reserved.
        let spare = self.inner.clone();
        let mut ready = Some(mem::replace(&mut self.inner, spare.clone()));
        let mut transport = move |head, body| {
            let (is_ready, mut service) = (ready.is_some(), ready.take().unwrap_or_else(|| spare.clone()));
            async move {
                if !is_ready {
                    service.ready().await.map_err(Into::into)?;
                }
                let sent = service.call(Request::from_parts(head, body));
                sent.await.map(|response| response.map(Body::new)).map_err(Into::into)
            }
        };
        Box::pin(async move {
            let response = exchange.send(&mut transport).await;
            #[cfg(feature = "grpc")]
            let response =
                response.map_err(|error| if exchange.rules.grpc_codes.is_some() { as_status(error) } else { error });
            let response = response?;
            Ok(match Resumable::of(exchange, &response) {
                Some(resumable) => response.map(|body| resumable.body(body, transport)),
                None => response,
            })
        })
    }
}

/// tonic would report the runtime's errors as `Unknown`.
#[cfg(feature = "grpc")]
fn as_status(error: BoxError) -> BoxError {
    use retry_runtime::RetryError;
    let code = match error.downcast_ref() {
        Some(RetryError::AttemptTimedOut) => tonic::Code::DeadlineExceeded,
        Some(RetryError::CircuitOpen) => tonic::Code::Unavailable,
        _ => return error,
    };
    let mut status = tonic::Status::new(code, error.to_string());
    status.set_source(error.into());
    status.into()
}

impl Head for Parts {
    fn method(&self) -> &Method {
        &self.method
    }

    fn host(&self) -> Option<String> {
        Some(host_and_port(self.uri.host()?, self.uri.port_u16()))
    }

    fn path(&self) -> &str {
        self.uri.path()
    }

    fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    fn headers_mut(&mut self) -> &mut HeaderMap {
        &mut self.headers
    }

    fn duplicate(&self) -> Self {
        self.clone()
    }
}

impl Response<Parts> for http::Response<Body> {
    fn status(&self) -> StatusCode {
        self.status()
    }

    fn headers(&self) -> &HeaderMap {
        self.headers()
    }

    fn extensions_mut(&mut self) -> &mut Extensions {
        self.extensions_mut()
    }

    fn redirected_to(&self, _: &Parts) -> Option<&str> {
        None
    }

    fn into_body(self) -> Body {
        self.into_body()
    }

    fn map_body(self, map: impl FnOnce(Body) -> Body) -> Self {
        self.map(map)
    }
}

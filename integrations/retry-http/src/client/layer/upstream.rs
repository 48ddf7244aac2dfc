//! The service below the layer, and a call through the template that sends to it.

use std::mem;

use bytes::Bytes;
use http::{Request, Response};
use tower::{Service, ServiceExt, util::Either};

use crate::{
    body::{Body, BoxError, BoxFuture},
    client::{
        exchange::{Deadline, Exchange, Resumption, Sender},
        first::First,
        message::Idempotent,
        policy::HttpRetry,
        ranges::Download,
        request_body::{Copies, RequestBody},
        resume::Resumable,
    },
};

pub(super) type Outcome = Result<Response<Body>, BoxError>;

#[derive(Clone, Debug)]
pub(super) struct Upstream<S> {
    pub(super) service: S,
    pub(super) policy: HttpRetry,
    /// It stands for the host of a request that names none.
    pub(super) number: u64,
}

impl<S: Clone + Send + 'static> Upstream<S> {
    /// `first` is an attempt that has been made already, with its outcome. Without one, the service must be ready.
    pub(super) fn send_in_call<B: RequestBody, InnerBody>(
        self,
        head: Request<()>,
        bodies: Copies<B>,
        first: Option<(First, Outcome)>,
    ) -> BoxFuture<Outcome>
    where
        S: Service<Request<B>, Response = Response<InnerBody>, Error: Into<BoxError>, Future: Send>,
        InnerBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let (exchange, mut service) = (self.exchange(head, bodies), self.service);
        let mut is_ready = first.is_none();
        let mut transport = move |head: Request<()>, body| {
            let request = head.map(|()| body);
            let sending = if mem::take(&mut is_ready) {
                Either::Left(service.call(request))
            } else {
                Either::Right(Box::pin(service.clone().oneshot(request)))
            };
            async move {
                boxed(match sending {
                    Either::Left(sending) => sending.await,
                    Either::Right(sending) => sending.await,
                })
            }
        };
        Box::pin(async move {
            let response = exchange.send_in_call(first, &mut transport).await;
            #[cfg(feature = "grpc")]
            let response = response.map_err(|error| if exchange.is_grpc { as_status(error) } else { error });
            let (response, resumption) = response?;
            let Some(resumption) = resumption else { return Ok(response) };
            let resumable = Resumable::new(exchange, *resumption, &response);
            Ok(response.map(|body| resumable.body(body, transport)))
        })
    }

    /// Lets the response to a first attempt ask for the rest of its `download`.
    pub(super) fn resuming<B: RequestBody, InnerBody>(
        self,
        head: Request<()>,
        bodies: Copies<B>,
        download: Download,
        response: Response<InnerBody>,
    ) -> Response<Body>
    where
        S: Service<Request<B>, Response = Response<InnerBody>, Error: Into<BoxError>, Future: Send>,
        InnerBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let response = response.map(Body::new);
        let resumption = Resumption { download, deadline: Deadline::of_guard() };
        let resumable = Resumable::new(self.exchange(head, bodies), resumption, &response);
        let transport = move |head: Request<()>, body| {
            let sending = self.service.clone().oneshot(head.map(|()| body));
            async { boxed(sending.await) }
        };
        response.map(|body| resumable.body(body, transport))
    }

    fn exchange<B: RequestBody>(&self, head: Request<()>, bodies: Copies<B>) -> Exchange<Request<()>, B> {
        let is_marked_idempotent = head.extensions().get::<Idempotent>().is_some();
        Exchange::new(&self.policy, head, bodies, Sender { is_marked_idempotent, service: Some(self.number) })
    }
}

pub(super) fn boxed<InnerBody>(outcome: Result<Response<InnerBody>, impl Into<BoxError>>) -> Outcome
where
    InnerBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    outcome.map(|response| response.map(Body::new)).map_err(Into::into)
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

//! The wait for a response.

use std::{
    fmt,
    marker::PhantomData,
    pin::Pin,
    task::{Context, Poll, ready},
};

use http::Response;

use super::body::ResponseBody;
use crate::body::{Body, BoxError, BoxFuture};

/// The future of a [`RetryService<S>`](crate::RetryService), for a request with a body `B`. `F` is the future of `S`.
pub struct ResponseFuture<F, S, B> {
    /// It is `None` once it has ended.
    pub(super) call: Option<BoxFuture<Result<Response<Body>, BoxError>>>,
    pub(super) types: PhantomData<fn(S, B) -> F>,
}

impl<F: Future<Output = Result<Response<InnerBody>, E>>, S, B, InnerBody, E> Future for ResponseFuture<F, S, B> {
    type Output = Result<Response<ResponseBody<InnerBody>>, BoxError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Some(call) = &mut self.call else { return Poll::Pending };
        let outcome = ready!(call.as_mut().poll(cx));
        self.call = None;
        Poll::Ready(outcome.map(|response| response.map(ResponseBody::new)))
    }
}

impl<F, S, B> fmt::Debug for ResponseFuture<F, S, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

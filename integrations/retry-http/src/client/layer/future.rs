//! The wait for a response: the first attempt in place, and a call on the heap if that is not enough.

use std::{
    fmt, mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{Request, Response};
use pin_project_lite::pin_project;
use tower::Service;

use super::{
    body::ResponseBody,
    messages::HeadCopy,
    upstream::{Outcome, Upstream, boxed},
};
use crate::{
    body::{Body, BoxError, BoxFuture},
    client::{
        first::First,
        ranges::Download,
        request_body::{Copies, RequestBody},
    },
};

pin_project! {
    /// The future of a [`RetryService<S>`](crate::RetryService), for a request with a body `B`. `F` is the future of `S`.
    pub struct ResponseFuture<F, S, B> {
        #[pin]
        pub(super) state: State<F, S, B>,
    }

    impl<F, S, B> PinnedDrop for ResponseFuture<F, S, B> {
        fn drop(this: Pin<&mut Self>) {
            if let Pinned::First { first, head, .. } = this.project().state.project() {
                if let Some(first) = first.take() {
                    first.cancel(head.method(), head.authority());
                }
            }
        }
    }
}

pin_project! {
    #[project = Pinned]
    pub(super) enum State<F, S, B> {
        /// `first` is `None` once that attempt has ended. The fields after it are for what may follow.
        First { #[pin] sending: F, first: Option<First>, head: HeadCopy, bodies: Copies<B>, upstream: Upstream<S> },
        InCall { call: BoxFuture<Outcome> },
    }
}

impl<S, B, InnerBody> Future for ResponseFuture<S::Future, S, B>
where
    S: Service<Request<B>, Response = Response<InnerBody>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    B: RequestBody,
    InnerBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Output = Result<Response<ResponseBody<InnerBody>>, BoxError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().state;
        if let Pinned::First { sending, first, head, bodies, upstream } = state.as_mut().project() {
            let outcome = match ready!(sending.poll(cx)) {
                Ok(response) if First::succeeds_with(first, response.status(), response.headers()) => {
                    let response = if let Some(replay) = bodies.replay() {
                        response.map(|body| replay.hand_over(Body::new(body)))
                    } else if let Some(download) = Download::of(head.method(), response.status(), response.headers()) {
                        upstream.clone().resuming(mem::take(head).into_head(), mem::take(bodies), download, response)
                    } else {
                        return Poll::Ready(Ok(response.map(ResponseBody::plain)));
                    };
                    return Poll::Ready(Ok(response.map(ResponseBody::boxed)));
                }
                outcome => boxed(outcome),
            };
            if let Some(first) = first.take() {
                let (head, bodies) = (mem::take(head).into_head(), mem::take(bodies));
                let call = upstream.clone().send_in_call(head, bodies, Some((first, outcome)));
                state.set(State::InCall { call });
            }
        }
        match state.project() {
            Pinned::InCall { call } => call.as_mut().poll(cx).map_ok(|response| response.map(ResponseBody::boxed)),
            // The future has ended already, and must not send the request again.
            Pinned::First { .. } => Poll::Pending,
        }
    }
}

impl<F, S, B> fmt::Debug for ResponseFuture<F, S, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

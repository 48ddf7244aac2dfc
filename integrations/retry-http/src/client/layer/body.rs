//! A response's body.

use std::{fmt, marker::PhantomData, pin::Pin, task::Context};

use bytes::Bytes;
use http_body::SizeHint;

use crate::body::{Body, BoxError, PolledFrame};

/// The body of a response from a [`RetryService`](crate::RetryService), whose inner service gives a `B`.
///
/// It resumes a download that breaks off. An error of `B` is passed on, or is the source of one that says why a
/// download could not be resumed.
pub struct ResponseBody<B>(Body, PhantomData<fn() -> B>);

impl<B> ResponseBody<B> {
    pub(super) fn new(body: Body) -> Self {
        Self(body, PhantomData)
    }
}

impl<B> http_body::Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PolledFrame {
        self.0.poll_next(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

/// An empty body.
impl<B> Default for ResponseBody<B> {
    fn default() -> Self {
        Self::new(Body::default())
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}

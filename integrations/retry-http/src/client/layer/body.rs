//! A response's body, which is boxed only if the layer has work to do in it.

use std::{fmt, pin::Pin, task::Context};

use bytes::Bytes;
use http_body::SizeHint;
use pin_project_lite::pin_project;

use crate::body::{Body, BoxError, PolledFrame};

pin_project! {
    /// The body of a response from a [`RetryService`](crate::RetryService), whose inner service gives a `B`.
    ///
    /// It resumes a download that breaks off. An error of `B` is passed on, or is the source of one that says why a
    /// download could not be resumed.
    pub struct ResponseBody<B> {
        #[pin]
        inner: Inner<B>,
    }
}

pin_project! {
    #[project = Pinned]
    enum Inner<B> {
        Plain { #[pin] body: B },
        Boxed { body: Body },
    }
}

impl<B> ResponseBody<B> {
    pub(super) fn plain(body: B) -> Self {
        Self { inner: Inner::Plain { body } }
    }

    pub(super) fn boxed(body: Body) -> Self {
        Self { inner: Inner::Boxed { body } }
    }
}

impl<B: http_body::Body<Data = Bytes, Error: Into<BoxError>>> http_body::Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> PolledFrame {
        match self.project().inner.project() {
            Pinned::Plain { body } => body.poll_frame(cx).map_err(Into::into),
            Pinned::Boxed { body } => body.poll_next(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.inner {
            Inner::Plain { body } => body.is_end_stream(),
            Inner::Boxed { body } => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.inner {
            Inner::Plain { body } => body.size_hint(),
            Inner::Boxed { body } => body.size_hint(),
        }
    }
}

/// An empty body.
impl<B> Default for ResponseBody<B> {
    fn default() -> Self {
        Self::boxed(Body::default())
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}

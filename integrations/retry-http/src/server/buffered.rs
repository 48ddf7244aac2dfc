//! Reading a body into memory, up to a limit, without losing any of it.

use std::{
    mem,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt;

use crate::body::{Body, BoxError, PolledFrame};

/// What has been read of a body. It is a body itself, with the same contents as the original.
pub(super) struct Buffered {
    pub(super) data: Bytes,
    pub(super) rest: Rest,
}

pub(super) enum Rest {
    /// All has been read. These are the trailers.
    Complete(Option<HeaderMap>),
    /// The body is over the limit: a frame that did not fit, and what follows that.
    TooLarge(Bytes, Body),
    Failed(BoxError),
}

impl Buffered {
    pub(super) async fn read(mut body: Body, limit: usize) -> Self {
        let (mut data, mut trailers) = (Vec::new(), None);
        let rest = loop {
            if body.size_hint().lower() > (limit - data.len()) as u64 {
                break Rest::TooLarge(Bytes::new(), body);
            }
            match body.frame().await.map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(piece))) if piece.len() > limit - data.len() => break Rest::TooLarge(piece, body),
                Some(Ok(Ok(piece))) => data.extend_from_slice(&piece),
                Some(Ok(Err(frame))) => trailers = frame.into_trailers().ok(),
                Some(Err(error)) => break Rest::Failed(error),
                None => break Rest::Complete(trailers),
            }
        };
        Self { data: data.into(), rest }
    }
}

impl http_body::Body for Buffered {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> PolledFrame {
        let Self { data, rest } = self.get_mut();
        let data = match rest {
            _ if !data.is_empty() => data,
            Rest::TooLarge(piece, _) if !piece.is_empty() => piece,
            Rest::TooLarge(_, body) => return body.poll_next(cx),
            Rest::Complete(trailers) => return Poll::Ready(trailers.take().map(Frame::trailers).map(Ok)),
            Rest::Failed(error) => return Poll::Ready(Some(Err(mem::replace(error, "the body has failed".into())))),
        };
        Poll::Ready(Some(Ok(Frame::data(mem::take(data)))))
    }

    fn is_end_stream(&self) -> bool {
        self.data.is_empty() && matches!(self.rest, Rest::Complete(None))
    }

    fn size_hint(&self) -> SizeHint {
        let rest = match &self.rest {
            Rest::Complete(None) => Some(0),
            Rest::TooLarge(piece, body) => {
                body.size_hint().exact().and_then(|rest| rest.checked_add(piece.len() as u64))
            }
            // HTTP/1.1 can carry trailers only if no length is announced.
            Rest::Complete(Some(_)) | Rest::Failed(_) => None,
        };
        rest.and_then(|rest| rest.checked_add(self.data.len() as u64)).map(SizeHint::with_exact).unwrap_or_default()
    }
}

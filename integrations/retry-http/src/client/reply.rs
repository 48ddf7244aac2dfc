//! The body of a response to a request that has had its effect, and is not safe to repeat.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::SizeHint;
use retry_runtime::{DoubtGuard, RetryScope};

use crate::body::{Body, BoxError, PolledFrame};

/// If its reading begins and does not end, the attempts around its reader and its sender are in doubt. They would send the request again.
pub(super) struct Reply {
    body: Body,
    /// The reader may be a task that the sender has spawned.
    sender: RetryScope,
    reading: Option<DoubtGuard>,
}

impl Reply {
    pub(super) fn watching(body: Body) -> Body {
        Body::new(Self { body, sender: RetryScope::current(), reading: None })
    }
}

impl http_body::Body for Reply {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PolledFrame {
        let reading = self.reading.take().unwrap_or_else(|| self.sender.run(DoubtGuard::begin));
        let polled = self.body.poll_next(cx);
        match &polled {
            Poll::Ready(Some(Err(_))) => drop(reading),
            Poll::Ready(None) => reading.dismiss(),
            Poll::Ready(Some(Ok(frame))) if frame.is_trailers() || self.body.is_end_stream() => reading.dismiss(),
            _ => self.reading = Some(reading),
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

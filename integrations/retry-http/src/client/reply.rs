//! The body of a response to a request that has had its effect, and is not safe to repeat.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::SizeHint;
use retry_runtime::RetryScope;

use crate::body::{Body, BoxError, PolledFrame};

/// If it breaks, or its reader is cut off, the attempts around that reader are in doubt. They would send the request again.
pub(super) struct Reply {
    body: Body,
    is_awaited: bool,
}

impl Reply {
    pub(super) fn watching(body: Body) -> Body {
        Body::new(Self { body, is_awaited: false })
    }
}

impl http_body::Body for Reply {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PolledFrame {
        let polled = self.body.poll_next(cx);
        self.is_awaited = polled.is_pending();
        if matches!(polled, Poll::Ready(Some(Err(_)))) {
            RetryScope::report_doubt();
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

impl Drop for Reply {
    fn drop(&mut self) {
        if self.is_awaited {
            RetryScope::report_doubt();
        }
    }
}

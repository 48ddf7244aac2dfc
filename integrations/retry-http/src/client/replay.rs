//! Sending a streamed request body again: what one attempt has read is kept for the next, up to a limit.
//!
//! The client's connection task may still hold the reader of an attempt that has failed. So only the newest reader is
//! served, and an older one ends in an error, which no server can take for a complete body.

use std::{
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
};

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body as _, Frame, SizeHint};

use crate::body::{Body, BoxError, PolledFrame, lock};

const FAILED: &str = "its body has failed, and cannot be sent again";

/// The call's hold on the body. Dropping it before [`hand_over`](Self::hand_over) stops the upload.
pub struct Replay(Arc<Mutex<Stream>>);

struct Stream {
    /// It is `None` once it has ended, or the call has been dropped.
    source: Option<Body>,
    kept: Result<Kept, &'static str>,
    limit: usize,
    /// The number of the one reader that is served.
    reader: u64,
    phase: Phase,
    waker: Option<Waker>,
}

#[derive(Clone, Default)]
struct Kept {
    /// A body that came in one piece is in memory already, so no limit applies to it.
    whole: Option<Bytes>,
    pieces: Vec<u8>,
    trailers: Option<HeaderMap>,
}

#[derive(PartialEq)]
enum Phase {
    Sending,
    /// The attempt has failed. Its reader waits, so that it cannot pass the limit after a retry has been decided.
    Paused,
    /// The caller has the response, and the last reader may go on by itself.
    Finished,
}

impl Replay {
    pub(super) fn new(source: Body, limit: usize) -> Self {
        let (kept, phase) = (Ok(Kept::default()), Phase::Sending);
        Self(Arc::new(Mutex::new(Stream { source: Some(source), kept, limit, reader: 0, phase, waker: None })))
    }

    /// The body for a new attempt.
    pub(super) fn reader(&self) -> Body {
        let mut stream = lock(&self.0);
        stream.reader += 1;
        stream.enter(Phase::Sending);
        let Kept { whole, pieces, trailers } = stream.kept.clone().unwrap_or_default();
        let data = whole.unwrap_or_else(|| pieces.into());
        Body::new(Reader { stream: Arc::clone(&self.0), number: stream.reader, data, trailers })
    }

    /// Stops the reader of an attempt that has failed, if the body can be sent again. Otherwise says why it cannot.
    pub(super) fn pause(&self) -> Result<(), &'static str> {
        let mut stream = lock(&self.0);
        stream.kept.as_ref().map_err(|why| *why)?;
        stream.enter(Phase::Paused);
        Ok(())
    }

    pub(super) fn has_failed(&self) -> bool {
        lock(&self.0).kept.as_ref().is_err_and(|why| *why == FAILED)
    }

    /// Lets the last attempt's upload go on for as long as the caller keeps the `response`.
    pub(super) fn hand_over(&self, response: Body) -> Body {
        let mut stream = lock(&self.0);
        stream.kept = Err("the call is over");
        stream.enter(Phase::Finished);
        Body::new(WithUpload { response, upload: Arc::clone(&self.0) })
    }
}

struct WithUpload {
    response: Body,
    upload: Arc<Mutex<Stream>>,
}

impl http_body::Body for WithUpload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PolledFrame {
        self.response.poll_next(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.response.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.response.size_hint()
    }
}

impl Drop for WithUpload {
    fn drop(&mut self) {
        lock(&self.upload).abandon();
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        let mut stream = lock(&self.0);
        if stream.phase != Phase::Finished {
            stream.abandon();
        }
    }
}

impl Stream {
    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    fn abandon(&mut self) {
        self.reader += 1;
        self.source = None;
        self.enter(Phase::Finished);
    }

    fn poll_source(&mut self, cx: &mut Context<'_>) -> PolledFrame {
        let Some(source) = &mut self.source else { return Poll::Ready(None) };
        let polled = if self.phase == Phase::Paused { Poll::Pending } else { source.poll_next(cx) };
        match &polled {
            Poll::Pending => self.waker = Some(cx.waker().clone()),
            Poll::Ready(Some(Ok(frame))) => {
                let is_last = source.is_end_stream();
                self.keep(frame, is_last);
            }
            Poll::Ready(Some(Err(_))) => self.kept = Err(FAILED),
            Poll::Ready(None) => self.source = None,
        }
        polled
    }

    fn keep(&mut self, frame: &Frame<Bytes>, is_last: bool) {
        let Ok(kept) = &mut self.kept else { return };
        match frame.data_ref() {
            None => kept.trailers = frame.trailers_ref().cloned(),
            Some(data) if is_last && kept.pieces.is_empty() && !data.is_empty() => kept.whole = Some(data.clone()),
            Some(data) if data.len() <= self.limit - kept.pieces.len() => kept.pieces.extend_from_slice(data),
            Some(_) => self.kept = Err("its streamed body is over `replay_limit`, and cannot be sent again"),
        }
    }
}

/// Gives what earlier attempts have read, and then the rest of the stream.
struct Reader {
    stream: Arc<Mutex<Stream>>,
    number: u64,
    data: Bytes,
    trailers: Option<HeaderMap>,
}

impl http_body::Body for Reader {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> PolledFrame {
        let Self { stream, number, data, trailers } = self.get_mut();
        let mut stream = lock(stream);
        if stream.reader != *number {
            Poll::Ready(Some(Err("this attempt at the request has been abandoned".into())))
        } else if !data.is_empty() {
            Poll::Ready(Some(Ok(Frame::data(std::mem::take(data)))))
        } else if let Some(trailers) = trailers.take() {
            Poll::Ready(Some(Ok(Frame::trailers(trailers))))
        } else {
            stream.poll_source(cx)
        }
    }

    fn is_end_stream(&self) -> bool {
        let stream = lock(&self.stream);
        let has_replayed = self.data.is_empty() && self.trailers.is_none();
        has_replayed && stream.reader == self.number && stream.source.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let stream = lock(&self.stream);
        let rest = stream.source.as_ref().map_or(Some(0), |source| source.size_hint().exact());
        let size = rest.and_then(|rest| rest.checked_add(self.data.len() as u64));
        size.filter(|_| stream.reader == self.number).map(SizeHint::with_exact).unwrap_or_default()
    }
}

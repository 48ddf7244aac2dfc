//! The stream that the reader holds.

use std::{
    fmt,
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll},
};

use futures_core::{FusedStream, Stream};

use super::outlet::Outlet;
use crate::error::RetryError;

/// A stream that is opened again where it broke, from [`RetryTemplate::stream`](crate::RetryTemplate::stream). An `Err` is its last item.
#[must_use = "a stream does nothing until it is polled"]
pub struct Resumed<T, E, Attempts> {
    outlet: Outlet<Result<T, E>>,
    /// The whole call, until that has ended. The box spares the reader a `pin!`.
    attempts: Option<Pin<Box<Attempts>>>,
}

/// The stream of what the future from `attempts` leaves in its outlet, and then of that future's error.
pub fn resumed<T, E, Attempts: Future<Output = Result<(), E>>>(
    attempts: impl FnOnce(Outlet<Result<T, E>>) -> Attempts,
) -> Resumed<T, E, Attempts> {
    let (ours, theirs) = Outlet::pair();
    Resumed { outlet: ours, attempts: Some(Box::pin(attempts(theirs))) }
}

/// Gives the stream once an attempt has opened it, or else the error that the call has ended with.
#[allow(clippy::missing_errors_doc)]
pub async fn opened<T, E, Attempts: Future<Output = Result<(), E>>>(
    mut stream: Resumed<T, E, Attempts>,
) -> Result<Resumed<T, E, Attempts>, E> {
    stream.outlet.handover().awaits_opening = true;
    let opening = poll_fn(|cx| match stream.poll_attempts(cx) {
        Poll::Pending if !stream.outlet.handover().awaits_opening => Poll::Ready(Ok(())),
        polled => polled,
    });
    opening.await.map(|()| stream)
}

impl<T, E, Attempts: Future<Output = Result<(), E>>> Resumed<T, E, Attempts> {
    /// Whether a stream that ends with no error is opened again too. If the attempts end on that, its last item is a [`RetryError`].
    pub fn reconnect(self, reconnects: bool) -> Self
    where
        E: From<RetryError>,
    {
        self.outlet.handover().reconnects = reconnects.then_some(|error| Err(E::from(error)));
        self
    }

    fn poll_attempts(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), E>> {
        let polled = self.attempts.as_mut().map_or(Poll::Ready(Ok(())), |attempts| attempts.as_mut().poll(cx));
        if polled.is_ready() {
            self.attempts = None;
        }
        polled
    }
}

impl<T, E, Attempts: Future<Output = Result<(), E>>> Stream for Resumed<T, E, Attempts> {
    type Item = Result<T, E>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        match self.poll_attempts(cx) {
            Poll::Ready(ended) => Poll::Ready(ended.err().map(Err)),
            Poll::Pending => self.outlet.handover().item.take().map_or(Poll::Pending, |item| Poll::Ready(Some(item))),
        }
    }
}

impl<T, E, Attempts: Future<Output = Result<(), E>>> FusedStream for Resumed<T, E, Attempts> {
    fn is_terminated(&self) -> bool {
        self.attempts.is_none()
    }
}

impl<T, E, Attempts> fmt::Debug for Resumed<T, E, Attempts> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resumed").field("has_ended", &self.attempts.is_none()).finish_non_exhaustive()
    }
}

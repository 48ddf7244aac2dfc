//! One body type for all that this crate wraps.

use std::{
    error::Error,
    fmt,
    pin::Pin,
    sync::{Mutex, MutexGuard, PoisonError},
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;
pub(crate) type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;
pub(crate) type PolledFrame = Poll<Option<Result<Frame<Bytes>, BoxError>>>;

/// The body of a response that has passed through `IdempotencyLayer`.
pub struct Body {
    /// The lock is never contended. It makes a body `Sync`, as reqwest requires.
    inner: Mutex<UnsyncBoxBody<Bytes, BoxError>>,
}

impl Body {
    pub(crate) fn new(body: impl http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static) -> Self {
        Self { inner: Mutex::new(body.map_err(Into::into).boxed_unsync()) }
    }

    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> PolledFrame {
        http_body::Body::poll_frame(Pin::new(self.inner.get_mut().unwrap_or_else(PoisonError::into_inner)), cx)
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PolledFrame {
        self.poll_next(cx)
    }

    fn is_end_stream(&self) -> bool {
        lock(&self.inner).is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        lock(&self.inner).size_hint()
    }
}

/// An empty body.
impl Default for Body {
    fn default() -> Self {
        Self { inner: Mutex::default() }
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}

/// A panic in the user's body has reached whoever polled it, so others need not panic too.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

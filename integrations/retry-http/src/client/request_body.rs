//! How each attempt gets a body of the type that its client takes.

use std::{
    mem,
    pin::Pin,
    task::{Context, Poll, Waker},
};

use bytes::Bytes;
use http_body_util::{
    Empty, Full,
    combinators::{BoxBody, UnsyncBoxBody},
};

use super::replay::Replay;
use crate::body::{Body, BoxError};

/// A type of request body that can be made again for each attempt. This trait is sealed.
///
/// It is implemented for `Full<Bytes>`, `Empty<Bytes>` and `String`, for `BoxBody` and `UnsyncBoxBody` with a boxed
/// error, and for the bodies of reqwest, tonic and axum under the features `reqwest`, `grpc` and `server`.
#[diagnostic::on_unimplemented(
    message = "a request body of the type `{Self}` cannot be made again for a retry",
    note = "give the client a `BoxBody<Bytes, BoxError>`, from `body.map_err(Into::into).boxed()`",
    note = "tonic's body needs the `grpc` feature of retry-http, and axum's the `server` feature"
)]
pub trait RequestBody: http_body::Body + Sized + Send + 'static {
    #[doc(hidden)]
    fn empty() -> Self;
    #[doc(hidden)]
    fn into_copies(self, replay_limit: usize) -> Copies<Self>;

    /// Whether its client sends a body in memory again by itself, when an HTTP/2 server refuses the stream.
    #[doc(hidden)]
    const IS_RESENT_BY_CLIENT: bool = false;
    /// The same contents, in a form that its client cannot copy.
    #[doc(hidden)]
    #[must_use]
    fn into_stream(self) -> Self {
        self
    }
}

/// The contents of a body, and the function that makes one of them.
#[derive(Default)]
pub enum Copies<B> {
    #[default]
    Empty,
    InMemory(Bytes, fn(Bytes) -> B),
    Streamed(Replay, fn(Body) -> B),
}

impl<B: RequestBody> Copies<B> {
    /// Takes the contents out of `body`, which is then empty.
    #[inline]
    pub(super) fn take(body: &mut B, replay_limit: usize) -> Self {
        if body.is_end_stream() { Self::Empty } else { mem::replace(body, B::empty()).into_copies(replay_limit) }
    }

    #[inline]
    pub(super) fn next(&self) -> B {
        match self {
            Self::Empty => B::empty(),
            Self::InMemory(bytes, make) => make(bytes.clone()),
            Self::Streamed(replay, make) => make(replay.reader()),
        }
    }

    pub(super) fn replay(&self) -> Option<&Replay> {
        if let Self::Streamed(replay, _) = self { Some(replay) } else { None }
    }
}

/// For a body that is known to have its one frame ready.
#[inline]
fn in_memory<B: http_body::Body<Data = Bytes> + Unpin + From<Bytes>>(mut body: B) -> Copies<B> {
    let frame = Pin::new(&mut body).poll_frame(&mut Context::from_waker(Waker::noop()));
    let bytes = if let Poll::Ready(Some(Ok(frame))) = frame { frame.into_data().ok() } else { None };
    Copies::InMemory(bytes.unwrap_or_default(), B::from)
}

fn streamed<B>(body: B, limit: usize, make: fn(Body) -> B) -> Copies<B>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    Copies::Streamed(Replay::new(Body::new(body), limit), make)
}

macro_rules! request_bodies {
    ($($(#[$cfg:meta])* $type:ty => |$body:pat_param, $limit:pat_param| $copies:expr;)*) => {$(
        $(#[$cfg])*
        impl RequestBody for $type {
            #[inline]
            fn empty() -> Self {
                Self::default()
            }

            #[inline]
            fn into_copies(self, $limit: usize) -> Copies<Self> {
                let $body = self;
                $copies
            }
        }
    )*};
}

request_bodies! {
    Empty<Bytes> => |_, _| Copies::Empty;
    Full<Bytes> => |body, _| in_memory(body);
    String => |body, _| Copies::InMemory(body.into(), |bytes| Self::from_utf8_lossy(&bytes).into_owned());
    BoxBody<Bytes, BoxError> => |body, limit| streamed(body, limit, Self::new);
    UnsyncBoxBody<Bytes, BoxError> => |body, limit| streamed(body, limit, Self::new);
    #[cfg(feature = "grpc")]
    tonic::body::Body => |body, limit| streamed(body, limit, Self::new);
    #[cfg(feature = "server")]
    axum::body::Body => |body, limit| streamed(body, limit, Self::new);
}

#[cfg(feature = "reqwest")]
impl RequestBody for reqwest::Body {
    const IS_RESENT_BY_CLIENT: bool = true;

    fn empty() -> Self {
        Self::default()
    }

    fn into_copies(self, replay_limit: usize) -> Copies<Self> {
        if self.as_bytes().is_some() { in_memory(self) } else { streamed(self, replay_limit, Self::wrap) }
    }

    fn into_stream(self) -> Self {
        Self::wrap(self)
    }
}

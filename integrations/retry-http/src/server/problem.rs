//! The answers that `IdempotencyLayer` gives itself.

use std::sync::Arc;

use bytes::Bytes;
use http::{
    HeaderValue, Response, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
};
use http_body_util::Full;
use retry_runtime::{RetryError, StoreErrorKind};

use crate::{body::Body, names::SHOULD_RETRY};

/// How they are written. The default is a problem's details, by RFC 9457.
#[derive(Clone)]
pub(super) struct Wording {
    pub(super) content_type: HeaderValue,
    pub(super) body: Arc<ErrorBody>,
    pub(super) challenge: HeaderValue,
}

type ErrorBody = dyn Fn(StatusCode, &str) -> String + Send + Sync;

impl Default for Wording {
    fn default() -> Self {
        Self {
            content_type: HeaderValue::from_static("application/problem+json"),
            body: Arc::new(|status, title| format!(r#"{{"status":{},"title":"{title}"}}"#, status.as_u16())),
            challenge: HeaderValue::from_static("Bearer"),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Problem {
    MissingKey,
    InvalidKey,
    UnreadableBody,
    UnknownCaller,
    InProgress,
    TooLarge,
    KeyReused,
    ResponseLost,
    HandlerDied,
    TooManyAbandoned,
    InvalidName,
    StoreDown,
}

impl Problem {
    pub(super) fn of(error: &RetryError) -> Self {
        match error {
            RetryError::InProgress => Self::InProgress,
            RetryError::KeyReused => Self::KeyReused,
            RetryError::InDoubt => Self::HandlerDied,
            RetryError::Store(error) if error.kind() == StoreErrorKind::InvalidRecord => Self::ResponseLost,
            _ => Self::StoreDown,
        }
    }

    /// No text quotes the request or the store, so none needs escaping or can leak.
    fn status_and_title(self) -> (u16, &'static str) {
        match self {
            Self::MissingKey => (400, "this request needs an Idempotency-Key header"),
            Self::InvalidKey => (400, "there must be one Idempotency-Key, of 1 to 255 printable ASCII characters"),
            Self::UnreadableBody => (400, "the body of the request could not be read"),
            Self::UnknownCaller => (401, "an Idempotency-Key needs a known caller"),
            Self::InProgress => (409, "a request with this Idempotency-Key is still running"),
            Self::TooLarge => (413, "the body is too large for a request with an Idempotency-Key"),
            Self::KeyReused => (422, "this Idempotency-Key was used for a different request"),
            Self::ResponseLost => {
                (500, "the request with this Idempotency-Key has run, but its response was not kept: outcome unknown")
            }
            Self::HandlerDied => (500, "the request with this Idempotency-Key was cut off: outcome unknown"),
            Self::TooManyAbandoned => {
                (503, "too many requests are still running without their clients; try again with the same key")
            }
            Self::InvalidName => (500, "the name of the server's IdempotencyLayer must have 1 to 256 bytes"),
            Self::StoreDown => (503, "the store of idempotency keys is unavailable; try again with the same key"),
        }
    }

    pub(super) fn response(self, wording: &Wording) -> Response<Body> {
        let (status, title) = self.status_and_title();
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = Response::new(Body::new(Full::new(Bytes::from((wording.body)(status, title)))));
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, wording.content_type.clone());
        match status.as_u16() {
            401 => headers.insert(WWW_AUTHENTICATE, wording.challenge.clone()),
            409 | 503 => headers.insert(RETRY_AFTER, HeaderValue::from_static("1")),
            500 => headers.insert(SHOULD_RETRY, HeaderValue::from_static("false")),
            _ => None,
        };
        response
    }
}

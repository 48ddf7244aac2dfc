//! The answers that `IdempotencyLayer` gives itself, as problem details (RFC 9457).

use bytes::Bytes;
use http::{
    HeaderValue, Response, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use http_body_util::Full;
use retry_runtime::{RetryError, StoreErrorKind};

use crate::{body::Body, names::SHOULD_RETRY};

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
    InvalidName,
    StoreDown,
}

impl Problem {
    pub(super) fn of(error: &RetryError) -> Self {
        match error {
            RetryError::InProgress => Self::InProgress,
            RetryError::KeyReused => Self::KeyReused,
            RetryError::InDoubt => Self::ResponseLost,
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
            Self::ResponseLost => (500, "the request with this Idempotency-Key has run, but its response was not kept"),
            Self::InvalidName => (500, "the name of the server's IdempotencyLayer must have 1 to 256 bytes"),
            Self::StoreDown => (503, "the store of idempotency keys is unavailable, so the request has not run"),
        }
    }

    pub(super) fn response(self) -> Response<Body> {
        let (status, title) = self.status_and_title();
        let json = format!(r#"{{"status":{status},"title":"{title}"}}"#);
        let mut response = Response::new(Body::new(Full::new(Bytes::from(json))));
        *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        match self {
            Self::InProgress | Self::StoreDown => headers.insert(RETRY_AFTER, HeaderValue::from_static("1")),
            Self::ResponseLost | Self::InvalidName => headers.insert(SHOULD_RETRY, HeaderValue::from_static("false")),
            _ => None,
        };
        response
    }
}

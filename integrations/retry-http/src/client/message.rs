//! Requests and responses, whether they are reqwest's or the `http` crate's.

use std::time::Duration;

use http::{Extensions, HeaderMap, HeaderValue, Method, StatusCode, header::CONTENT_TYPE};
use http_body_util::BodyExt;

use crate::{
    body::{Body, BoxError},
    names::IDEMPOTENCY_KEY,
};

/// Marks one request as safe to repeat, whatever its method. Put it in the request's extensions.
///
/// reqwest's own `RequestBuilder` has none, so there use [`HttpRetry::assume_idempotent`](crate::HttpRetry::assume_idempotent).
///
/// ```
/// use retry_http::{Attempts, HttpRetry, Idempotent};
/// use tower::{Layer, ServiceExt, service_fn};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), tower::BoxError> {
/// let down = service_fn(|_| async { http::Response::builder().status(503).body(String::new()) });
/// let search = http::Request::post("http://shop.example/search").extension(Idempotent).body("tea".to_owned())?;
/// let response = HttpRetry::default().layer().layer(down).oneshot(search).await?;
/// assert_eq!(Attempts::of(response.extensions()).count(), 3);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Idempotent;

/// Marks one request as not safe to repeat, whatever its method and its other marks, such as a GET that sends an email. Put it in
/// the request's extensions.
///
/// ```
/// use retry_http::{Attempts, HttpRetry, NotIdempotent};
/// use tower::{Layer, ServiceExt, service_fn};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), tower::BoxError> {
/// let down = service_fn(|_| async { http::Response::builder().status(503).body(String::new()) });
/// let invite = http::Request::get("http://shop.example/invite").extension(NotIdempotent).body(String::new())?;
/// let response = HttpRetry::default().layer().layer(down).oneshot(invite).await?;
/// assert_eq!(Attempts::of(response.extensions()).count(), 1);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NotIdempotent;

/// Whether a request is safe to repeat, if its extensions say.
pub(super) fn marked_safety(extensions: &Extensions) -> Option<bool> {
    extensions.get::<NotIdempotent>().map(|_| false).or_else(|| extensions.get::<Idempotent>().map(|_| true))
}

/// How many attempts a request took. Read it with [`of`](Self::of), since a response that needed no retry may not have
/// it in its extensions.
///
/// ```
/// use retry_http::{Attempts, HttpRetry};
/// use tower::{Layer, ServiceExt, service_fn};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), tower::BoxError> {
/// let down = service_fn(|_| async { http::Response::builder().status(503).body(String::new()) });
/// let response = HttpRetry::default().layer().layer(down).oneshot(http::Request::new(String::new())).await?;
/// assert_eq!(Attempts::of(response.extensions()).count(), 3);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Attempts(pub(super) u32);

impl Attempts {
    /// The attempts behind the response with these extensions: 1 if they do not say.
    #[must_use]
    pub fn of(extensions: &Extensions) -> Self {
        extensions.get().copied().unwrap_or(Self(1))
    }

    /// The count, with the first attempt and any hedges.
    #[must_use]
    pub fn count(self) -> u32 {
        self.0
    }
}

/// What a request has before its body.
pub(super) trait Head {
    fn method(&self) -> &Method;
    /// It may have a password, so only the host in it is logged or kept.
    fn authority(&self) -> Option<&str>;
    fn path(&self) -> &str;
    fn headers(&self) -> &HeaderMap;
    fn headers_mut(&mut self) -> &mut HeaderMap;

    #[inline]
    fn is_grpc(&self) -> bool {
        self.method() == Method::POST
            && self.headers().get(CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
    }

    fn has_key(&self) -> bool {
        self.headers().get(IDEMPOTENCY_KEY).is_some_and(|key| !key.is_empty())
    }

    /// Gives a POST or a PATCH a random `Idempotency-Key`, unless it has one or is a gRPC call. Says whether it has.
    fn add_key(&mut self) -> bool {
        let is_write = matches!(*self.method(), Method::POST | Method::PATCH);
        let needs_key = is_write && !self.is_grpc() && !self.has_key();
        let key = needs_key.then(|| HeaderValue::try_from(uuid::Uuid::new_v4().to_string()).ok()).flatten();
        key.map(|key| self.headers_mut().insert(IDEMPOTENCY_KEY, key)).is_some()
    }
}

/// A request whose body has been taken, so that each attempt can have a copy.
pub(super) trait BareHead: Head + Send + Sync {
    fn duplicate(&self) -> Self;

    /// The time that its client gives the whole request and response, if the request itself says.
    fn time_limit(&mut self) -> Option<&mut Duration> {
        None
    }
}

/// What a response has before its body.
pub(super) trait ResponseHead<H>: Send + 'static {
    fn status(&self) -> StatusCode;
    fn headers(&self) -> &HeaderMap;
    fn extensions_mut(&mut self) -> &mut Extensions;
    /// The URL that has answered, if the client has followed a redirect from `request`.
    fn redirected_to(&self, request: &H) -> Option<&str>;
}

pub(super) trait Response<H>: ResponseHead<H> {
    fn into_body(self) -> Body;
    fn map_body(self, map: impl FnOnce(Body) -> Body) -> Self;
}

pub(super) fn failing(error: BoxError) -> Body {
    Body::new(Body::default().with_trailers(std::future::ready(Some(Err(error)))))
}

/// A header's value, if it is text.
pub(super) fn text(headers: &HeaderMap, name: impl http::header::AsHeaderName) -> Option<&str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

//! The way in for reqwest.

use std::{error::Error as StdError, fmt, mem, time::Duration};

use bytes::Bytes;
use http::{Extensions, HeaderMap, Method, StatusCode};
use http_body_util::Full;
use reqwest::{Request, RequestBuilder, ResponseBuilderExt, Url};
use retry_runtime::RetryError;

use super::{
    exchange::Exchange,
    message::{BareHead, Head, Response, ResponseHead, failing, marked_safety},
    outgoing::{Outgoing, Sender},
    policy::HttpRetry,
    request_body::Copies,
    resume::Resumable,
};
use crate::body::{Body, BoxError};

/// Adds [`send_retrying`](Self::send_retrying) to reqwest's `RequestBuilder`. This trait is sealed.
///
/// ```
/// use retry_http::{HttpRetry, SendRetrying};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
/// # let url = format!("http://{}/", listener.local_addr()?);
/// # tokio::spawn(axum::serve(listener, axum::Router::new().fallback("tea: 100")).into_future());
/// # let client = reqwest::Client::builder().no_proxy().build()?;
/// let policy = HttpRetry::default();
/// let response = client.get(url).send_retrying(&policy).await?;
/// assert_eq!(response.error_for_status()?.text().await?, "tea: 100");
/// # Ok(())
/// # }
/// ```
pub trait SendRetrying: Sealed {
    /// As `send`, with the retries of `policy`. A `timeout` of the client or the request applies to each attempt.
    ///
    /// # Errors
    ///
    /// If the last attempt got no response. As with `send`, a bad status is no error.
    fn send_retrying(
        self,
        policy: &HttpRetry,
    ) -> impl Future<Output = Result<reqwest::Response, Error>> + Send + 'static;

    /// As [`send_retrying`](Self::send_retrying), but each attempt reads the whole body. So a reply that breaks off is retried
    /// as a lost one is, and reading a response with a status under 400 cannot fail on the network.
    ///
    /// # Errors
    ///
    /// If the last attempt got no whole response, or the body is over [`fetch_limit`](HttpRetry::fetch_limit).
    fn fetch_retrying(
        self,
        policy: &HttpRetry,
    ) -> impl Future<Output = Result<reqwest::Response, Error>> + Send + 'static;
}

pub trait Sealed {}

impl Sealed for RequestBuilder {}

impl SendRetrying for RequestBuilder {
    fn send_retrying(
        self,
        policy: &HttpRetry,
    ) -> impl Future<Output = Result<reqwest::Response, Error>> + Send + 'static {
        let (client, request) = self.build_split();
        let exchange = request.map(|request| exchange(policy, request, None));
        let transport = move |head, body| {
            let sent = client.execute(with_body(head, body));
            async { sent.await.map_err(BoxError::from) }
        };
        async move {
            // The exchange is borrowed where it is, or the future would have room for it twice.
            let (response, resumption) = match exchange {
                Ok(ref exchange) => exchange.send(&transport).await.map_err(Error::unboxed)?,
                Err(error) => return Err(error.into()),
            };
            let Some(resumption) = resumption else { return Ok(response) };
            let resumable = Resumable::new(exchange?, *resumption, &response);
            Ok(response.map_body(|body| resumable.body(body, transport)))
        }
    }

    fn fetch_retrying(
        self,
        policy: &HttpRetry,
    ) -> impl Future<Output = Result<reqwest::Response, Error>> + Send + 'static {
        let ((client, request), limit) = (self.build_split(), policy.0.fetch_limit);
        let exchange = request.map(|request| exchange(policy, request, None));
        let transport = move |head, body| {
            let sent = client.execute(with_body(head, body));
            async move { read_whole(sent.await?, limit).await }
        };
        async move { Ok(exchange?.send(transport).await.map_err(Error::unboxed)?.0) }
    }
}

async fn read_whole(mut response: reqwest::Response, limit: usize) -> Result<reqwest::Response, BoxError> {
    let mut whole = Vec::new();
    loop {
        let chunk = match response.chunk().await {
            Ok(Some(chunk)) => chunk,
            Ok(None) => break,
            // The head of a failure says more than the break does, such as how long to wait.
            Err(error) if response.status().as_u16() >= 400 => return Ok(response.map_body(|_| failing(error.into()))),
            Err(error) => return Err(error.into()),
        };
        if chunk.len() > limit - whole.len() {
            return Err(Error::TooLarge { limit }.into());
        }
        whole.extend_from_slice(&chunk);
    }
    Ok(response.map_body(|_| Body::new(Full::new(Bytes::from(whole)))))
}

pub(super) fn exchange(
    policy: &HttpRetry,
    mut request: Request,
    is_safe: Option<bool>,
) -> Exchange<Request, reqwest::Body> {
    let limit = policy.0.replay_limit;
    let bodies = request.body_mut().take().map_or(Copies::Empty, |mut body| Copies::take(&mut body, limit));
    // reqwest shows a request's extensions only through this conversion.
    let own_mark = http::Request::try_from(request.duplicate()).ok().and_then(|copy| marked_safety(copy.extensions()));
    // Of two marks, the one that forbids a repeat holds.
    let sender = Sender { marked_safety: is_safe.into_iter().chain(own_mark).min(), service: None };
    Exchange { request: Outgoing::new(policy, request, sender), bodies }
}

pub(super) fn with_body(mut head: Request, body: reqwest::Body) -> Request {
    *head.body_mut() = Some(body).filter(|body| body.as_bytes() != Some(&[]));
    head
}

/// Why [`send_retrying`](SendRetrying::send_retrying) has no response.
///
/// ```
/// use retry_http::{Error, HttpRetry, SendRetrying};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let result = reqwest::Client::new().get("not a URL").send_retrying(&HttpRetry::default()).await;
/// assert!(matches!(result, Err(Error::Reqwest(error)) if error.is_builder()));
/// # }
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The error of the last attempt. Its URL has no query or password.
    Reqwest(reqwest::Error),
    /// The template's breaker is open, the request's turn at the throttle did not come, or a timeout of the template's has
    /// cut off the last attempt.
    Retry(RetryError),
    /// One of the template's hooks has ended the call with this.
    Hook(Box<dyn StdError + Send + Sync>),
    /// The body is more than [`fetch_retrying`](SendRetrying::fetch_retrying) may read.
    TooLarge {
        /// The policy's `fetch_limit`, in bytes.
        limit: usize,
    },
}

impl Error {
    /// Whether the last attempt has timed out, by a timeout of reqwest's or of the template's.
    #[must_use]
    pub fn is_timeout(&self) -> bool {
        match self {
            Self::Reqwest(error) => error.is_timeout(),
            Self::Retry(error) => *error == RetryError::AttemptTimedOut,
            Self::Hook(_) | Self::TooLarge { .. } => false,
        }
    }

    pub(super) fn unboxed(error: BoxError) -> Self {
        let known = error.downcast().map(|error| <Self as From<reqwest::Error>>::from(*error));
        let known = known.or_else(|error| error.downcast().map(|error| Self::Retry(*error)));
        known.or_else(|error| error.downcast().map(|error| *error)).unwrap_or_else(Self::Hook)
    }
}

impl From<reqwest::Error> for Error {
    fn from(mut error: reqwest::Error) -> Self {
        // The error's text has its URL, and is likely to be logged.
        if let Some(url) = error.url_mut() {
            url.set_query(None);
            url.set_fragment(None);
            let _has_no_host = url.set_password(None);
        }
        Self::Reqwest(error)
    }
}

impl From<RetryError> for Error {
    fn from(error: RetryError) -> Self {
        Self::Retry(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reqwest(error) => fmt::Display::fmt(error, f),
            Self::Retry(error) => fmt::Display::fmt(error, f),
            Self::Hook(error) => fmt::Display::fmt(error, f),
            Self::TooLarge { limit } => write!(f, "the body is over the `fetch_limit` of {limit} bytes"),
        }
    }
}

/// The source is the error inside, so that matchers find it.
impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match self {
            Self::Reqwest(error) => Some(error),
            Self::Retry(error) => Some(error),
            Self::Hook(error) => Some(&**error),
            Self::TooLarge { .. } => None,
        }
    }
}

impl Head for Request {
    fn method(&self) -> &Method {
        self.method()
    }

    fn authority(&self) -> Option<&str> {
        self.url().has_host().then(|| self.url().authority())
    }

    fn path(&self) -> &str {
        self.url().path()
    }

    fn headers(&self) -> &HeaderMap {
        self.headers()
    }

    fn headers_mut(&mut self) -> &mut HeaderMap {
        self.headers_mut()
    }
}

impl BareHead for Request {
    fn duplicate(&self) -> Self {
        self.try_clone().expect("a head has no body, which is all that can fail to be cloned")
    }

    fn time_limit(&mut self) -> Option<&mut Duration> {
        self.timeout_mut().as_mut()
    }
}

impl ResponseHead<Request> for reqwest::Response {
    fn status(&self) -> StatusCode {
        self.status()
    }

    fn headers(&self) -> &HeaderMap {
        self.headers()
    }

    fn extensions_mut(&mut self) -> &mut Extensions {
        self.extensions_mut()
    }

    fn redirected_to(&self, request: &Request) -> Option<&str> {
        redirection(request.url(), self.url())
    }
}

/// The URL that has answered, if it is not the one that was asked.
pub(super) fn redirection<'a>(asked: &Url, answered: &'a Url) -> Option<&'a str> {
    fn without_fragment(url: &Url) -> Option<&str> {
        url.as_str().split('#').next()
    }
    without_fragment(answered).filter(|url| Some(*url) != without_fragment(asked))
}

impl Response<Request> for reqwest::Response {
    fn into_body(self) -> Body {
        Body::new(reqwest::Body::from(self))
    }

    fn map_body(self, map: impl FnOnce(Body) -> Body) -> Self {
        let url = url_as_extension(self.url());
        let mut response = http::Response::from(self).map(|body| reqwest::Body::wrap(map(Body::new(body))));
        response.extensions_mut().extend(url);
        response.into()
    }
}

/// A response's URL survives a conversion only as an extension, which only a builder can make.
pub(super) fn url_as_extension(url: &Url) -> Extensions {
    http::Response::builder().url(url.clone()).extensions_mut().map(mem::take).unwrap_or_default()
}

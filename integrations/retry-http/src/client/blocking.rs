//! The way in for `reqwest::blocking`. It needs the feature `blocking`.

use std::{
    io::Read,
    mem,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Extensions, HeaderMap, StatusCode};
use http_body::{Frame, SizeHint};
use reqwest::blocking::{Body, Request, RequestBuilder, Response};
use retry_runtime::RetryContext;

use super::{
    earlier::Earlier,
    failure::Failure,
    kinds::Template,
    message::{Attempts, ResponseHead},
    outgoing::{CallOptions, Outgoing, Sender},
    policy::HttpRetry,
    reply::Reply,
    send_retrying::{Error, Sealed, redirection, url_as_extension},
};
use crate::body::{BoxError, PolledFrame};

/// Adds [`send_retrying`](Self::send_retrying) to the `RequestBuilder` of `reqwest::blocking`. This trait is sealed.
///
/// ```no_run
/// use retry_http::{HttpRetry, blocking::SendRetrying};
///
/// let (client, policy) = (reqwest::blocking::Client::new(), HttpRetry::default());
/// let prices = client.get("http://localhost:3000/prices").send_retrying(&policy)?.error_for_status()?.text()?;
/// # Ok::<(), retry_http::Error>(())
/// ```
pub trait SendRetrying: Sealed {
    /// As `send`, with the retries of `policy`. As in all sync code, the template's `timeout` interrupts no attempt: the client's
    /// does, which is 30 s by default. A body from a reader is sent once, and a response that breaks off is not resumed.
    /// For the reply to a request that is not safe to repeat, that limit is for each read, and the request's own `timeout`
    /// is for the whole.
    ///
    /// # Errors
    ///
    /// If the last attempt got no response, or the template has an `attempt_timeout`. As with `send`, a bad status is no error.
    fn send_retrying(self, policy: &HttpRetry) -> Result<Response, Error>;
}

impl Sealed for RequestBuilder {}

impl SendRetrying for RequestBuilder {
    fn send_retrying(self, policy: &HttpRetry) -> Result<Response, Error> {
        let (client, head) = self.build_split();
        let mut head = head?;
        let mut body = head.body_mut().take();
        let bytes = body.as_ref().and_then(|body| Some(Bytes::copy_from_slice(body.as_bytes()?)));
        let is_repeatable = body.is_none() || bytes.is_some();
        let (request, mut attempts) = (Outgoing::new(policy, head_of(head), Sender::default()), 0);
        let outcome = {
            let earlier = Earlier::releasing(|_| {});
            let attempt = |context: RetryContext| {
                attempts = context.attempt();
                loop {
                    let copy = request_of(&request.head, body.take().or_else(|| bytes.clone().map(Body::from)));
                    match client.execute(copy).map_err(BoxError::from) {
                        Err(error)
                            if is_repeatable
                                && request.rules().was_turned_away(&*error)
                                && earlier.take_free_resend() => {}
                        sent => break request.judge(sent, &earlier),
                    }
                }
            };
            let obstacle = || (!is_repeatable).then_some("its body is a reader, which can be sent only once");
            let classify = |failure: &Failure| request.classify(failure, &earlier, obstacle);
            let options = CallOptions::default();
            match &request.settings.template {
                Template::ForAnyError(template) => {
                    request.with_options(template.call(), options).classify(classify).execute(attempt)
                }
                Template::ForFailures(template) => {
                    request.with_options(template.call(), options).classify(classify).execute(attempt)
                }
            }
        };
        let mut response: Response = outcome.or_else(Failure::into_outcome).map_err(Error::unboxed)?;
        response.extensions_mut().insert(Attempts(attempts));
        Ok(if request.needs_reply_watched(response.status()) { watching(response) } else { response })
    }
}

/// reqwest lets nobody wrap a blocking response's body, so this is a new response that reads from the old.
fn watching(mut old: Response) -> Response {
    let mut new = http::Response::new(());
    (*new.status_mut(), *new.version_mut()) = (old.status(), old.version());
    (*new.headers_mut(), *new.extensions_mut()) = (mem::take(old.headers_mut()), mem::take(old.extensions_mut()));
    new.extensions_mut().extend(url_as_extension(old.url()));
    let chunks = Chunks { left: old.content_length(), response: old };
    new.map(|()| reqwest::Body::wrap(Reply::watching(crate::body::Body::new(chunks)))).into()
}

/// A blocking response's body. It is polled only by a thread that blocks to read, so it may block too.
struct Chunks {
    response: Response,
    left: Option<u64>,
}

impl http_body::Body for Chunks {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> PolledFrame {
        let mut chunk = [0; 8192];
        Poll::Ready(match self.response.read(&mut chunk) {
            Ok(0) => None,
            Ok(length) => {
                self.left = self.left.map(|left| left.saturating_sub(length as u64));
                Some(Ok(Frame::data(Bytes::copy_from_slice(&chunk[..length]))))
            }
            Err(error) => Some(Err(error.into())),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.left == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        self.left.map(SizeHint::with_exact).unwrap_or_default()
    }
}

/// The head as an async request, since a blocking one is not `Sync`.
fn head_of(mut request: Request) -> reqwest::Request {
    let mut head = reqwest::Request::new(request.method().clone(), request.url().clone());
    (*head.timeout_mut(), *head.version_mut()) = (request.timeout().copied(), request.version());
    *head.headers_mut() = mem::take(request.headers_mut());
    head
}

fn request_of(head: &reqwest::Request, body: Option<Body>) -> Request {
    let mut request = Request::new(head.method().clone(), head.url().clone());
    (*request.timeout_mut(), *request.version_mut()) = (head.timeout().copied(), head.version());
    (*request.headers_mut(), *request.body_mut()) = (head.headers().clone(), body);
    request
}

impl ResponseHead<reqwest::Request> for Response {
    fn status(&self) -> StatusCode {
        self.status()
    }

    fn headers(&self) -> &HeaderMap {
        self.headers()
    }

    fn extensions_mut(&mut self) -> &mut Extensions {
        self.extensions_mut()
    }

    fn redirected_to(&self, request: &reqwest::Request) -> Option<&str> {
        redirection(request.url(), self.url())
    }
}

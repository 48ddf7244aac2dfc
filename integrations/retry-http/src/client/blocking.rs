//! The way in for `reqwest::blocking`. It needs the feature `blocking`.

use http::{Extensions, HeaderMap, StatusCode};
use reqwest::blocking::{Body, Request, RequestBuilder, Response};
use retry_runtime::RetryContext;

use super::{
    earlier::Earlier,
    failure::Failure,
    kinds::Template,
    message::{Attempts, ResponseHead},
    outgoing::{CallOptions, Outgoing, Sender},
    policy::HttpRetry,
    send_retrying::{Error, Sealed, redirection},
};
use crate::body::BoxError;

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
        let bytes = body.as_ref().and_then(|body| Some(bytes::Bytes::copy_from_slice(body.as_bytes()?)));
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
        Ok(response)
    }
}

/// The head as an async request, since a blocking one is not `Sync`.
fn head_of(mut request: Request) -> reqwest::Request {
    let mut head = reqwest::Request::new(request.method().clone(), request.url().clone());
    (*head.timeout_mut(), *head.version_mut()) = (request.timeout().copied(), request.version());
    *head.headers_mut() = std::mem::take(request.headers_mut());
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

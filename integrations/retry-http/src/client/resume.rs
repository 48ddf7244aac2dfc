//! A response body that asks for the rest when it breaks off.
//!
//! Each break starts a new call through the template, and is that call's first failed attempt. The call succeeds with
//! the first new byte. So progress restores the attempts, and a server that sends nothing uses them up.

use std::{
    error::Error,
    fmt, io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use retry_runtime::{ErrorClass, RetryContext};
use tokio::time::Instant;

use super::{
    earlier::Earlier,
    exchange::{Exchange, Resumption},
    failure::Failure,
    message::{BareHead, Response},
    outgoing::CallOptions,
    ranges::Download,
    request_body::RequestBody,
};
use crate::{
    body::{Body, BoxError, BoxFuture, PolledFrame},
    causes::{is_timeout_of_reqwest, is_transient_cause},
};

type SharedError = Arc<dyn Error + Send + Sync>;
type NextFrame = Option<Result<Frame<Bytes>, BoxError>>;
type Asking = BoxFuture<Result<Rest, BoxError>>;

/// All that is needed to ask for the rest of one response.
pub(super) struct Resumable<H, B> {
    exchange: Exchange<H, B>,
    context: RetryContext,
    /// Where a redirect has led. A validator says nothing of any other URL.
    redirected_to: Option<String>,
    download: Download,
    /// When its head came.
    began: Instant,
}

/// A response that carries on a download, and whose first bytes have come.
struct Rest {
    download: Download,
    first: Bytes,
    body: Body,
}

impl<H: BareHead + 'static, B: RequestBody> Resumable<H, B> {
    pub(super) fn new(exchange: Exchange<H, B>, resumption: Resumption, response: &impl Response<H>) -> Self {
        let Resumption { download, context } = resumption;
        let redirected_to = response.redirected_to(&exchange.request.head).map(str::to_owned);
        Self { exchange, context, redirected_to, download, began: Instant::now() }
    }

    /// Wraps the `body` of that response. Requests for the rest go through clones of `transport`.
    pub(super) fn body<R, F>(self, body: Body, transport: impl FnMut(H, B) -> F + Clone + Send + 'static) -> Body
    where
        R: Response<H>,
        F: Future<Output = Result<R, BoxError>> + Send,
    {
        let (download, this) = (self.download.clone(), Arc::new(self));
        let ask = move |download, broke| -> Asking {
            let (this, transport) = (Arc::clone(&this), transport.clone());
            Box::pin(async move { this.ask_for_rest(&download, broke, transport).await })
        };
        Body::new(Resuming { download, state: State::Reading(body), ask: Box::new(ask), silences: Silences::default() })
    }

    /// `broke` is `None` if the last response was complete, but had only a part of the rest.
    async fn ask_for_rest<R, F>(
        &self,
        download: &Download,
        broke: Option<SharedError>,
        mut transport: impl FnMut(H, B) -> F,
    ) -> Result<Rest, BoxError>
    where
        R: Response<H>,
        F: Future<Output = Result<R, BoxError>>,
    {
        let (exchange, broke_off) = (&self.exchange, broke.as_ref());
        let left_of = |limit: &Duration| limit.saturating_sub(self.began.elapsed());
        let own_limit = exchange.request.head.duplicate().time_limit().map(|limit| left_of(limit));
        let timeout = self.context.remaining().into_iter().chain(own_limit).min();
        if timeout == Some(Duration::ZERO) {
            return Err(Box::new(BrokenOff { why: Some("the `timeout` is over".to_owned()), cause: broke }));
        }
        let attempt = |context: RetryContext| {
            let sent = if let Some(error) = broke_off.filter(|_| context.attempt() == 1) {
                if download.has_begun() {
                    context.progressed();
                }
                Err(Arc::clone(error))
            } else {
                let mut head = exchange.request.head.duplicate();
                download.ask_for_rest(head.headers_mut());
                if let Some(limit) = head.time_limit() {
                    *limit = left_of(limit);
                }
                Ok(transport(head, exchange.bodies.next()))
            };
            async move {
                let sent = sent.map_err(failure_of_break)?;
                let response = exchange.request.rules().judge(&exchange.request.head, sent.await)?;
                self.read_first_bytes(download, response).await
            }
        };
        // The break is no attempt to hedge, and would teach the hedge a latency of 0.
        let options = CallOptions { may_hedge: false, timeout };
        match exchange.call(options, &Earlier::new::<H, R>(), attempt).await {
            Ok(rest) => Ok(rest),
            Err(failure) => Err(Box::new(BrokenOff { why: Some(failure.to_string()), cause: broke })),
        }
    }

    async fn read_first_bytes(&self, download: &Download, response: impl Response<H>) -> Result<Rest, Failure> {
        let refuse = Failure::of_refusal;
        if response.redirected_to(&self.exchange.request.head) != self.redirected_to.as_deref() {
            return Err(refuse("the request for the rest has been led to another URL"));
        }
        let mut download = download.continued_by(response.status(), response.headers()).map_err(refuse)?;
        if download.bytes_left() == Some(0) {
            return Ok(Rest { download, first: Bytes::new(), body: Body::default() });
        }
        let mut body = response.into_body();
        loop {
            let frame = body.frame().await.unwrap_or_else(|| Err(ended_early()));
            let frame = frame.map_err(|error| self.exchange.request.rules().failure(error))?;
            let mut first = frame.into_data().unwrap_or_default();
            download.skip_overlap(&mut first);
            if !first.is_empty() {
                download.advance(first.len()).map_err(refuse)?;
                return Ok(Rest { download, first, body });
            }
        }
    }
}

/// The server has answered, so a break does not count against the breaker. One blip would open that for all downloads.
fn failure_of_break(cause: SharedError) -> Failure {
    Failure::of_error(Box::new(BrokenOff { why: None, cause: Some(cause) }), ErrorClass::InProgress(Duration::ZERO))
}

fn ended_early() -> BoxError {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the body has ended before its announced length").into()
}

struct Resuming {
    download: Download,
    state: State,
    ask: Box<dyn FnMut(Download, Option<SharedError>) -> Asking + Send>,
    silences: Silences,
}

/// reqwest has one error for its `timeout` and its `read_timeout`. Only the second follows the longest silence so far.
#[derive(Default)]
struct Silences {
    since: Option<Instant>,
    longest: Duration,
}

impl Silences {
    /// Polls `body`, and says whether what came has ended the longest silence.
    fn poll(&mut self, body: &mut Body, cx: &mut Context<'_>) -> Poll<(NextFrame, bool)> {
        let Poll::Ready(next) = body.poll_next(cx) else {
            self.since.get_or_insert_with(Instant::now);
            return Poll::Pending;
        };
        let silence = self.since.take().map_or(Duration::ZERO, |since| since.elapsed());
        let is_longest = silence > self.longest;
        if matches!(next, Some(Ok(_))) {
            self.longest = self.longest.max(silence);
        }
        Poll::Ready((next, is_longest))
    }
}

enum State {
    Reading(Body),
    Asking(Asking),
    Ended,
}

impl Resuming {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> PolledFrame {
        loop {
            let broke = match &mut self.state {
                State::Ended => return Poll::Ready(None),
                State::Asking(asking) => {
                    let Rest { download, first, body } = ready!(asking.as_mut().poll(cx))?;
                    (self.download, self.state) = (download, State::Reading(body));
                    return Poll::Ready(Some(Ok(Frame::data(first))));
                }
                State::Reading(body) if !self.download.can_go_on() => return body.poll_next(cx),
                State::Reading(body) => match ready!(self.silences.poll(body, cx)) {
                    (Some(Ok(frame)), _) => {
                        let counted = self.download.advance(frame.data_ref().map_or(0, Bytes::len));
                        counted.map_err(|why| BrokenOff { why: Some(why.to_owned()), cause: None })?;
                        // Trailers come last, so those of a response with only a part of the rest are left out.
                        if frame.is_data() || self.download.bytes_left().is_none_or(|left| left == 0) {
                            return Poll::Ready(Some(Ok(frame)));
                        }
                        continue;
                    }
                    _ if self.download.bytes_left() == Some(0) => return Poll::Ready(None),
                    (None, _) if self.download.bytes_left().is_none() => return Poll::Ready(None),
                    _ if self.download.is_response_complete() => None,
                    (None, _) => Some(ended_early()),
                    (Some(Err(error)), false) if is_timeout_of_reqwest(&*error) => {
                        return Poll::Ready(Some(Err(error)));
                    }
                    (Some(Err(error)), _) if is_transient_cause(&*error) => Some(error),
                    (Some(Err(error)), _) => return Poll::Ready(Some(Err(error))),
                },
            };
            self.state = State::Asking((self.ask)(self.download.clone(), broke.map(Arc::from)));
        }
    }
}

impl http_body::Body for Resuming {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PolledFrame {
        let frame = ready!(self.poll_next(cx));
        if !matches!(frame, Some(Ok(_))) {
            self.state = State::Ended;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        let is_complete = !self.download.can_go_on() || self.download.bytes_left().is_none_or(|left| left == 0);
        matches!(&self.state, State::Reading(body) if is_complete && body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        match (&self.state, self.download.bytes_left().filter(|_| self.download.can_go_on())) {
            (_, Some(left)) => SizeHint::with_exact(left),
            (State::Reading(body), None) => body.size_hint(),
            (State::Asking(_) | State::Ended, None) => SizeHint::default(),
        }
    }
}

/// The error of a body that has broken off. Its source is the break.
#[derive(Debug)]
struct BrokenOff {
    /// Why it has not been resumed.
    why: Option<String>,
    cause: Option<SharedError>,
}

impl fmt::Display for BrokenOff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the body broke off")?;
        self.why.as_ref().map_or(Ok(()), |why| write!(f, ", and could not be resumed: {why}"))
    }
}

impl Error for BrokenOff {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

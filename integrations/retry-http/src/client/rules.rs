//! Which responses and errors are retried.

use std::{error::Error, time::Duration};

use http::{HeaderMap, StatusCode};
use retry_runtime::ErrorClass;

use super::{
    failure::Failure,
    grpc::{self, Pushback},
    hints::{should_retry, wait_asked_for},
    message::ResponseHead,
};
use crate::{
    body::BoxError,
    causes::{chain, is_failure_to_connect, is_refused_tunnel, is_transient_cause, is_transient_status},
};

/// What the rules need to know of one request.
#[derive(Clone, Copy)]
#[allow(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub(super) struct Rules<'a> {
    /// Whether it may have its effect twice.
    pub(super) is_safe: bool,
    pub(super) has_key: bool,
    /// It is `None` if the user has not said.
    pub(super) may_be_redirected: Option<bool>,
    /// Whether it may be redirected with no sign of that in the response.
    pub(super) hides_redirects: bool,
    /// Whether an earlier attempt at it may have had its effect.
    pub(super) may_have_run_before: bool,
    /// The statuses that the user has added to those that are retried.
    pub(super) more_statuses: &'a [u16],
    /// For a gRPC call, the codes to retry.
    pub(super) grpc_codes: Option<CodeSet>,
}

/// gRPC's status codes, as one bit each.
#[derive(Clone, Copy, Debug)]
pub(super) struct CodeSet(u32);

impl CodeSet {
    pub(super) fn of(codes: impl IntoIterator<Item = u8>) -> Self {
        Self(codes.into_iter().filter_map(|code| 1_u32.checked_shl(code.into())).fold(0, |all, bit| all | bit))
    }

    fn has(self, code: u8) -> bool {
        self.0 & Self::of([code]).0 != 0
    }
}

impl Rules<'_> {
    /// Turns what the client has given into the outcome of an attempt. A status that no retry would mend is a success.
    pub(super) fn judge<H, R: ResponseHead<H>>(self, request: &H, sent: Result<R, BoxError>) -> Result<R, Failure> {
        let response = sent.map_err(|error| self.failure(error))?;
        let (status, headers) = (response.status(), response.headers());
        let grpc_code = self.grpc_codes.and_then(|_| grpc::failed_with(status, headers));
        let was_redirected = || self.was_redirected(request, &response);
        let class = match self.grpc_codes {
            Some(codes) => grpc_code.and_then(|code| self.class_of_grpc_failure(code, codes, headers)),
            None if status.as_u16() < 400 && !self.more_statuses.contains(&status.as_u16()) => None,
            None => self.class_of_status(status, headers, was_redirected()),
        };
        let Some(class) = class else { return Ok(response) };
        let pause =
            wait_asked_for(status, headers).filter(|_| self.grpc_codes.is_none() && status != StatusCode::CONFLICT);
        let hides_effect = was_redirected() || grpc_code.is_some_and(grpc::may_have_run);
        Err(Failure::of_response(response, status, grpc_code, class).with_pause(pause).hiding_effect(hides_effect))
    }

    pub(super) fn was_redirected<H>(self, request: &H, response: &impl ResponseHead<H>) -> bool {
        self.hides_redirects || response.redirected_to(request).is_some()
    }

    pub(super) fn failure(self, error: BoxError) -> Failure {
        let class = self.class_of_error(&*error);
        Failure::of_error(error, class)
    }

    /// The class of an attempt that `attempt_timeout` has cut off.
    pub(super) fn class_of_timeout(self) -> ErrorClass {
        self.if_safe(ErrorClass::Retryable)
    }

    /// Whether the request may have had its effect in the attempt that has failed so.
    pub(super) fn may_have_run(self, failure: &Failure) -> bool {
        match (failure.status(), failure.source()) {
            (Some(StatusCode::TOO_MANY_REQUESTS | StatusCode::FORBIDDEN), _) => failure.hides_effect(),
            (Some(_), _) => true,
            (None, error) => !error.is_some_and(|error| self.was_never_sent(error)),
        }
    }

    fn if_safe(self, class: ErrorClass) -> ErrorClass {
        if self.is_safe { class } else { ErrorClass::InDoubt }
    }

    fn class_of_status(self, status: StatusCode, headers: &HeaderMap, was_redirected: bool) -> Option<ErrorClass> {
        let hint = wait_asked_for(status, headers);
        let class_of_hint =
            if status == StatusCode::CONFLICT { ErrorClass::InProgress } else { ErrorClass::RetryAfter };
        let retry = hint.map_or(ErrorClass::Retryable, class_of_hint);
        // After a redirect, the answer says nothing of what the first request has done.
        let retry_unless_redirected = if was_redirected { self.if_safe(retry) } else { retry };
        let is_keyed = self.has_key && self.is_safe;
        let by_status = match (status, hint) {
            (StatusCode::CONFLICT, _) if is_keyed && self.may_have_run_before => {
                Some(ErrorClass::StillRunning(hint.unwrap_or(Duration::ZERO)))
            }
            (StatusCode::CONFLICT, Some(hint)) if is_keyed => Some(ErrorClass::InProgress(hint)),
            (StatusCode::TOO_MANY_REQUESTS, None) if !self.is_safe && !was_redirected => Some(ErrorClass::NotRetryable),
            (StatusCode::TOO_MANY_REQUESTS, _) | (StatusCode::FORBIDDEN, Some(_)) => Some(retry_unless_redirected),
            _ if is_transient_status(status) || self.more_statuses.contains(&status.as_u16()) => {
                Some(self.if_safe(retry))
            }
            _ => None,
        };
        match (should_retry(headers), by_status) {
            (Some(false), Some(ErrorClass::InDoubt | ErrorClass::StillRunning(_))) => Some(ErrorClass::InDoubt),
            (Some(false), _) => (by_status.is_some() || status.is_server_error()).then_some(ErrorClass::RetriedBelow),
            (None, _) | (Some(true), Some(ErrorClass::InProgress(_) | ErrorClass::StillRunning(_))) => by_status,
            (Some(true), _) => Some(retry_unless_redirected),
        }
    }

    fn class_of_grpc_failure(self, code: u8, codes: CodeSet, headers: &HeaderMap) -> Option<ErrorClass> {
        match grpc::pushback(headers) {
            _ if !self.is_safe && codes.has(code) => Some(ErrorClass::InDoubt),
            Some(Pushback::Stop) => Some(ErrorClass::RetriedBelow),
            // A handler's own error says nothing of the server's health, but a caller must not repeat what may have run.
            _ if !codes.has(code) => (!self.is_safe && grpc::may_have_run(code)).then_some(ErrorClass::NotRetryable),
            Some(Pushback::Wait(hint)) => Some(ErrorClass::RetryAfter(hint)),
            None => Some(ErrorClass::Retryable),
        }
    }

    fn class_of_error(self, error: &(dyn Error + 'static)) -> ErrorClass {
        let class = if is_transient_cause(error) { ErrorClass::Retryable } else { ErrorClass::NotRetryable };
        if self.was_never_sent(error) {
            return class;
        }
        // To gRPC, a broken connection is `UNAVAILABLE`.
        let code = || chain(error).find_map(reason_for_reset).map_or(grpc::UNAVAILABLE, grpc::code_of_reset);
        let is_listed = self.grpc_codes.is_none_or(|codes| codes.has(code()));
        self.if_safe(if is_listed || class == ErrorClass::NotRetryable { class } else { ErrorClass::Unhealthy })
    }

    /// Whether the request has been turned away in a way that says nothing of the server's health.
    pub(super) fn was_turned_away(self, error: &(dyn Error + 'static)) -> bool {
        (self.is_safe || self.is_of_first_request(error)) && chain(error).any(turns_away)
    }

    fn was_never_sent(self, error: &(dyn Error + 'static)) -> bool {
        self.is_of_first_request(error) && chain(error).any(|cause| is_failure_to_connect(cause) || turns_away(cause))
    }

    /// A client that follows redirects may fail to connect after its first request has had its effect.
    fn is_of_first_request(self, error: &(dyn Error + 'static)) -> bool {
        self.may_be_redirected.map_or_else(|| is_hypers_own(error), |may_be| !may_be)
    }
}

/// hyper calls a request canceled only if its connection closed before it had been written.
fn turns_away(cause: &(dyn Error + 'static)) -> bool {
    cause.downcast_ref().is_some_and(hyper::Error::is_canceled) || is_refused_stream(cause) || is_refused_tunnel(cause)
}

fn reason_for_reset(cause: &(dyn Error + 'static)) -> Option<h2::Reason> {
    cause.downcast_ref::<h2::Error>().filter(|error| error.is_reset() && error.is_remote())?.reason()
}

/// Whether the error comes straight from hyper's client, which follows no redirects.
#[cfg_attr(not(feature = "tower"), allow(unused_variables))]
fn is_hypers_own(error: &(dyn Error + 'static)) -> bool {
    #[cfg(feature = "tower")]
    return error.is::<hyper_util::client::legacy::Error>();
    #[cfg(not(feature = "tower"))]
    false
}

/// Whether an HTTP/2 server has said that it did not start on the request.
pub(super) fn is_refused_stream(cause: &(dyn Error + 'static)) -> bool {
    cause.downcast_ref::<h2::Error>().filter(|error| error.is_remote()).is_some_and(|error| {
        let harmless = if error.is_go_away() { h2::Reason::NO_ERROR } else { h2::Reason::REFUSED_STREAM };
        error.reason() == Some(harmless)
    })
}

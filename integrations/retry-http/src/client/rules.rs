//! Which responses and errors are retried.

use std::{error::Error, time::Duration};

use http::{HeaderMap, StatusCode, header::RETRY_AFTER};
use retry_runtime::{ErrorClass, parse_retry_after};

use super::{
    failure::Failure,
    grpc::{self, Pushback},
    message::{Response, text},
};
use crate::{
    body::BoxError,
    causes::{chain, is_failure_to_connect, is_transient_cause, is_transient_status},
    names::SHOULD_RETRY,
};

/// What the rules need to know of one request.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    /// Whether it may have its effect twice.
    pub(super) is_safe: bool,
    pub(super) has_key: bool,
    /// It is `None` if the user has not said.
    pub(super) may_be_redirected: Option<bool>,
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

impl Rules {
    /// Turns what the client has given into the outcome of an attempt. A status that no retry would mend is a success.
    pub(super) fn judge<H, R: Response<H>>(self, request: &H, sent: Result<R, BoxError>) -> Result<R, Failure> {
        let response = sent.map_err(|error| self.failure(error))?;
        let (status, headers) = (response.status(), response.headers());
        let grpc_code = self.grpc_codes.and_then(|_| grpc::failed_with(status, headers));
        let class = match self.grpc_codes {
            Some(codes) => grpc_code.and_then(|code| self.class_of_grpc_failure(codes.has(code), headers)),
            None if status.as_u16() < 400 => None,
            None => self.class_of_status(status, headers, response.redirected_to(request).is_some()),
        };
        match class {
            Some(class) => Err(Failure::of_response(response, status, grpc_code, class)),
            None => Ok(response),
        }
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
            (Some(status), _) => status != StatusCode::TOO_MANY_REQUESTS,
            (None, error) => !error.is_some_and(|error| self.was_never_sent(error)),
        }
    }

    fn if_safe(self, class: ErrorClass) -> ErrorClass {
        if self.is_safe { class } else { ErrorClass::InDoubt }
    }

    fn class_of_status(self, status: StatusCode, headers: &HeaderMap, was_redirected: bool) -> Option<ErrorClass> {
        let hint = least_wait(headers);
        let retry = hint.map_or(ErrorClass::Retryable, ErrorClass::RetryAfter);
        // After a redirect, the answer says nothing of what the first request has done.
        let retry_unless_redirected = if was_redirected { self.if_safe(retry) } else { retry };
        let by_status = match (status, hint) {
            (StatusCode::CONFLICT, Some(hint)) if self.has_key => Some(ErrorClass::InProgress(hint)),
            (StatusCode::TOO_MANY_REQUESTS, None) if !self.is_safe && !was_redirected => Some(ErrorClass::NotRetryable),
            (StatusCode::TOO_MANY_REQUESTS, _) => Some(retry_unless_redirected),
            _ if is_transient_status(status) => Some(self.if_safe(retry)),
            (StatusCode::NOT_IMPLEMENTED | StatusCode::HTTP_VERSION_NOT_SUPPORTED, _) => None,
            // Such as a gateway's own code for a timeout. It is not retried here, and must not be by a guard above.
            _ => (status.is_server_error() && !self.is_safe).then_some(ErrorClass::InDoubt),
        };
        match text(headers, SHOULD_RETRY) {
            Some(word) if word.eq_ignore_ascii_case("false") => {
                let is_failure = by_status.is_some() || status.is_server_error();
                by_status
                    .filter(|class| *class == ErrorClass::InDoubt)
                    .or(is_failure.then_some(ErrorClass::RetriedBelow))
            }
            Some(word) if word.eq_ignore_ascii_case("true") => {
                by_status.filter(|class| matches!(class, ErrorClass::InProgress(_))).or(Some(retry_unless_redirected))
            }
            _ => by_status,
        }
    }

    fn class_of_grpc_failure(self, is_listed: bool, headers: &HeaderMap) -> Option<ErrorClass> {
        match grpc::pushback(headers) {
            Some(Pushback::Stop) => Some(ErrorClass::RetriedBelow),
            _ if !is_listed => None,
            Some(Pushback::Wait(hint)) => Some(self.if_safe(ErrorClass::RetryAfter(hint))),
            None => Some(self.if_safe(ErrorClass::Retryable)),
        }
    }

    fn class_of_error(self, error: &(dyn Error + 'static)) -> ErrorClass {
        let class = if is_transient_cause(error) { ErrorClass::Retryable } else { ErrorClass::NotRetryable };
        if self.was_never_sent(error) {
            return class;
        }
        // To gRPC, a broken connection is `UNAVAILABLE`.
        let is_listed = self.grpc_codes.is_none_or(|codes| codes.has(grpc::UNAVAILABLE));
        self.if_safe(if is_listed { class } else { ErrorClass::NotRetryable })
    }

    /// A client that follows redirects may fail to connect after its first request has had its effect.
    fn was_never_sent(self, error: &(dyn Error + 'static)) -> bool {
        let is_of_first_request = self.may_be_redirected.map_or_else(|| is_hypers_own(error), |may_be| !may_be);
        is_of_first_request && chain(error).any(|cause| is_failure_to_connect(cause) || is_refused_stream(cause))
    }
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
fn is_refused_stream(cause: &(dyn Error + 'static)) -> bool {
    cause.downcast_ref::<h2::Error>().filter(|error| error.is_remote()).is_some_and(|error| {
        let harmless = if error.is_go_away() { h2::Reason::NO_ERROR } else { h2::Reason::REFUSED_STREAM };
        error.reason() == Some(harmless)
    })
}

/// The wait that the server asks for. `retry-after-ms` comes first, since it is the more exact.
fn least_wait(headers: &HeaderMap) -> Option<Duration> {
    let is_number = |value: &&str| value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let in_millis = text(headers, "retry-after-ms").filter(is_number).and_then(parse_retry_after);
    in_millis.map(|wait| wait / 1000).or_else(|| parse_retry_after(text(headers, RETRY_AFTER)?))
}

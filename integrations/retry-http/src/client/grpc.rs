//! The headers of gRPC that bear on retries, as its proposal A6 defines them.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::message::text;
use crate::names::{GRPC_PUSHBACK, GRPC_STATUS};

const CANCELLED: u8 = 1;
const UNKNOWN: u8 = 2;
const DEADLINE_EXCEEDED: u8 = 4;
const PERMISSION_DENIED: u8 = 7;
const RESOURCE_EXHAUSTED: u8 = 8;
const INTERNAL: u8 = 13;
pub(super) const UNAVAILABLE: u8 = 14;
const DATA_LOSS: u8 = 15;

const TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");
const PREVIOUS_ATTEMPTS: HeaderName = HeaderName::from_static("grpc-previous-rpc-attempts");

/// The number in a `grpc-timeout` has eight digits at most.
const LARGEST_TIMEOUT: u32 = 99_999_999;
const UNITS: [(char, Duration); 6] = [
    ('n', Duration::from_nanos(1)),
    ('u', Duration::from_micros(1)),
    ('m', Duration::from_millis(1)),
    ('S', Duration::from_secs(1)),
    ('M', Duration::from_secs(60)),
    ('H', Duration::from_secs(3600)),
];

/// What a server has asked of a call that failed.
pub(super) enum Pushback {
    Wait(Duration),
    Stop,
}

/// Whether `name`, of a service or of one of its methods, covers the call to `path`.
pub(super) fn covers(name: &str, path: &str) -> bool {
    let rest = path.trim_start_matches('/').strip_prefix(name.trim_matches('/'));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The code of a call that has failed before the server sent its headers. Any later failure is in the trailers.
pub(super) fn failed_with(status: StatusCode, headers: &HeaderMap) -> Option<u8> {
    match text(headers, GRPC_STATUS) {
        Some(code) => code.parse().ok().filter(|code| *code != 0),
        // A proxy has answered.
        None if matches!(status.as_u16(), 429 | 502 | 503 | 504) => Some(UNAVAILABLE),
        None => status.is_server_error().then_some(UNKNOWN),
    }
}

/// Whether a handler may have been broken off, as with a 5xx. With any other code it has refused the call.
pub(super) fn may_have_run(code: u8) -> bool {
    matches!(code, CANCELLED | UNKNOWN | DEADLINE_EXCEEDED | INTERNAL | UNAVAILABLE | DATA_LOSS)
}

/// The code of a stream that the server has reset, by the table in gRPC's protocol.
pub(super) fn code_of_reset(reason: h2::Reason) -> u8 {
    match reason {
        h2::Reason::REFUSED_STREAM => UNAVAILABLE,
        h2::Reason::CANCEL => CANCELLED,
        h2::Reason::ENHANCE_YOUR_CALM => RESOURCE_EXHAUSTED,
        h2::Reason::INADEQUATE_SECURITY => PERMISSION_DENIED,
        _ => INTERNAL,
    }
}

/// A value that is negative or cannot be read means "do not retry".
pub(super) fn pushback(headers: &HeaderMap) -> Option<Pushback> {
    headers.get(GRPC_PUSHBACK)?;
    let millis = text(headers, GRPC_PUSHBACK).and_then(|millis| millis.parse().ok());
    Some(millis.map(Duration::from_millis).map_or(Pushback::Stop, Pushback::Wait))
}

pub(super) fn timeout(request: &HeaderMap) -> Option<Duration> {
    let value = text(request, TIMEOUT)?;
    UNITS.iter().find_map(|(suffix, unit)| unit.checked_mul(value.strip_suffix(*suffix)?.parse().ok()?))
}

/// Tells the server of the earlier attempts, and takes the time that they have used from the call's deadline.
pub(super) fn mark_retry(request: &mut HeaderMap, earlier_attempts: u32, elapsed: Duration) {
    request.insert(PREVIOUS_ATTEMPTS, earlier_attempts.into());
    let Some(left) = timeout(request).map(|timeout| timeout.saturating_sub(elapsed)) else { return };
    let written = UNITS.iter().find_map(|(suffix, unit)| {
        let count = left.as_nanos() / unit.as_nanos();
        HeaderValue::try_from(format!("{count}{suffix}")).ok().filter(|_| count <= LARGEST_TIMEOUT.into())
    });
    if let Some(written) = written {
        request.insert(TIMEOUT, written);
    }
}

//! What a response's headers ask of a client: whether to retry, and how long to wait.

use std::time::{Duration, SystemTime};

use http::{
    HeaderMap,
    header::{DATE, RETRY_AFTER},
};
use retry_runtime::parse_retry_after;

use super::message::text;
use crate::names::SHOULD_RETRY;

/// No wait is this many seconds long, and each date since 2001 is more.
const SMALLEST_DATE: Duration = Duration::from_secs(1_000_000_000);

pub(super) fn should_retry(headers: &HeaderMap) -> Option<bool> {
    text(headers, SHOULD_RETRY).or_else(|| text(headers, "stripe-should-retry"))?.to_ascii_lowercase().parse().ok()
}

/// The wait that the server asks for. `retry-after-ms` comes first, since it is the more exact.
pub(super) fn least_wait(headers: &HeaderMap) -> Option<Duration> {
    let in_millis = seconds(headers, "retry-after-ms").map(|wait| wait / 1000);
    in_millis.or_else(|| parse_retry_after(text(headers, RETRY_AFTER)?))
}

/// The wait until a quota that is used up starts again. Servers give that as a wait, or as a date in seconds or milliseconds.
pub(super) fn until_quota_resets(headers: &HeaderMap) -> Option<Duration> {
    let is_used_up = seconds(headers, "x-ratelimit-remaining")?.is_zero();
    let reset = seconds(headers, "x-ratelimit-reset").filter(|_| is_used_up)?;
    if reset < SMALLEST_DATE {
        return Some(reset);
    }
    let date = if reset < SMALLEST_DATE * 1000 { reset } else { reset / 1000 };
    // The server's own clock comes first, since ours may be off.
    let now = text(headers, DATE).and_then(|now| httpdate::parse_http_date(now).ok()).unwrap_or_else(SystemTime::now);
    Some(date.saturating_sub(now.duration_since(SystemTime::UNIX_EPOCH).ok()?))
}

fn seconds(headers: &HeaderMap, name: &'static str) -> Option<Duration> {
    let is_number = |value: &&str| value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    text(headers, name).filter(is_number).and_then(parse_retry_after)
}

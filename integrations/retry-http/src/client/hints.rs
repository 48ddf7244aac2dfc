//! What a response's headers ask of a client: whether to retry, and how long to wait.

use std::time::{Duration, SystemTime};

use http::{
    HeaderMap, StatusCode,
    header::{DATE, RETRY_AFTER},
};
use retry_runtime::parse_retry_after;

use super::message::text;
use crate::names::{SHOULD_RETRY, STRIPE_SHOULD_RETRY};

/// No wait is this many seconds long, and each date since 2001 is more.
const SMALLEST_DATE: Duration = Duration::from_secs(1_000_000_000);

pub(super) fn should_retry(headers: &HeaderMap) -> Option<bool> {
    text(headers, SHOULD_RETRY).or_else(|| text(headers, STRIPE_SHOULD_RETRY))?.to_ascii_lowercase().parse().ok()
}

pub(super) fn wait_asked_for(status: StatusCode, headers: &HeaderMap) -> Option<Duration> {
    let may_be_rate_limit = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::FORBIDDEN);
    retry_after(headers).or_else(|| until_quota_resets(headers).filter(|_| may_be_rate_limit))
}

/// `retry-after-ms` comes first, since it is the more exact.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let in_millis = seconds(headers, "retry-after-ms").map(|wait| wait / 1000);
    in_millis.or_else(|| parse_retry_after(text(headers, RETRY_AFTER)?))
}

/// The wait until a quota that is used up starts again. Servers give that as a wait, or as a date in seconds or milliseconds.
fn until_quota_resets(headers: &HeaderMap) -> Option<Duration> {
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

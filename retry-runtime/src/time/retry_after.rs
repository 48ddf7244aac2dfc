//! The `Retry-After` header.

use std::time::{Duration, SystemTime};

use crate::platform;

/// Reads the value of a `Retry-After` header, in seconds, whole or not, or as an HTTP date, for `retry_after`.
///
/// A date in the past is no wait. A number too large to hold is the longest `Duration`, so it stops
/// the retries as any hint over `max_retry_after` does. Anything else gives `None`.
///
/// ```
/// use retry_runtime::parse_retry_after;
/// use std::time::Duration;
///
/// assert_eq!(parse_retry_after("120"), Some(Duration::from_secs(120)));
/// assert_eq!(parse_retry_after("12.5"), Some(Duration::from_millis(12_500)));
/// assert_eq!(parse_retry_after("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
/// assert_eq!(parse_retry_after("soon"), None);
/// ```
#[must_use]
pub fn parse_retry_after(value: &str) -> Option<Duration> {
    let value = value.trim();
    if !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(value.parse().map_or(Duration::MAX, Duration::from_secs));
    }
    // The standard allows no decimals, but servers send them.
    if value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return value.parse().ok().map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
    }
    let date = httpdate::parse_http_date(value).ok()?;
    Some(date.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().saturating_sub(platform::since_unix_epoch()))
}

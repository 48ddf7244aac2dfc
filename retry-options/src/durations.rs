//! Durations written as text.

use alloc::{borrow::ToOwned, format, string::String};
use core::time::Duration;

/// No value or key that we read is longer. A longer one is refused unread, and an error shows only its start.
pub const MAX_TEXT_BYTES: usize = 128;

/// Whether the option is one of `backoff(..)`, whose numbers are milliseconds as they are in Spring.
pub fn is_in_backoff(option: &str) -> bool {
    matches!(option, "delay" | "delays" | "max_delay" | "reset_after")
}

/// Reads a number with no unit as milliseconds, unless it was as likely meant as seconds.
pub fn of_bare_number(option: &str, number: u64) -> Result<Duration, String> {
    if number > 0 && (option == "ttl" || (number < 1000 && !is_in_backoff(option))) {
        return Err(format!(
            "`{option} = {number}` needs its unit; write `{option} = \"{number}s\"` or `{option} = \"{number}ms\"`"
        ));
    }
    Ok(Duration::from_millis(number))
}

/// Reads a bare number, or numbers with units. The error is a message that names the `option`.
pub fn parse(option: &str, text: &str) -> Result<Duration, String> {
    let trimmed = Some(text.trim()).filter(|text| text.len() <= MAX_TEXT_BYTES);
    if let Some(number) = trimmed.and_then(|text| text.parse().ok()) {
        return of_bare_number(option, number);
    }
    trimmed.and_then(sum_of_parts).ok_or_else(|| {
        let (text, bare) = (excerpt(text), if is_in_backoff(option) { "whole milliseconds, or " } else { "" });
        format!("`{option}` cannot be {text:?}; write {bare}a time such as \"250ms\" or \"1m 30s\" (units: ns, us, ms, s, m, h, d)")
    })
}

/// Gives humantime one number and unit at a time. Given more, it joins `1 5s` into 15 s, and can panic on the sum.
fn sum_of_parts(text: &str) -> Option<Duration> {
    let (mut rest, mut total) = (text, Duration::ZERO);
    loop {
        let (number, after_number) = split_while(rest, |next| next.is_ascii_digit() || next == '.');
        let (unit, after_unit) = split_while(after_number, char::is_alphabetic);
        // `M` is minutes to some and months to others, and a month has no fixed length.
        let lowercase = unit.to_ascii_lowercase();
        if unit.is_empty() || unit == "M" || lowercase.starts_with("month") {
            return None;
        }
        total = total.checked_add(humantime::parse_duration(&format!("{number}{lowercase}")).ok()?)?;
        rest = after_unit;
        if rest.is_empty() {
            return Some(total);
        }
    }
}

/// The start of `text` whose characters all pass, and what follows it and any spaces.
fn split_while(text: &str, passes: impl Fn(char) -> bool) -> (&str, &str) {
    let (start, rest) = text.split_at(text.find(|next| !passes(next)).unwrap_or(text.len()));
    (start, rest.trim_start())
}

/// As much of `text` as an error shows.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

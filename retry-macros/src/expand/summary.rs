//! The sentence that tells a function's readers how it retries.

use std::time::Duration;

use retry_options::{DEFAULT_CAP, DEFAULT_DELAY, Given, UNLIMITED, attempts_for_delays};

use crate::options::{Backoff, Growth, Jitter, Options, given};

/// Longer schedules are described, not listed.
const WAITS_LISTED: u32 = 4;

/// The sentence for the function's rustdoc. There is none unless every number is a literal.
pub(crate) fn doc_sentence(options: &Options) -> Option<String> {
    if options.template.is_some() {
        return None;
    }
    let unwritten = Backoff::default();
    let backoff = Some(options.backoff.as_ref().map_or(&unwritten, |written| &written.value))
        .filter(|backoff| backoff.is_literal())?;
    let is_poll = options.until.is_some() && options.plain.timeout.is_some();
    let default = if is_poll {
        UNLIMITED
    } else {
        attempts_for_delays(backoff.literal_delays().map_or(0, |delays| delays.len()))
    };
    let attempts = given(options.plain.max_attempts.as_ref()).or(default)?;
    let tries = match attempts {
        1 => return Some("Tries once.".to_owned()),
        UNLIMITED => "Tries without limit".to_owned(),
        _ => format!("Tries {attempts} times"),
    };
    let limit = match given(options.plain.timeout.as_ref()) {
        Given::Known(timeout) => format!(" within {}", time(timeout)),
        Given::Unset if options.stateful.is_some() => ", once in each call".to_owned(),
        Given::Unset => String::new(),
        Given::Expression => return None,
    };
    let hedging = if options.hedge.is_some() { " Starts another attempt beside a slow one." } else { "" };
    Some(format!("{tries}{limit}, {}.{hedging}", waits(backoff, attempts - 1)?))
}

fn waits(backoff: &Backoff, count: u32) -> Option<String> {
    let delay = given(backoff.delay.as_ref()).or(DEFAULT_DELAY)?;
    let multiplier = given(backoff.multiplier.as_ref()).or(0.0)?;
    let cap = given(backoff.max_delay.as_ref()).or(DEFAULT_CAP)?;
    let jitter = given(backoff.jitter.as_ref());
    let growing = |rule: String| format!("{} at first and {rule}, up to {}", time(delay), time(cap));
    let schedule = if let Some(delays) = backoff.literal_delays() {
        let listed = delays.iter().take(count as usize).map(|&wait| time(wait)).collect::<Vec<_>>().join(", then ");
        format!("{listed}{}", if count as usize > delays.len() { " each time" } else { "" })
    } else if let Given::Known(growth) = given(backoff.growth.as_ref()) {
        growing(match growth {
            Growth::Linear => format!("{} longer each time", time(delay)),
            Growth::Fibonacci => "then as long as the two waits before".to_owned(),
        })
    } else if jitter == Given::Known(Jitter::Decorrelated) {
        growing("then at most 3 times the wait before".to_owned())
    } else if multiplier > 0.0 && count > WAITS_LISTED {
        growing(format!("{multiplier} times longer each time"))
    } else if multiplier > 0.0 {
        let wait = |step| {
            Duration::try_from_secs_f64(delay.as_secs_f64() * multiplier.powf(f64::from(step)))
                .map_or(cap, |wait| wait.min(cap))
        };
        (0..count).map(|step| time(wait(step))).collect::<Vec<_>>().join(", then ")
    } else if backoff.max_delay.is_some() && cap > delay && !jitter.is_set() {
        return Some(format!("waiting between {} and {} each time", time(delay), time(cap)));
    } else if delay.is_zero() {
        return Some("with no wait".to_owned());
    } else {
        format!("{}{}", time(delay), if count > 1 { " each time" } else { "" })
    };
    let is_spread = jitter.is_set() || given(backoff.random.as_ref()) == Given::Known(true);
    Some(format!("waiting {schedule}{}", if is_spread { ", spread at random" } else { "" }))
}

fn time(duration: Duration) -> String {
    let written = format!("{duration:.3?}");
    let (number, unit) = written.split_at(written.find(char::is_alphabetic).unwrap_or_default());
    format!("{} {unit}", number.trim_end_matches('0').trim_end_matches('.'))
}

use std::time::Duration;

#[cfg(not(default_build))]
use retry_runtime::RetryConfig;
use retry_runtime::{retryable, test_util::VirtualClock};
#[cfg(not(default_build))]
use serde_json::{Map, json};

use super::{Row, rows, times};
use crate::support::{ms, secs, timed};

/// A row's settings in milliseconds, with Spring's defaults.
#[derive(Clone, Copy)]
struct Settings {
    delay: f64,
    max_delay: Option<f64>,
    multiplier: f64,
    random: bool,
}

impl Settings {
    fn of(row: &Row) -> Self {
        let number = |column| row[column].parse().ok();
        Self {
            delay: number("delay").unwrap_or(1000.0),
            max_delay: number("max_delay"),
            multiplier: number("multiplier").unwrap_or(0.0),
            random: row["random"] == "true",
        }
    }

    fn cap(self) -> f64 {
        self.max_delay.unwrap_or(30_000.0)
    }

    /// The departure under which we refuse settings that Spring silently ignores or overrides.
    #[allow(clippy::float_cmp, reason = "these are the table's own numbers")]
    fn refusal(self) -> Option<&'static str> {
        let Self { delay, max_delay, multiplier, random } = self;
        let grows = multiplier > 0.0;
        let has_range =
            if grows { multiplier > 1.0 && self.cap() > delay } else { max_delay.is_some_and(|cap| cap > delay) };
        let departures = [
            (delay < 0.0 || self.cap() < 0.0 || multiplier < 0.0, "a negative value"),
            (grows && multiplier < 1.0, "a multiplier below 1"),
            (max_delay.is_some_and(|cap| cap < delay), "max_delay below delay"),
            (grows && max_delay == Some(delay), "a multiplier with max_delay equal to delay"),
            (grows && delay == 0.0, "a multiplier with no delay"),
            (grows && max_delay.is_none() && delay > 30_000.0, "a multiplier with delay over the default cap"),
            (random && !has_range, "random with no range"),
        ];
        departures.into_iter().find(|(applies, _)| *applies).map(|(_, departure)| departure)
    }

    /// Departure: Spring rounds each step down to a millisecond. This is the most that it can have
    /// lost by wait `index`, from 0.
    fn lost_to_rounding(self, index: i32) -> f64 {
        if self.multiplier.fract() == 0.0 { 0.0 } else { (0..index).map(|step| self.multiplier.powi(step)).sum() }
    }
}

#[retryable(max_attempts = 10, backoff(delay = ms(row["delay"].parse().unwrap_or(1000)), max_delay = row["max_delay"].parse().unwrap_or(0u64), multiplier = Settings::of(row).multiplier, random = Settings::of(row).random))]
fn annotated(row: &Row) -> Result<(), ()> {
    Err(())
}

#[cfg(not(default_build))]
fn configured(row: &Row) -> Result<RetryConfig, serde_json::Error> {
    let written = ["delay", "max_delay", "multiplier", "random"].into_iter().filter(|column| row[column] != "-");
    let backoff: Map<_, _> = written.map(|column| (column.to_owned(), json!(row[column]))).collect();
    serde_json::from_value(json!({ "max_attempts": 10, "backoff": backoff }))
}

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

#[test]
#[cfg(not(default_build))]
fn every_row() {
    for row in rows(include_str!("backoff.tsv")) {
        let (settings, config) = (Settings::of(&row), configured(&row));
        assert_eq!(config.is_err(), settings.refusal().is_some(), "{row:?}: {:?}, {config:?}", settings.refusal());
        let Ok(config) = config else { continue };
        let template = config.build().unwrap();
        let runs: Vec<_> = (0..40)
            .map(|seed| {
                let (by_attribute, by_template) = (VirtualClock::with_seed(seed), VirtualClock::with_seed(seed));
                assert_eq!(by_attribute.run(|| annotated(&row)), by_template.run(|| template.execute(|| Err(()))));
                assert_eq!(by_attribute.waits(), by_template.waits(), "{row:?}");
                by_attribute.waits()
            })
            .collect();
        for index in 0..9 {
            let waits: Vec<_> = runs.iter().map(|run| millis(run[index])).collect();
            check_wait(&row, settings, index, &waits);
        }
    }
}

fn check_wait(row: &Row, settings: Settings, index: usize, waits: &[f64]) {
    const PRECISION: f64 = 1e-4;
    // Spring throws where a uniform range overflows 32 bits, and then the row has no waits.
    let spring = |column| {
        times(row[if row["sleeps"] == "-" { column } else { "sleeps" }])
            .get(index)
            .map_or(settings.delay, |wait| millis(*wait))
    };
    let (mut low, mut high) = (spring("bound_lo"), spring("bound_hi"));
    let step = i32::try_from(index).unwrap();
    if row["sleeps"] != "-" {
        high += settings.lost_to_rounding(step);
    } else if settings.multiplier > 0.0 {
        // Spring's upper bound is the last whole millisecond below the end of the range.
        high = (high + 1.0 + settings.lost_to_rounding(step + 1)).min(settings.cap());
        if high >= settings.cap() {
            // Departure: a range that would cross the cap slides down to end there.
            low = low.min(settings.delay.max(settings.cap() / settings.multiplier));
        }
    } else {
        // Departure: no duration overflows, so a uniform range always reaches `max_delay`.
        high = settings.max_delay.unwrap_or(high).max(high);
    }
    if settings.delay == 0.0 {
        // Departure: a delay of 0 is no wait, where Spring's is 1 ms.
        low = 0.0;
    }
    let (least, most) = (waits.iter().copied().fold(f64::MAX, f64::min), waits.iter().copied().fold(0.0, f64::max));
    assert!(
        least >= low - PRECISION && most <= high + PRECISION,
        "{row:?}: wait {index} is {least} to {most}, outside {low} to {high}"
    );
    let is_random =
        settings.random || (settings.multiplier == 0.0 && settings.max_delay.is_some_and(|cap| cap > settings.delay));
    assert_eq!(most > least, is_random, "{row:?}: wait {index}");
}

#[test]
fn five_ten_twenty() {
    #[retryable(max_attempts = 4, backoff(delay = 5000, multiplier = 2))]
    fn fail() -> Result<(), ()> {
        Err(())
    }
    assert_eq!(timed(fail).1, [5, 10, 20].map(secs));
}

#[test]
fn one_millisecond_grows_by_the_formula() {
    #[retryable(max_attempts = 4, backoff(delay = 1, multiplier = 1.5))]
    fn fail() -> Result<(), ()> {
        Err(())
    }
    assert_eq!(timed(fail).1, [1000, 1500, 2250].map(Duration::from_micros));
}

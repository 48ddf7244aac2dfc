//! One value of a config file, read loosely so that the error can name its key.

use std::{fmt, time::Duration};

use serde::{Deserialize, de::IgnoredAny};

use crate::{
    backoff::Jitter,
    settings::rules::{self, Problems, UNLIMITED},
};

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Scalar {
    Flag(bool),
    Whole(u64),
    Number(f64),
    Text(String),
    Other(IgnoredAny),
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(flag) => flag.fmt(f),
            Self::Whole(whole) => whole.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => f.write_str(text.trim()),
            Self::Other(_) => f.write_str("a list or a table"),
        }
    }
}

/// Reads values through their text, so that `3` and `"3"` mean the same.
pub(super) struct Reader<'a>(pub(super) &'a mut Problems);

impl Reader<'_> {
    fn read<T>(
        &mut self,
        key: &'static str,
        value: Option<Scalar>,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        let text = value?.to_string();
        let parsed = parse(&text.to_ascii_lowercase());
        if parsed.is_none() {
            self.0.add(key, format!("`{key}` cannot be {text:?}; write {expected}"));
        }
        parsed
    }

    pub(super) fn attempts(&mut self, value: Option<Scalar>) -> Option<u32> {
        self.read("max_attempts", value, "a whole number from 1 to 4294967295, or \"unlimited\"", |text| match text {
            "unlimited" => Some(UNLIMITED),
            _ => text.parse().ok(),
        })
    }

    pub(super) fn count(&mut self, key: &'static str, value: Option<Scalar>) -> Option<u32> {
        self.read(key, value, "a whole number from 1 to 4294967295", |text| text.parse().ok())
    }

    pub(super) fn number(&mut self, key: &'static str, value: Option<Scalar>) -> Option<f64> {
        self.read(key, value, "a number, with a point before any decimals", |text| text.parse().ok())
    }

    pub(super) fn flag(&mut self, key: &'static str, value: Option<Scalar>) -> Option<bool> {
        self.read(key, value, "true or false", |text| text.parse().ok())
    }

    pub(super) fn jitter(&mut self, value: Option<Scalar>) -> Option<Jitter> {
        self.read("jitter", value, "\"full\", \"equal\", \"decorrelated\" or a fraction such as 0.5", |text| match text
        {
            "full" => Some(Jitter::Full),
            "equal" => Some(Jitter::Equal),
            "decorrelated" => Some(Jitter::Decorrelated),
            _ => text.parse().ok().map(Jitter::Fraction),
        })
    }

    pub(super) fn duration(&mut self, key: &'static str, value: Option<Scalar>) -> Option<Duration> {
        let text = value?.to_string();
        let parsed = match text.parse() {
            Ok(millis) => Some(Duration::from_millis(millis)),
            Err(_) => humantime::parse_duration(&text).ok(),
        };
        rules::duration_text(key, &text, parsed).map_err(|message| self.0.add(key, message)).ok()
    }
}

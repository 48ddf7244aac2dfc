//! Turning the text of each value into its setting, with an error that names its key.

use std::time::Duration;

use super::document::{Table, Value};
use crate::{
    backoff::Jitter,
    settings::{
        durations::{self, excerpt},
        rules::{Problems, UNLIMITED},
    },
};

/// Each method gives `None` for a key that is missing, unset or wrong, and notes a wrong one among the problems.
pub(super) struct Reader<'a>(pub(super) &'a mut Problems);

impl Reader<'_> {
    fn read<T>(
        &mut self,
        table: &Table,
        key: &'static str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        let Value::Text(text) = table.get(key) else { return None };
        let parsed = parse(&text.to_ascii_lowercase());
        if parsed.is_none() {
            self.0.add(key, format!("`{key}` cannot be {:?}; write {expected}", excerpt(text)));
        }
        parsed
    }

    pub(super) fn attempts(&mut self, table: &Table) -> Option<u32> {
        self.read(table, "max_attempts", "a whole number from 1 to 4294967295, or \"unlimited\"", |text| match text {
            "unlimited" => Some(UNLIMITED),
            _ => text.parse().ok(),
        })
    }

    pub(super) fn count(&mut self, table: &Table, key: &'static str) -> Option<u32> {
        self.read(table, key, "a whole number from 1 to 4294967295", |text| text.parse().ok())
    }

    pub(super) fn number(&mut self, table: &Table, key: &'static str) -> Option<f64> {
        self.read(table, key, "a number, with a point before any decimals", |text| text.parse().ok())
    }

    pub(super) fn flag(&mut self, table: &Table, key: &'static str) -> Option<bool> {
        self.read(table, key, "true or false", |text| match text {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        })
    }

    pub(super) fn jitter(&mut self, table: &Table) -> Option<Jitter> {
        let expected = "\"full\", \"equal\", \"decorrelated\", \"none\" or a fraction such as 0.5";
        self.read(table, "jitter", expected, |text| match text {
            "full" => Some(Jitter::Full),
            "equal" => Some(Jitter::Equal),
            "decorrelated" => Some(Jitter::Decorrelated),
            _ => text.parse().ok().map(Jitter::Fraction),
        })
    }

    pub(super) fn duration(&mut self, table: &Table, key: &'static str) -> Option<Duration> {
        let Value::Text(text) = table.get(key) else { return None };
        let refuse = |message| self.0.add(key, format!("{message}, or \"none\" to unset it"));
        durations::parse(key, text).map_err(refuse).ok()
    }
}

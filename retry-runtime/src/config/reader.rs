//! Turning the text of each value into its setting, with an error that names its key.

use std::time::Duration;

use retry_options::{
    Problems, UNLIMITED,
    durations::{self, excerpt},
};

use super::{
    change::Change,
    document::{Table, Value},
};
use crate::backoff::{Growth, Jitter};

/// Each method notes a wrong value among the problems, and gives no change for it.
pub(super) struct Reader<'a>(pub(super) &'a mut Problems);

impl Reader<'_> {
    fn read<T>(
        &mut self,
        table: &Table,
        key: &'static str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Change<T> {
        self.convert(table.get(key), key, |text| {
            parse(&text.to_ascii_lowercase())
                .ok_or_else(|| format!("`{key}` cannot be {:?}; write {expected}", excerpt(text)))
        })
    }

    fn convert<T>(
        &mut self,
        value: &Value,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Change<T> {
        let Value::Text(text) = value else { return without_value(value) };
        parse(text).map_err(|message| self.0.add(key, message)).map_or(Change::Keep, Change::Set)
    }

    pub(super) fn table<T>(&mut self, top: &Table, key: &str, read: impl FnOnce(&Table, &mut Self) -> T) -> Change<T> {
        match top.get(key) {
            Value::Table(table) => Change::Set(read(table, self)),
            other => without_value(other),
        }
    }

    fn attempts(&mut self, table: &Table) -> Change<u32> {
        self.read(table, "max_attempts", "a whole number from 1 to 4294967295, or \"unlimited\"", |text| match text {
            "unlimited" => Some(UNLIMITED),
            _ => text.parse().ok(),
        })
    }

    pub(super) fn count(&mut self, table: &Table, key: &'static str) -> Change<u32> {
        self.read(table, key, "a whole number from 1 to 4294967295", |text| text.parse().ok())
    }

    pub(super) fn count_or_zero(&mut self, table: &Table, key: &'static str) -> Change<u32> {
        self.read(table, key, "a whole number from 0 to 4294967295", |text| text.parse().ok())
    }

    pub(super) fn growth(&mut self, table: &Table) -> Change<Growth> {
        self.read(table, "growth", "\"linear\" or \"fibonacci\", or `multiplier = 2` for waits that double", |text| {
            match text {
                "linear" => Some(Growth::Linear),
                "fibonacci" => Some(Growth::Fibonacci),
                _ => None,
            }
        })
    }

    pub(super) fn number(&mut self, table: &Table, key: &'static str) -> Change<f64> {
        self.read(table, key, "a number, with a point before any decimals", |text| text.parse().ok())
    }

    pub(super) fn flag(&mut self, table: &Table, key: &'static str) -> Change<bool> {
        self.read(table, key, "true or false", |text| match text {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        })
    }

    pub(super) fn jitter(&mut self, table: &Table) -> Change<Jitter> {
        let expected = "\"full\", \"equal\", \"decorrelated\", \"none\" or a fraction such as 0.5";
        self.read(table, "jitter", expected, |text| match text {
            "full" => Some(Jitter::Full),
            "equal" => Some(Jitter::Equal),
            "decorrelated" => Some(Jitter::Decorrelated),
            _ => text.parse().ok().map(Jitter::Fraction),
        })
    }

    pub(super) fn duration(&mut self, table: &Table, key: &'static str) -> Change<Duration> {
        self.convert(table.get(key), key, |text| {
            let is_only_unclear = text.parse::<u64>().is_ok() || key == "delay";
            let advise =
                |message| if is_only_unclear { message } else { format!("{message}, or \"none\" to unset it") };
            durations::parse(key, text).map_err(advise)
        })
    }

    pub(super) fn durations(&mut self, table: &Table, key: &'static str) -> Change<Vec<Duration>> {
        let Value::List(items) = table.get(key) else { return without_value(table.get(key)) };
        let parse = |item: &Value| {
            durations::parse(
                key,
                match item {
                    Value::Text(text) => text,
                    Value::Null | Value::Blank => "",
                    _ => "none",
                },
            )
        };
        items
            .iter()
            .map(parse)
            .collect::<Result<_, _>>()
            .map_err(|message| self.0.add(key, message))
            .map_or(Change::Keep, Change::Set)
    }
}

/// A type that a plain option can have.
pub(super) trait PlainValue: Sized {
    fn read(reader: &mut Reader<'_>, table: &Table, key: &'static str) -> Change<Self>;
}

impl PlainValue for u32 {
    fn read(reader: &mut Reader<'_>, table: &Table, key: &'static str) -> Change<Self> {
        if key == "max_attempts" { reader.attempts(table) } else { reader.count(table, key) }
    }
}

impl PlainValue for Duration {
    fn read(reader: &mut Reader<'_>, table: &Table, key: &'static str) -> Change<Self> {
        reader.duration(table, key)
    }
}

impl PlainValue for f64 {
    fn read(reader: &mut Reader<'_>, table: &Table, key: &'static str) -> Change<Self> {
        reader.number(table, key)
    }
}

impl PlainValue for bool {
    fn read(reader: &mut Reader<'_>, table: &Table, key: &'static str) -> Change<Self> {
        reader.flag(table, key)
    }
}

fn without_value<T>(value: &Value) -> Change<T> {
    if *value == Value::Unset { Change::Unset } else { Change::Keep }
}

//! The keys of a config file, however they are spelled.

use std::sync::LazyLock;

/// A table of the file.
pub(super) struct Section {
    /// What belongs here, for the error when something else is found.
    pub(super) expecting: &'static str,
    pub(super) keys: &'static [&'static str],
}

macro_rules! top_keys {
    ($(
        $(#[$doc:meta])* $name:ident: $type:ty, check $check:ident, example $example:literal $(, unset $unset:ident)?
        $(=> $(.$method:ident $arguments:tt)+)?;
    )*) => {
        &[$(stringify!($name),)* "backoff", "circuit_breaker", "budget", "hedge"]
    };
}

pub(super) const TOP: Section =
    Section { expecting: "a table of retry settings", keys: retry_options::plain_options!(top_keys) };

/// The one key that holds a list.
pub(super) const LIST_KEY: &str = "delays";

/// The table that a key holds, if it is not a plain value.
pub(super) fn section_at(key: &str) -> Option<&'static Section> {
    match key {
        "backoff" => Some(&Section {
            expecting: "a table for `backoff`, with keys such as `delay`",
            keys: &["delay", "max_delay", "multiplier", "random", "jitter", "reset_after", "growth", "delays"],
        }),
        "circuit_breaker" => Some(&Section {
            expecting: "a table for `circuit_breaker`, with keys such as `failures`",
            keys: &["failures", "failure_rate", "min_calls", "open_timeout", "reset_timeout", "capacity"],
        }),
        "budget" => Some(&Section {
            expecting: "a table for `budget`, with keys such as `share`",
            keys: &["share", "floor_per_second", "ceiling"],
        }),
        "hedge" => Some(&Section {
            expecting: "a table for `hedge`, with keys such as `extra_load`",
            keys: &["after", "max", "extra_load"],
        }),
        _ => None,
    }
}

impl Section {
    /// The key that `written` spells, in any case, with `_`, `-` or nothing between its words.
    pub(super) fn key(&self, written: &str) -> Option<&'static str> {
        fn letters(key: &str) -> impl Iterator<Item = u8> {
            key.trim().bytes().filter(|byte| !b"_-".contains(byte)).map(|byte| byte.to_ascii_lowercase())
        }
        self.keys.iter().copied().find(|key| letters(key).eq(letters(written)))
    }
}

/// The usual spellings of the top table's keys. Under `#[serde(flatten)]`, serde silently keeps back any other key.
pub(super) fn top_spellings() -> &'static [&'static str] {
    static OWNED: LazyLock<Vec<String>> = LazyLock::new(|| TOP.keys.iter().flat_map(|key| spellings(key)).collect());
    static BORROWED: LazyLock<Vec<&str>> = LazyLock::new(|| OWNED.iter().map(String::as_str).collect());
    &BORROWED
}

fn spellings(key: &str) -> Vec<String> {
    let pascal: String = key.split('_').flat_map(|word| [word[..1].to_uppercase(), word[1..].to_owned()]).collect();
    let (camel, kebab) = (format!("{}{}", &key[..1], &pascal[1..]), key.replace('_', "-"));
    let mut all =
        vec![key.to_owned(), key.to_uppercase(), kebab.to_uppercase(), kebab, camel.to_lowercase(), camel, pascal];
    all.sort();
    all.dedup();
    all
}

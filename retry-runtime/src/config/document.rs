//! Taking a file's values from serde, each as text under the proper name of its key.

use std::{fmt, iter};

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::keys::{self, Section};
use retry_options::durations::{MAX_TEXT_BYTES, excerpt};

/// With its `arbitrary_precision` feature, which any crate can turn on, `serde_json` gives a number as a table
/// with this one key.
const JSON_NUMBER: &str = "$serde_json::private::Number";

/// The most items in a list.
const MAX_LIST_LENGTH: usize = 100;

/// What a key is set to.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    /// A null, which is the same as no key.
    Null,
    /// An empty text, or a table that has only those. It is the same as no key, and so is no reason for its table to exist.
    Blank,
    /// The word `none`.
    Unset,
    /// Any plain value, so that `3` and `"3"` mean the same.
    Text(String),
    List(Vec<Value>),
    Table(Table),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Table(Vec<(&'static str, Value)>);

impl Table {
    /// Reads the whole file.
    pub(super) fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let top = Expected(Some(&keys::TOP));
        match deserializer.deserialize_struct("RetryConfig", keys::top_spellings(), top)? {
            Value::Table(table) => Ok(table),
            _ => Ok(Self::default()),
        }
    }

    pub(super) fn get(&self, key: &str) -> &Value {
        self.0
            .iter()
            .find(|(name, value)| *name == key && *value != Value::Blank)
            .map_or(&Value::Null, |(_, value)| value)
    }
}

/// Reads the table of a section, or with `None` a plain value.
#[derive(Clone, Copy)]
struct Expected(Option<&'static Section>);

impl Expected {
    fn text<E: de::Error>(self, text: &str) -> Result<Value, E> {
        let text = text.trim();
        match self.0 {
            _ if text.is_empty() => Ok(Value::Blank),
            _ if text.eq_ignore_ascii_case("none") => Ok(Value::Unset),
            Some(_) => Err(E::invalid_type(de::Unexpected::Str(&excerpt(text)), &self)),
            // With the `…` it is no valid value, and is refused under its key's name.
            None if text.len() > MAX_TEXT_BYTES => Ok(Value::Text(excerpt(text) + "…")),
            None => Ok(Value::Text(text.to_owned())),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Expected {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_as_text {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Value, E> {
            self.text(&value.to_string())
        }
    )*};
}

impl<'de> Visitor<'de> for Expected {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.map_or("a number or a string", |section| section.expecting))
    }

    visit_as_text!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        self.text(text)
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        // RON writes an empty table as it writes a unit.
        let value = self.deserialize(deserializer)?;
        Ok(if value == Value::Null && self.0.is_some() { Value::Table(Table::default()) } else { value })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Value, A::Error> {
        if self.0.is_some() {
            return Err(de::Error::invalid_type(de::Unexpected::Seq, &self));
        }
        IgnoredAny.visit_seq(list)?;
        self.text("a list or a table")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let (mut table, mut spellings) = (Table::default(), Vec::<String>::new());
        while let Some(key) = map.next_key_seed(KeyIn(self.0))? {
            match key {
                Key::JsonNumber => return self.text(&map.next_value::<String>()?),
                Key::InPlainValue => {
                    map.next_value::<IgnoredAny>()?;
                }
                Key::Known { name, written } => {
                    if let Some(earlier) = table.0.iter().position(|(known, _)| *known == name) {
                        let earlier = &spellings[earlier];
                        let message = format!("`{name}` is given twice, as {earlier:?} and as {written:?}; keep one");
                        return Err(de::Error::custom(message));
                    }
                    let value = match name {
                        keys::LIST_KEY => map.next_value_seed(ExpectedList)?,
                        _ => map.next_value_seed(Self(keys::section_at(name)))?,
                    };
                    table.0.push((name, value));
                    spellings.push(written);
                }
            }
        }
        // `RETRY__HEDGE__AFTER=` must no more turn hedging on than its absence does.
        let is_blank = !table.0.is_empty() && table.0.iter().all(|(_, value)| *value == Value::Blank);
        match self.0 {
            None => self.text("a list or a table"),
            Some(_) if is_blank => Ok(Value::Blank),
            Some(_) => Ok(Value::Table(table)),
        }
    }
}

/// Reads a list of plain values. An environment variable gives it as one text, with commas between them.
struct ExpectedList;

impl ExpectedList {
    fn collect<E: de::Error>(items: impl Iterator<Item = Result<Value, E>>) -> Result<Value, E> {
        let items = items.take(MAX_LIST_LENGTH + 1).collect::<Result<Vec<_>, E>>()?;
        if items.len() > MAX_LIST_LENGTH {
            return Err(E::custom(format!(
                "`{}` has over {MAX_LIST_LENGTH} items; its last one repeats",
                keys::LIST_KEY
            )));
        }
        Ok(Value::List(items))
    }

    fn text<E: de::Error>(self, text: &str) -> Result<Value, E> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("none") {
            return Ok(Value::Unset);
        }
        if text.is_empty() {
            return Ok(Value::Blank);
        }
        let inside = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text).trim();
        let item = |item: &str| match item.trim().trim_matches(['"', '\'']) {
            // The comma may be a decimal one, as in "1,5s".
            bare if inside.contains(',') && bare.parse::<u64>().is_ok_and(|number| number > 0) => {
                Err(E::custom(format!(
                    "each item of `{}` in one string needs its unit; write \"{bare}ms\" or \"{bare}s\", and a point before decimals",
                    keys::LIST_KEY
                )))
            }
            other => Expected(None).text(other),
        };
        Self::collect(inside.split_terminator(',').map(item))
    }
}

impl<'de> DeserializeSeed<'de> for ExpectedList {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ExpectedList {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a list for `{}`, such as [100, \"1s\"]", keys::LIST_KEY)
    }

    visit_as_text!(visit_i64: i64, visit_u64: u64);

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        self.text(text)
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.deserialize(deserializer)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        Self::collect(iter::from_fn(|| list.next_element_seed(Expected(None)).transpose()))
    }
}

enum Key {
    Known {
        name: &'static str,
        written: String,
    },
    JsonNumber,
    /// A key of a table that stands where a plain value belongs.
    InPlainValue,
}

/// Reads a key. An unknown one is refused here, so that the format can say where it stands.
struct KeyIn(Option<&'static Section>);

impl<'de> DeserializeSeed<'de> for KeyIn {
    type Value = Key;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Key, D::Error> {
        deserializer.deserialize_identifier(self)
    }
}

impl Visitor<'_> for KeyIn {
    type Value = Key;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the name of a setting")
    }

    fn visit_bytes<E: de::Error>(self, written: &[u8]) -> Result<Key, E> {
        self.visit_str(&String::from_utf8_lossy(written))
    }

    fn visit_str<E: de::Error>(self, written: &str) -> Result<Key, E> {
        match self.0 {
            _ if written == JSON_NUMBER => Ok(Key::JsonNumber),
            None => Ok(Key::InPlainValue),
            Some(section) => match section.key(written).filter(|_| written.len() <= MAX_TEXT_BYTES) {
                Some(name) => Ok(Key::Known { name, written: written.to_owned() }),
                None => Err(E::unknown_field(&excerpt(written).escape_debug().to_string(), section.keys)),
            },
        }
    }
}

//! What to say about an option that does not exist.

use super::{RETRYABLE, entries::Vocabulary, nested};

/// Names from Spring Retry, resilience4j and other crates, in lower case and without underscores.
const FOREIGN: &[(&[&str], &str)] = &[
    (&["retryfor", "includes", "retryexceptions", "on", "retryon"], "include"),
    (&["noretryfor", "excludes", "ignoreexceptions"], "exclude"),
    (&["exceptionexpression", "retryif", "predicate", "if", "condition"], "when"),
    (&["attempts", "tries", "maxtries"], "max_attempts"),
    (&["fallback", "fallbackmethod"], "recover"),
    (&["deadline", "totaltimeout", "maxelapsedtime"], "timeout"),
    (&["interceptor", "config", "policy"], "template"),
    (&["value", "initialinterval", "initialdelay", "mindelay", "waitduration", "interval"], "delay"),
    (&["maxinterval", "cap"], "max_delay"),
    (&["factor"], "multiplier"),
];

const COUNTS_OF_RETRIES: &[&str] = &["maxretries", "retries", "times", "maxtimes"];

const NESTED: [&Vocabulary; 3] = [&nested::BACKOFF, &nested::BREAKER, &nested::IDEMPOTENT];

fn squashed(name: &str) -> String {
    name.replace('_', "").to_lowercase()
}

fn exactly(name: &str, vocabulary: &Vocabulary) -> Option<&'static str> {
    let name = squashed(name);
    let foreign = FOREIGN.iter().find(|(names, _)| names.contains(&name.as_str())).map(|(_, ours)| *ours);
    let stem = name.strip_suffix("expression").unwrap_or(&name);
    vocabulary.options.iter().map(|(key, _)| *key).find(|key| squashed(key) == stem || foreign == Some(key))
}

/// The option of this list that `name` stands for, or is a slip for.
pub(super) fn meant(name: &str, vocabulary: &Vocabulary) -> Option<&'static str> {
    exactly(name, vocabulary).or_else(|| {
        let distances =
            vocabulary.options.iter().map(|(key, _)| (strsim::osa_distance(&squashed(name), &squashed(key)), *key));
        distances.min().filter(|&(distance, key)| distance <= (key.len() / 4).max(1)).map(|(_, key)| key)
    })
}

pub(super) fn unknown(name: &str, vocabulary: &Vocabulary) -> String {
    let list = vocabulary.name;
    if COUNTS_OF_RETRIES.contains(&squashed(name).as_str()) {
        return format!(
            "unknown option `{name}`; write `max_attempts`, which counts the first call too: 3 retries are `max_attempts = 4`"
        );
    }
    if let Some(key) = meant(name, vocabulary) {
        return format!("unknown option `{name}`; did you mean `{key}`?");
    }
    if list == RETRYABLE.name {
        for inner in NESTED {
            if let Some(example) = exactly(name, inner).and_then(|key| inner.example(key)) {
                return format!("`{name}` belongs inside `{0}(..)`; write `{0}({example})`", inner.name);
            }
        }
    } else if RETRYABLE.example(name).is_some() {
        return format!("`{name}` does not belong inside `{list}(..)`; move it out");
    }
    let keys: Vec<_> = vocabulary.options.iter().map(|(key, _)| *key).collect();
    format!("unknown option `{name}`; `{list}` takes {}", keys.join(", "))
}

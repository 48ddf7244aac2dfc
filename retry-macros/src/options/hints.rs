//! What to say about an option that does not exist.

use super::keys::{BackoffKey, BreakerKey, HedgeKey, IdempotentKey, Key, OptionList, RetryableKey, StatefulKey};

/// Names from Spring Retry, resilience4j and other crates, in lower case and without underscores, each with ours.
const FOREIGN_NAMES: &[(&[&str], &str)] = &[
    (&["retryfor", "includes", "retryexceptions", "on", "retryon"], "include"),
    (&["noretryfor", "excludes", "ignoreexceptions"], "exclude"),
    (&["exceptionexpression", "retryif", "predicate", "if", "condition"], "when"),
    (&["attempts", "tries", "maxtries"], "max_attempts"),
    (&["fallback", "fallbackmethod"], "recover"),
    (&["deadline", "totaltimeout", "maxelapsedtime"], "timeout"),
    (&["interceptor", "config", "policy"], "template"),
    (&["value", "initialinterval", "initialdelay", "mindelay", "waitduration", "interval"], "delay"),
    (&["maxinterval", "cap"], "max_delay"),
    (&["hedging", "backuprequests", "speculative"], "hedge"),
    (&["factor"], "multiplier"),
    (&["onretry", "notify", "beforesleep"], "before_retry"),
    (&["recordexceptions", "recordfailure"], "trip_on"),
    (&["schedule", "intervals", "waits"], "delays"),
];

/// Names that leave out the first call, so that their value is one less than `max_attempts`.
const COUNTS_OF_RETRIES: &[&str] = &["maxretries", "retries", "times", "maxtimes"];

const NESTED: [OptionList; 5] =
    [BackoffKey::LIST, IdempotentKey::LIST, BreakerKey::LIST, StatefulKey::LIST, HedgeKey::LIST];

fn normalized(name: &str) -> String {
    name.replace('_', "").to_lowercase()
}

/// The option that `name` is another spelling of, or another library's name for.
fn same_option(name: &str, list: &OptionList) -> Option<&'static str> {
    let name = normalized(name);
    let foreign = FOREIGN_NAMES.iter().find(|(names, _)| names.contains(&name.as_str())).map(|(_, ours)| *ours);
    let stem = name.strip_suffix("expression").unwrap_or(&name);
    list.names().find(|key| normalized(key) == stem || foreign == Some(key))
}

/// The option that the user probably meant by `name`, allowing for a typo.
pub(super) fn suggestion(name: &str, list: &OptionList) -> Option<&'static str> {
    same_option(name, list).or_else(|| {
        let distances = list.names().map(|key| (strsim::osa_distance(&normalized(name), &normalized(key)), key));
        distances.min().filter(|&(distance, key)| distance <= (key.len() / 4).max(1)).map(|(_, key)| key)
    })
}

/// The error message for the option `name`, which is not in the list.
pub(super) fn unknown_option(name: &str, list: &OptionList) -> String {
    if COUNTS_OF_RETRIES.contains(&normalized(name).as_str()) {
        return format!(
            "unknown option `{name}`; write `max_attempts`, which counts the first call too: 3 retries are `max_attempts = 4`"
        );
    }
    if let Some(key) = suggestion(name, list) {
        return format!("unknown option `{name}`; did you mean `{key}`?");
    }
    if list.name == RetryableKey::LIST.name {
        for inner in &NESTED {
            if let Some(example) = same_option(name, inner).and_then(|key| inner.example(key)) {
                return format!("`{name}` belongs inside `{0}(..)`; write `{0}({example})`", inner.name);
            }
        }
    } else if RetryableKey::LIST.example(name).is_some() {
        return format!("`{name}` does not belong inside `{}(..)`; move it out", list.name);
    }
    let keys: Vec<_> = list.names().collect();
    format!("unknown option `{name}`; `{}` takes {}", list.name, keys.join(", "))
}

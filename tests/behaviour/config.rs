//! `RetryConfig`, through the usual crates.

use std::collections::{BTreeMap, HashMap};

use retry_runtime::{RetryConfig, RetryError, RetryTemplate, retryable};

use crate::support::{Fault, ms, secs, timed};

type Policies = BTreeMap<String, RetryConfig>;

#[retryable(template = template)]
fn fail(template: &RetryTemplate) -> Result<(), Fault> {
    Err(Fault::Busy)
}

fn waits(config: &RetryConfig) -> Vec<std::time::Duration> {
    timed(|| fail(&config.build().unwrap())).1
}

fn from_environment(variables: &[(&str, &str)]) -> Result<Policies, config::ConfigError> {
    let variables: HashMap<_, _> = variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    let environment = config::Environment::with_prefix("RETRY").separator("__").source(Some(variables));
    config::Config::builder().add_source(environment).build()?.try_deserialize()
}

#[test]
fn toml_json_and_the_environment_agree() {
    let from_toml: Policies = toml::from_str(include_str!("../../examples/config/retry.toml")).unwrap();
    let from_json: Policies = serde_json::from_str(include_str!("../../examples/config/retry.json")).unwrap();
    let from_environment = from_environment(&[
        ("RETRY__PAYMENT__MAX_ATTEMPTS", "4"),
        ("RETRY__PAYMENT__TIMEOUT", "30000"),
        ("RETRY__PAYMENT__BACKOFF__DELAY", " 250 ms "),
        ("RETRY__PAYMENT__BACKOFF__MULTIPLIER", "2.0"),
        ("RETRY__PAYMENT__BACKOFF__RANDOM", ""),
        ("RETRY__PAYMENT__BACKOFF__MAX_DELAY", "5s"),
    ]);
    assert_eq!(from_toml, from_json);
    assert_eq!(from_toml["payment"], from_environment.unwrap()["payment"]);
    assert_eq!(waits(&from_toml["payment"]), [250, 500, 1000].map(ms));
}

#[test]
fn the_defaults_are_the_attributes() {
    assert_eq!(waits(&toml::from_str("").unwrap()), [secs(1); 2]);
    assert_eq!(waits(&RetryConfig::default()), [secs(1); 2]);
}

#[test]
fn a_bad_value_or_an_unknown_key_is_named() {
    let mistakes = [
        ("maxRetries = 3", "unknown field `maxRetries`"),
        ("delay = 3", "unknown field `delay`"),
        ("backoff.dealy = 3", "unknown field `dealy`"),
        ("backoff = 1000", "a table for `backoff`"),
        ("max_attempts = 0", "`max_attempts` counts the first call"),
        ("max_attempts = -1", "`max_attempts` cannot be \"-1\""),
        ("max_attempts = 2.5", "`max_attempts` cannot be \"2.5\""),
        ("max_attempts = [3]", "`max_attempts` cannot be \"a list or a table\""),
        ("max_attempts = 4294967296", "`max_attempts` cannot be"),
        ("timeout = \"5 parsecs\"", "`timeout` cannot be \"5 parsecs\""),
        ("timeout = \"5M\"", "`timeout` cannot be \"5M\""),
        ("timeout = 0", "`timeout` cannot be 0"),
        ("backoff.delay = 1.5", "`delay` cannot be \"1.5\""),
        ("backoff.multiplier = \"1,5\"", "`multiplier` cannot be \"1,5\""),
        ("backoff.multiplier = nan", "`multiplier` must be a finite number"),
        ("backoff.multiplier = inf", "`multiplier` must be a finite number"),
        ("backoff.random = \"maybe\"", "`random` cannot be \"maybe\""),
        ("stateful_capacity = 0", "a `stateful_capacity` of 0"),
        ("backoff = [100, 200]", "sequence, expected a table for `backoff`"),
        ("timeout = { seconds = 5 }", "`timeout` cannot be \"a list or a table\""),
        ("max_attempts = 3\nmaxAttempts = 3", "`max_attempts` is given twice"),
        ("backoff = { max-delay = \"none\", MAX_DELAY = 9000 }", "`max_delay` is given twice"),
        ("backoff.jitter = \"lots\"", "`jitter` cannot be \"lots\""),
        ("circuit_breaker.failures = 0", "`failures` must be from 1"),
        ("circuit_breaker.failure_rate = 50", "write 0.5 for 50%"),
    ];
    for (text, expected) in mistakes {
        let message = toml::from_str::<RetryConfig>(text).unwrap_err().to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
    let message = from_environment(&[("RETRY__PAYMENT__MAX_ATTEMPTS", "many")]).unwrap_err().to_string();
    assert!(message.contains("`max_attempts` cannot be \"many\"") && message.contains("payment"), "{message}");
}

#[test]
fn a_breaker_from_a_file_needs_the_error_type() {
    let config: RetryConfig = toml::from_str("max_attempts = 9\ncircuit_breaker = { failures = 2 }").unwrap();
    assert!(config.build().unwrap_err().to_string().contains("map_error"));
    let template = RetryTemplate::builder_for()
        .map_error(Fault::from)
        .backoff(retry_runtime::Backoff::fixed())
        .overlay(&config)
        .build()
        .unwrap();
    let call = || template.execute(|| Err::<(), _>(Fault::Busy));
    assert_eq!(timed(|| [call(), call()]), ([Err(Fault::Busy), Err(RetryError::CircuitOpen.into())], vec![secs(1)]));
}

fn from_toml(text: &str) -> Result<RetryConfig, String> {
    toml::from_str(text).map_err(|error: toml::de::Error| error.message().to_owned())
}

#[test]
fn keys_and_words_mean_what_they_say_however_they_are_spelled() {
    #[derive(serde::Deserialize)]
    struct Service {
        #[serde(flatten)]
        retry: RetryConfig,
        url: String,
    }
    let clean = "max_attempts = 5\nbackoff = { delay = 500, max_delay = 9000, random = true }\ncircuit_breaker.reset_timeout = 90000";
    for spelled in [
        "max-attempts = 5\nbackoff = { delay = '500MS', max-delay = '9S', random = 'yes' }\ncircuit-breaker.reset-timeout = '1m30s'",
        "maxAttempts = 5\nbackoff = { delay = '0.5 Sec', maxDelay = '9 s', random = 'On' }\ncircuitBreaker.resetTimeout = '1.5 MIN'",
        "MAX_ATTEMPTS = '5'\nBACKOFF = { DELAY = '500', MAX_DELAY = '9s', RANDOM = 1 }\nCIRCUIT_BREAKER.RESET_TIMEOUT = '1 Min 30 S'",
        "MaxAttempts = 5\nBackoff = { Delay = 500, maxdelay = 9000, Random = true }\ncircuitbreaker.ResetTimeout = '90s'",
    ] {
        assert_eq!(from_toml(spelled).unwrap(), from_toml(clean).unwrap(), "{spelled}");
        let service: Service = toml::from_str(&format!("url = 'db'\n{spelled}")).unwrap();
        assert_eq!((service.retry, service.url.as_str()), (from_toml(clean).unwrap(), "db"), "{spelled}");
    }
    for word in ["no", "OFF", "0", "false"] {
        assert_eq!(from_toml(&format!("backoff.random = '{word}'")), from_toml("backoff.random = false"));
    }
}

#[test]
fn a_duration_that_is_ambiguous_or_too_long_is_refused() {
    let refused = ["1 5s", "0 5s", "1 000ms", "1. 5s", "1 .5s", "5s 3", "1month", "2 MONTHS", "1H30M", "s", "5s,"];
    let too_long = ["18446744073709551615s 1000ms", "18446744073709551615s 500ms 0.5s", "18446744073709551616"];
    for text in refused.into_iter().chain(too_long) {
        let message = from_toml(&format!("timeout = '{text}'")).unwrap_err();
        assert!(message.starts_with(&format!("`timeout` cannot be {text:?}")), "{message}");
    }
    let delay = |text| waits(&from_toml(&format!("max_attempts = 2\nbackoff.delay = '{text}'")).unwrap())[0];
    assert_eq!(["1w", "1y", "1d1h", "2000µs"].map(delay), [secs(604_800), secs(31_557_600), secs(90_000), ms(2)]);
}

#[test]
fn an_error_shows_only_the_start_of_a_huge_value_or_key() {
    let huge = "é1".repeat(2_000_000);
    for (json, key) in [
        (format!(r#"{{"timeout": "{huge}"}}"#), "`timeout`"),
        (format!(r#"{{"max_attempts": "{}3"}}"#, "0".repeat(5_000_000)), "`max_attempts`"),
        (format!(r#"{{"backoff": "{huge}"}}"#), "`backoff`"),
        (format!(r#"{{"backoff": {{"jitter": "{huge}"}}}}"#), "`jitter`"),
        (format!(r#"{{"{huge}": 1}}"#), "unknown field"),
    ] {
        let message = serde_json::from_str::<RetryConfig>(&json).unwrap_err().to_string();
        assert!(message.len() < 400 && message.contains(key) && message.contains('…'), "{message:.500}");
    }
}

#[test]
fn none_unsets_any_key() {
    let base = r#"
        max_attempts = 6
        timeout = "3s"
        attempt_timeout = "1s"
        backoff = { delay = "1s", multiplier = 2, max_delay = "3s", jitter = "full" }
        circuit_breaker.failures = 1
    "#;
    let overridden = |keys: &[&str]| {
        let base = config::Config::builder().add_source(config::File::from_str(base, config::FileFormat::Toml));
        let keys = ["attempt_timeout", "circuit_breaker", "timeout"].iter().chain(keys);
        let merged = keys.fold(base, |merged, key| merged.set_override(*key, "None").unwrap());
        waits(&merged.build().unwrap().try_deserialize().unwrap())
    };
    assert_eq!(overridden(&["backoff.jitter"]), [1, 2, 3, 3, 3].map(secs));
    assert_eq!(overridden(&["backoff.jitter", "backoff.max_delay"]), [1, 2, 4, 8, 16].map(secs));
    assert_eq!(overridden(&["backoff.jitter", "backoff.max_delay", "backoff.multiplier"]), [secs(1); 5]);
    assert_eq!(
        overridden(&["backoff.jitter", "backoff.max_delay", "backoff.multiplier", "max_attempts"]),
        [secs(1); 2]
    );
}

#[test]
fn none_unsets_what_a_builder_has_and_a_null_leaves_it() {
    let waits_under = |json| {
        let breaker = retry_runtime::CircuitBreaker::builder().failures(3).build().unwrap();
        let builder = RetryTemplate::builder_for().max_attempts(9).timeout(ms(1500)).circuit_breaker(breaker);
        let template = builder
            .map_error(Fault::from)
            .backoff(retry_runtime::Backoff::fixed())
            .overlay(&serde_json::from_str(json).unwrap())
            .build()
            .unwrap();
        timed(|| template.execute(|| Err::<(), _>(Fault::Busy))).1.len()
    };
    assert_eq!(waits_under(r#"{"timeout": null, "circuit_breaker": null}"#), 1);
    assert_eq!(waits_under(r#"{"timeout": "none"}"#), 2);
    assert_eq!(waits_under(r#"{"timeout": "none", "circuit_breaker": "none"}"#), 8);
    assert_eq!(waits_under(r#"{"timeout": "none", "circuit_breaker": "none", "max_attempts": "none"}"#), 2);
}

#[test]
fn a_file_sets_the_stateful_capacity() {
    let template = from_toml("backoff.delay = 0\nstateful_capacity = 1").unwrap().build().unwrap();
    let attempt = |key| {
        template
            .call()
            .stateful(key, Fault::from)
            .execute(|context| Err::<(), _>(Fault::Status(context.attempt().try_into().unwrap())))
    };
    assert_eq!([1, 2, 2, 1].map(attempt), [1, 1, 1, 2].map(|number| Err(Fault::Status(number))));
}

#[test]
fn what_could_be_misread_is_refused_with_what_to_write() {
    for (file, advice) in [
        ("timeout = 30", r#"write `timeout = "30s"` or `timeout = "30ms"`"#),
        ("circuit_breaker.reset_timeout = '20'", r#"write `reset_timeout = "20s"`"#),
        ("backoff.delays = '1,5s'", "needs its unit"),
        ("backoff = 'none'", "write `delay = 0`"),
        ("backoff.delay = 'None'", "write `delay = 0`"),
    ] {
        let message = toml::from_str::<RetryConfig>(file).unwrap_err().to_string();
        assert!(message.contains(advice), "{file}: {message}");
    }
}

#[test]
fn an_empty_value_is_a_missing_one_and_only_configs_that_do_the_same_are_equal() {
    let read = |file| toml::from_str::<RetryConfig>(file).unwrap();
    assert_eq!(read("timeout = ''\nmax_attempts = ' '\nbackoff = ''\nhedge = ''"), RetryConfig::default());
    assert_eq!(
        read("backoff = { delay = 500, delays = '' }\ntimeout = 5000"),
        read("backoff.delay = '500ms'\ntimeout = '5s'")
    );
    for only_empty in ["hedge.after = ''", "circuit_breaker.failures = ''\nbackoff.delay = ''", "timeout = ''"] {
        assert_eq!(read(only_empty), RetryConfig::default(), "{only_empty}");
    }
    assert_ne!(read("backoff = {}"), RetryConfig::default());
    assert_ne!(read("backoff = { multiplier = 2, random = false }"), read("backoff.multiplier = 2"));
}

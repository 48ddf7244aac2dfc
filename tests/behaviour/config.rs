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
        ("RETRY__PAYMENT__BACKOFF__RANDOM", "FALSE"),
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
        ("maxAttempts = 3", "unknown field `maxAttempts`"),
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
        ("timeout = \"\"", "`timeout` cannot be \"\""),
        ("backoff.delay = 1.5", "`delay` cannot be \"1.5\""),
        ("backoff.multiplier = \"1,5\"", "`multiplier` cannot be \"1,5\""),
        ("backoff.multiplier = nan", "`multiplier` must be a finite number"),
        ("backoff.multiplier = inf", "`multiplier` must be a finite number"),
        ("backoff.random = \"yes\"", "`random` cannot be \"yes\""),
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
    let template = RetryTemplate::builder_for().map_error(Fault::from).config(&config).build().unwrap();
    let call = || template.execute(|| Err::<(), _>(Fault::Busy));
    assert_eq!(timed(|| [call(), call()]), ([Err(Fault::Busy), Err(RetryError::CircuitOpen.into())], vec![secs(1)]));
}

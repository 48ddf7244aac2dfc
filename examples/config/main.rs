//! Named policies from a TOML or JSON file, with overrides from the environment.
//!
//! `RETRY__PAYMENT__MAX_ATTEMPTS=2 cargo run --features full --example config -- examples/config/retry.json`

use std::{collections::BTreeMap, path::Path, time::Duration};

use anyhow::Context;
use config::{Config, Environment, File};
use retry_runtime::{RetryConfig, RetryTemplate, retryable, test_util::VirtualClock};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config/retry.toml");

#[retryable(template = policy)]
fn pay(policy: &RetryTemplate) -> Result<(), &'static str> {
    Err("the gateway is down")
}

fn run(file: &Path) -> anyhow::Result<Vec<Duration>> {
    let sources =
        Config::builder().add_source(File::from(file)).add_source(Environment::with_prefix("RETRY").separator("__"));
    let policies: BTreeMap<String, RetryConfig> = sources.build()?.try_deserialize()?;
    println!("{policies:#?}");
    let payment = policies.get("payment").context("there is no policy named `payment`")?.build()?;

    // On virtual time, to show the waits without sitting through them.
    let clock = VirtualClock::new();
    println!("{:?} after waits of {:?}", clock.run(|| pay(&payment)), clock.waits());
    Ok(clock.waits())
}

fn main() -> anyhow::Result<()> {
    run(std::env::args_os().nth(1).unwrap_or(SAMPLE.into()).as_ref()).map(drop)
}

#[test]
fn the_function_follows_the_file() {
    assert_eq!(run(SAMPLE.as_ref()).unwrap(), [250, 500, 1000].map(Duration::from_millis));
}

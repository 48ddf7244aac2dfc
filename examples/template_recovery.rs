//! The same engine without attributes: a template, and a recovery callback.

use std::{fs, io};

use retry_examples::Narrator;
use retry_runtime::{Backoff, RetryTemplate, matcher};

fn run() -> anyhow::Result<String> {
    let template = RetryTemplate::builder_for::<io::Error>()
        .max_attempts(4)
        .backoff(Backoff::exponential())
        .include(matcher!(io::Error => [io::ErrorKind::NotFound, io::ErrorKind::TimedOut]))
        .listener(Narrator)
        .build()?;

    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("yesterday"), "EUR 1.09")?;
    println!("reading today's rates");
    let rates = template.call().execute_or_recover(
        |_| fs::read_to_string(folder.path().join("today")),
        |_, context| {
            Ok(format!(
                "{} (stale, after {} attempts)",
                fs::read_to_string(folder.path().join("yesterday"))?,
                context.attempt()
            ))
        },
    )?;
    println!("{rates}");
    Ok(rates)
}

fn main() -> anyhow::Result<()> {
    run().map(drop)
}

#[test]
fn it_falls_back_to_yesterday() {
    assert_eq!(retry_runtime::test_util::VirtualClock::new().run(run).unwrap(), "EUR 1.09 (stale, after 4 attempts)");
}

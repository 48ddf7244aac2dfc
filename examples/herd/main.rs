//! What each policy does to a server that is coming back from an outage, on virtual time.
//!
//! `cargo run --release --features full --example herd -- retry-runtime/docs/herd.svg`

mod chart;
mod simulation;

use std::{io, path::Path, time::Duration};

use retry_runtime::{Backoff, CircuitBreaker, Jitter, RetryBudget, RetryTemplate};
use simulation::{Report, SLOT, simulate};

async fn run(picture: &Path) -> anyhow::Result<Vec<(&'static str, Report)>> {
    let fixed = Backoff::fixed();
    let doubling = fixed.multiplier(2.0).max_delay(Duration::from_secs(16));
    let with = |backoff| RetryTemplate::builder_for().unlimited_attempts().backoff(backoff).map_error(io::Error::from);
    let breaker = CircuitBreaker::builder().failure_rate(0.5).reset_timeout(Duration::from_secs(2)).build()?;
    let policies = [
        ("fixed", with(fixed)),
        ("exponential", with(doubling)),
        ("random", with(doubling.random(true))),
        ("jitter = 0.5", with(doubling.jitter(Jitter::Fraction(0.5)))),
        ("jitter = full", with(doubling.jitter(Jitter::Full))),
        ("jitter = equal", with(doubling.jitter(Jitter::Equal))),
        ("jitter = decorrelated", with(fixed.max_delay(Duration::from_secs(16)).jitter(Jitter::Decorrelated))),
        ("full + budget", with(doubling.jitter(Jitter::Full)).budget(RetryBudget::default())),
        ("full + breaker", with(doubling.jitter(Jitter::Full)).circuit_breaker(breaker)),
    ];
    println!("| Policy | Calls | Peak in {SLOT:?}, once the server is back | All served after |\n|---|--:|--:|--:|");
    let mut reports = Vec::new();
    for (name, builder) in policies {
        let report = simulate(&builder.build()?).await;
        println!(
            "| {name} | {} | {} | {:.0} s |",
            report.calls(),
            report.peak(),
            report.all_served_after.as_secs_f64()
        );
        reports.push((name, report));
    }
    chart::draw(picture, &reports)?;
    println!("\nThe picture is {}", picture.display());
    Ok(reports)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let picture = std::env::args_os().nth(1).map_or_else(|| std::env::temp_dir().join("herd.svg"), Into::into);
    run(&picture).await.map(drop)
}

#[tokio::test]
async fn spreading_lowers_the_peak_and_sharing_lowers_the_total() {
    let picture = tempfile::NamedTempFile::new().unwrap();
    let reports = run(picture.path()).await.unwrap();
    let (together, spread, shared) = (&reports[..2], &reports[2..7], &reports[7..]);
    assert!(together.iter().all(|(_, report)| report.peak() == simulation::CLIENTS));
    assert!(spread.iter().all(|(_, report)| report.peak() < 100));
    assert!(shared.iter().all(|(_, few)| spread.iter().all(|(_, many)| few.calls() < many.calls())));
    assert!(std::fs::read_to_string(picture).unwrap().contains("<polygon"));
}

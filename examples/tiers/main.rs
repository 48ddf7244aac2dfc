//! Whether a service of three tiers comes back from an outage, with and without a guard and budgets, on virtual time.
//!
//! `cargo run --release --features full --example tiers -- retry-runtime/docs/tiers.svg`

mod chart;
mod simulation;

use std::{path::Path, time::Duration};

use retry_runtime::{Backoff, ConfigError, RetryBudget, RetryTemplate};
use simulation::{Report, Tiers, simulate};

/// Each tier makes 3 attempts, and the innermost gives a query 200 ms.
fn tiers(has_guard: bool, has_budgets: bool) -> Result<Tiers, ConfigError> {
    let tier = || {
        let backoff = Backoff::fixed().delay(Duration::from_millis(50)).multiplier(2.0);
        let tier = RetryTemplate::for_errors().max_attempts(3).backoff(backoff).guard_nested(has_guard);
        let budget = RetryBudget::builder().share(0.1).build()?;
        Ok::<_, ConfigError>(if has_budgets { tier.budget(budget) } else { tier })
    };
    Ok([tier()?.build()?, tier()?.build()?, tier()?.attempt_timeout(Duration::from_millis(200)).build()?])
}

async fn run(picture: &Path) -> anyhow::Result<Vec<(&'static str, Report)>> {
    let policies = [
        ("plain retries", tiers(false, false)?),
        ("guard", tiers(true, false)?),
        ("budgets", tiers(false, true)?),
        ("guard + budgets", tiers(true, true)?),
    ];
    println!("| Policy | Most queries in a second | Recovers |\n|---|--:|--:|");
    let mut reports = Vec::new();
    for (name, tiers) in policies {
        let report = simulate(tiers).await;
        let recovery = report.recovered_after().map_or("no".into(), |seconds| format!("after {seconds} s"));
        println!("| {name} | {} | {recovery} |", report.queries.iter().max().unwrap_or(&0));
        reports.push((name, report));
    }
    chart::draw(picture, &reports)?;
    println!("\nThe picture is {}", picture.display());
    Ok(reports)
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> anyhow::Result<()> {
    let picture = std::env::args_os().nth(1).map_or_else(|| std::env::temp_dir().join("tiers.svg"), Into::into);
    run(&picture).await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn only_the_guard_with_budgets_recovers() {
    let picture = tempfile::NamedTempFile::new().unwrap();
    let reports = run(picture.path()).await.unwrap();
    for (name, report) in &reports[..3] {
        assert_eq!(report.failures[..5], [0; 5], "{name}");
        assert_eq!(report.successes[6..], [0; 34], "{name}");
    }
    assert!(reports[3].1.recovered_after().is_some_and(|seconds| seconds <= 15));
    assert!(std::fs::read_to_string(picture).unwrap().contains("<polygon"));
}

//! What hedging does to the slowest calls, on virtual time.
//!
//! `cargo run --release --features full --example tail -- retry-runtime/docs/tail.svg`

mod chart;

use std::{io, path::Path, sync::Arc, time::Duration};

use retry_examples::long_tail::{LongTail, Report};
use retry_runtime::{Hedge, RetryTemplate};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

const CALLS: u32 = 30_000;
const BETWEEN_CALLS: Duration = Duration::from_millis(2);

async fn simulate(template: &RetryTemplate) -> io::Result<Report> {
    let (service, mut calls) = (Arc::new(LongTail::new()), JoinSet::new());
    for _ in 0..CALLS {
        let (template, service) = (template.clone(), Arc::clone(&service));
        calls.spawn(async move {
            let start = Instant::now();
            let request = || async {
                sleep(service.next_latency()).await;
                io::Result::Ok(())
            };
            template.execute_async(request).await.map(|()| start.elapsed())
        });
        sleep(BETWEEN_CALLS).await;
    }
    let latencies = calls.join_all().await.into_iter().collect::<io::Result<_>>()?;
    Ok(Report::new(latencies, service.requests()))
}

async fn run(picture: &Path) -> anyhow::Result<Vec<(&'static str, Report)>> {
    let clients = [
        ("no hedging", RetryTemplate::builder()),
        ("hedge()", RetryTemplate::builder().hedge(Hedge::new())),
        ("hedge(after = 50)", RetryTemplate::builder().hedge(Hedge::new().after(Duration::from_millis(50)))),
    ];
    println!("{}", Report::HEADING);
    let mut reports = Vec::new();
    for (name, builder) in clients {
        let report = simulate(&builder.build()?).await?;
        report.print_row(name);
        reports.push((name, report));
    }
    chart::draw(picture, &reports)?;
    println!("\nThe picture is {}", picture.display());
    Ok(reports)
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> anyhow::Result<()> {
    let picture = std::env::args_os().nth(1).map_or_else(|| std::env::temp_dir().join("tail.svg"), Into::into);
    run(&picture).await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn hedging_cuts_the_tail_for_little_load() {
    let picture = tempfile::NamedTempFile::new().unwrap();
    let reports = run(picture.path()).await.unwrap();
    assert_eq!(reports[0].1.one_in(1000), Duration::from_millis(1800));
    for (name, report) in &reports[1..] {
        assert!(report.one_in(1000) < Duration::from_millis(90) && report.extra_load <= 5.0, "{name}");
    }
    assert!(std::fs::read_to_string(picture).unwrap().contains("<polyline"));
}

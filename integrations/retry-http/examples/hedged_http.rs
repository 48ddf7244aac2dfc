//! Hedging against a real HTTP server on loopback, beside tower's. The server is healthy, and then ten times slower.
//!
//! `cargo run --release -p retry-http --example hedged_http` takes four minutes.

#[path = "support/http.rs"]
mod http;

use std::{sync::Arc, time::Duration};

use axum::{Router, extract::Path, routing::get};
use retry_examples::long_tail::{LongTail, Report};
use retry_runtime::retryable;
use tokio::{task::JoinSet, time::Instant};
use tower::{BoxError, Service, ServiceExt, service_fn};

const BETWEEN_CALLS: Duration = Duration::from_millis(2);

#[retryable(hedge())]
async fn hedged_fetch(client: &reqwest::Client, url: &str) -> reqwest::Result<()> {
    fetch(client, url).await
}

async fn fetch(client: &reqwest::Client, url: &str) -> reqwest::Result<()> {
    client.get(url).send().await?.error_for_status().map(drop)
}

/// Lets tower hedge every request.
#[derive(Clone)]
struct Always;

impl tower::hedge::Policy<String> for Always {
    fn clone_request(&self, url: &String) -> Option<String> {
        Some(url.clone())
    }

    fn can_retry(&self, _: &String) -> bool {
        true
    }
}

/// Makes `calls` calls to a healthy server, and then as many to the same one slowed down.
async fn measure<S>(mut client: S, calls: u32) -> Result<Vec<Report>, BoxError>
where
    S: Service<String, Response = (), Error: Into<BoxError>, Future: Send + 'static>,
{
    let service = Arc::new(LongTail::new());
    let for_handler = Arc::clone(&service);
    let handler = move |Path(slowdown): Path<u32>| tokio::time::sleep(for_handler.next_latency() * slowdown);
    let url = http::serve(Router::new().route("/{slowdown}", get(handler))).await?;

    let mut reports = Vec::new();
    for slowdown in [1, 10] {
        let (earlier_requests, mut running) = (service.requests(), JoinSet::new());
        let mut arrivals = tokio::time::interval(BETWEEN_CALLS);
        for _ in 0..calls {
            arrivals.tick().await;
            let start = Instant::now();
            let reply = client.ready().await.map_err(Into::into)?.call(format!("{url}/{slowdown}"));
            running.spawn(async move { reply.await.map(|()| start.elapsed()).map_err(Into::into) });
        }
        let latencies = running.join_all().await.into_iter().collect::<Result<_, BoxError>>()?;
        reports.push(Report::new(latencies, service.requests() - earlier_requests));
    }
    Ok(reports)
}

async fn run(calls: u32) -> Result<[(&'static str, Vec<Report>); 3], BoxError> {
    let client = http::client()?;
    let for_plain = client.clone();
    let plain = service_fn(move |url: String| {
        let client = for_plain.clone();
        async move { fetch(&client, &url).await }
    });
    let ours = service_fn(move |url: String| {
        let client = client.clone();
        async move { hedged_fetch(&client, &url).await }
    });
    // The 95th percentile of the last period, to match our default `extra_load`.
    let towers = || tower::hedge::Hedge::new(plain.clone(), Always, 20, 0.95, Duration::from_secs(2));
    Ok([
        ("no hedging", measure(plain.clone(), calls).await?),
        ("hedge()", measure(ours, calls).await?),
        ("tower's hedge", measure(towers(), calls).await?),
    ])
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let clients = run(15_000).await?;
    for (phase, title) in ["Healthy", "Ten times slower"].iter().enumerate() {
        println!("\n{title}\n\n{}", Report::HEADING);
        for (name, reports) in &clients {
            reports[phase].print_row(name);
        }
    }
    Ok(())
}

/// A short run, which counts requests and leaves the times to `main`.
#[tokio::test]
async fn a_server_that_slows_down_gets_hedges_within_the_cap() {
    let [(_, plain), (_, ours), _] = run(40).await.unwrap();
    assert!(plain.iter().all(|report| report.extra_load == 0.0));
    let hedges = (ours[0].extra_load + ours[1].extra_load) * 40.0 / 100.0;
    assert!((1.0..=10.0 + 4.0).contains(&hedges), "{hedges}");
}

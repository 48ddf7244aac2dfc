//! reqwest, honouring 429 and `Retry-After`.

#[path = "support/http.rs"]
mod http;
#[path = "support/narrator.rs"]
mod narrator;

use std::time::{Duration, Instant};

use axum::{Router, http::header::RETRY_AFTER, response::IntoResponse, routing::get};
use narrator::Narrator;
use reqwest::{Client, Response, StatusCode};
use retry_runtime::{parse_retry_after, retryable};

fn hint(response: &Response) -> Option<Duration> {
    parse_retry_after(response.headers().get(RETRY_AFTER)?.to_str().ok()?)
}

/// To reqwest a 429 is an `Ok`, so `until` decides which responses are worth another try.
#[retryable(
    max_attempts = 2,
    when = |error| error.is_connect() || error.is_timeout(),
    until = |response| response.status() != StatusCode::TOO_MANY_REQUESTS && !response.status().is_server_error(),
    retry_after_ok = hint,
    backoff(delay = "50ms", jitter = equal),
    listeners = [Narrator],
)]
async fn fetch(client: &Client, url: &str) -> reqwest::Result<Response> {
    client.get(url).send().await
}

async fn run() -> anyhow::Result<StatusCode> {
    let opens = Instant::now() + Duration::from_millis(900);
    let limited = move || async move {
        if Instant::now() < opens {
            (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, "1")]).into_response()
        } else {
            "the report".into_response()
        }
    };
    let url = http::serve(Router::new().route("/", get(limited))).await?;
    println!("GET {url}");
    let status = fetch(&http::client()?, &url).await?.status();
    println!("{status}");
    Ok(status)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    run().await.map(drop)
}

#[tokio::test]
async fn its_one_retry_comes_late_enough() {
    assert_eq!(run().await.unwrap(), StatusCode::OK);
}

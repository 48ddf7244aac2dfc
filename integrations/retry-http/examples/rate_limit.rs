//! reqwest, honouring 429 and `Retry-After`.

#[path = "support/http.rs"]
mod http;

use std::time::{Duration, Instant};

use axum::{Router, http::header::RETRY_AFTER, response::IntoResponse, routing::get};
use reqwest::StatusCode;
use retry_examples::Narrator;
use retry_http::{HttpRetry, SendRetrying};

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

    let policy = HttpRetry::new(HttpRetry::template_builder().max_attempts(2).listener(Narrator).build()?);
    println!("GET {url}");
    let status = http::client()?.get(&url).send_retrying(&policy).await?.status();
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

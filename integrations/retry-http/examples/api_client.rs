//! An API client: defaults for all its methods, a token that is refreshed after a 401, and settings that are reloaded.

#[path = "support/http.rs"]
mod http;

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use axum::{
    Router,
    extract::State,
    http::HeaderMap,
    routing::{get, post},
};
use reqwest::{RequestBuilder, StatusCode};
use retry_runtime::{Backoff, RetryError, RetryTemplate, enable_retry, retryable};

#[derive(Debug, thiserror::Error)]
enum ApiError {
    #[error("status {0}")]
    Status(u16),
    #[error("no answer")]
    Network(#[from] reqwest::Error),
    #[error(transparent)]
    Retry(#[from] RetryError),
    #[error("{last} ({tried})")]
    GaveUp { last: Box<ApiError>, tried: String },
}

struct Client {
    http: reqwest::Client,
    url: String,
    token: String,
    retry: RetryTemplate<ApiError>,
}

#[enable_retry(
    template = self.retry,
    include = [ApiError::Network, ApiError::Status(401 | 503)],
    before_retry = |error| self.refresh_token(error).await,
    on_give_up = |last, ctx| ApiError::GaveUp { last: last.into(), tried: format!("attempts: {}", ctx.attempt()) },
)]
impl Client {
    #[retryable]
    async fn orders(&mut self) -> Result<String, ApiError> {
        self.send(self.http.get(format!("{}/orders", self.url))).await
    }

    #[retryable(max_attempts = 4)]
    async fn report(&mut self) -> Result<String, ApiError> {
        self.send(self.http.get(format!("{}/report", self.url))).await
    }

    /// Without an answer the order may have been placed, so it is not sent again.
    #[retryable(attempt_timeout = "1s", in_doubt = ApiError::Network)]
    async fn place_order(&mut self) -> Result<String, ApiError> {
        self.send(self.http.post(format!("{}/orders", self.url))).await
    }

    async fn refresh_token(&mut self, error: &ApiError) -> Result<(), ApiError> {
        if matches!(error, ApiError::Status(401)) {
            self.token = self.send(self.http.post(format!("{}/token", self.url))).await?;
            println!("signed in again");
        }
        Ok(())
    }

    async fn send(&self, request: RequestBuilder) -> Result<String, ApiError> {
        let response = request.bearer_auth(&self.token).send().await?;
        match response.status() {
            StatusCode::OK => Ok(response.text().await?),
            status => Err(ApiError::Status(status.as_u16())),
        }
    }
}

/// Its report is always down, and it takes an order but never answers.
fn shop(orders: Arc<AtomicU32>) -> Router {
    async fn list(State(orders): State<Arc<AtomicU32>>, headers: HeaderMap) -> Result<String, StatusCode> {
        let is_signed_in = headers.get("authorization").is_some_and(|token| token == "Bearer fresh");
        is_signed_in.then(|| format!("{} placed", orders.load(SeqCst))).ok_or(StatusCode::UNAUTHORIZED)
    }
    async fn place(State(orders): State<Arc<AtomicU32>>) {
        orders.fetch_add(1, SeqCst);
        std::future::pending::<()>().await;
    }
    Router::new()
        .route("/token", post("fresh"))
        .route("/orders", get(list).post(place))
        .route("/report", get(StatusCode::SERVICE_UNAVAILABLE))
        .with_state(orders)
}

async fn run() -> anyhow::Result<Vec<String>> {
    let retry = RetryTemplate::for_errors().backoff(Backoff::exponential_random()).build()?;
    let url = http::serve(shop(Arc::default())).await?;
    let mut client = Client { http: http::client()?, url, token: "expired".to_owned(), retry: retry.clone() };
    let mut results = vec![client.orders().await, client.place_order().await];

    // A service would read these from a file that it watches.
    for config in [r#"backoff.delay = "5ms""#, "max_attempts = 1"] {
        retry.reload(&toml::from_str(config)?)?;
        results.push(client.report().await);
    }
    results.push(client.orders().await);
    Ok(results.into_iter().map(|result| result.unwrap_or_else(|error| error.to_string())).collect())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    println!("{}", run().await?.join("\n"));
    Ok(())
}

#[tokio::test]
async fn it_signs_in_orders_once_and_obeys_the_kill_switch() {
    let expected = [
        "0 placed",
        "the attempt timed out (attempts: 1)",
        "status 503 (attempts: 4)",
        "status 503 (attempts: 1)",
        "1 placed",
    ];
    assert_eq!(run().await.unwrap(), expected);
}

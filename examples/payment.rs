//! Paying through a flaky HTTP gateway, with a fallback for each of two kinds of error.

#[path = "support/http.rs"]
mod http;
#[path = "support/narrator.rs"]
mod narrator;

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use axum::{
    Router,
    extract::{Path, State},
    http::StatusCode,
    routing::post,
};
use narrator::Narrator;
use retry_runtime::{enable_retry, recover, retryable};

#[derive(Debug, thiserror::Error)]
enum PayError {
    #[error("the gateway answered {0}")]
    Unavailable(StatusCode),
    #[error("the card was declined")]
    Declined,
    #[error("no answer from the gateway")]
    Network(#[from] reqwest::Error),
}

#[derive(Debug, PartialEq)]
enum Outcome {
    Paid { receipt: String },
    Parked,
    AskedForAnotherCard,
}

struct Payments {
    client: reqwest::Client,
    gateway: String,
    parked: Vec<u32>,
}

#[enable_retry]
impl Payments {
    #[retryable(
        include = [PayError::Unavailable, PayError::Network],
        max_attempts = 3,
        backoff(delay = 100, multiplier = 2, max_delay = 10_000, random = true),
        listeners = [Narrator],
    )]
    async fn pay(&mut self, order: u32) -> Result<Outcome, PayError> {
        let response = self.client.post(format!("{}/orders/{order}", self.gateway)).send().await?;
        match response.status() {
            StatusCode::OK => Ok(Outcome::Paid { receipt: response.text().await? }),
            StatusCode::PAYMENT_REQUIRED => Err(PayError::Declined),
            status => Err(PayError::Unavailable(status)),
        }
    }

    #[recover(PayError::Unavailable)]
    fn park(&mut self, error: &PayError, order: u32) -> Outcome {
        println!("  recover: parking order {order}, since {error}");
        self.parked.push(order);
        Outcome::Parked
    }

    #[recover(PayError::Declined)]
    fn ask_for_another_card() -> Outcome {
        println!("  recover: asking for another card");
        Outcome::AskedForAnotherCard
    }
}

/// Order 1 goes through on the third request, order 2 never does, and order 3 is declined.
async fn gateway(State(requests): State<Arc<AtomicU32>>, Path(order): Path<u32>) -> (StatusCode, String) {
    match order {
        1 if requests.fetch_add(1, Ordering::Relaxed) >= 2 => (StatusCode::OK, format!("receipt-{order}")),
        3 => (StatusCode::PAYMENT_REQUIRED, String::new()),
        _ => (StatusCode::SERVICE_UNAVAILABLE, String::new()),
    }
}

async fn run() -> anyhow::Result<Vec<Outcome>> {
    let gateway = http::serve(Router::new().route("/orders/{order}", post(gateway)).with_state(Arc::default())).await?;
    let mut payments = Payments { client: http::client()?, gateway, parked: Vec::new() };
    let mut outcomes = Vec::new();
    for order in 1..=3 {
        println!("order {order}");
        let outcome = payments.pay(order).await?;
        println!("  {outcome:?}");
        outcomes.push(outcome);
    }
    println!("parked for later: {:?}", payments.parked);
    Ok(outcomes)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    run().await.map(drop)
}

#[tokio::test]
async fn one_order_is_paid_and_each_fallback_fires() {
    assert_eq!(
        run().await.unwrap(),
        [Outcome::Paid { receipt: "receipt-1".into() }, Outcome::Parked, Outcome::AskedForAnotherCard]
    );
}

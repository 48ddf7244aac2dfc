//! A payment endpoint that a double click cannot make charge twice.
//!
//! Records are kept in memory, or in Redis: `cargo run --example double_click -- redis://127.0.0.1`

#[path = "support/http.rs"]
mod http;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use retry_runtime::{
    RetryError, StoreErrorKind,
    idempotency::{self, IdempotencyStore, MemoryStore, RedisStore, Settlement},
    redis, retryable,
};
use tokio::task::JoinSet;

/// A real shop would take this from the customer's session.
const ACCOUNT: u32 = 42;
/// The bank takes this amount, but its answer is lost.
const UNLUCKY_CENTS: u32 = 1313;

#[derive(Debug, thiserror::Error)]
enum PayError {
    #[error("the bank did not answer")]
    BankTimeout,
    #[error("{0}")]
    Retry(#[from] RetryError),
}

struct Shop {
    store: Arc<dyn IdempotencyStore>,
    /// The bank's ledger: the key of each charge.
    charges: Mutex<Vec<(u32, Option<String>)>>,
}

impl Shop {
    /// The key has the account in it, so that no customer can get another's receipt. A missing header is refused.
    #[retryable(idempotent(key = (account, header), store = self.store, name = "payment", fingerprint = cents, wait = "5s", in_doubt = PayError::BankTimeout))]
    async fn pay(&self, account: u32, header: Option<&str>, cents: u32) -> Result<String, PayError> {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let mut charges = self.charges.lock().unwrap();
        charges.push((account, header.map(str::to_owned)));
        if cents == UNLUCKY_CENTS { Err(PayError::BankTimeout) } else { Ok(format!("receipt {}", charges.len())) }
    }

    /// Asks the bank what became of an order in doubt.
    fn reconcile(&self, account: u32, header: &str) -> anyhow::Result<Settlement> {
        let key = (account, Some(header.to_owned()));
        let position = self.charges.lock().unwrap().iter().position(|charged| *charged == key);
        Ok(match position {
            Some(index) => self.store.settle_as_done("payment", key, &format!("receipt {}", index + 1))?,
            None => self.store.settle_as_failed("payment", key)?,
        })
    }
}

async fn payments(State(shop): State<Arc<Shop>>, headers: HeaderMap, Json(cents): Json<u32>) -> (StatusCode, String) {
    let header = headers.get("Idempotency-Key").and_then(|header| header.to_str().ok());
    match shop.pay(ACCOUNT, header, cents).await {
        Ok(receipt) => (StatusCode::OK, receipt),
        Err(error) => {
            let status = match &error {
                PayError::BankTimeout => StatusCode::GATEWAY_TIMEOUT,
                PayError::Retry(RetryError::InProgress | RetryError::InDoubt) => StatusCode::CONFLICT,
                PayError::Retry(RetryError::KeyReused) => StatusCode::UNPROCESSABLE_ENTITY,
                PayError::Retry(RetryError::Store(error)) if error.kind() == StoreErrorKind::InvalidKey => {
                    StatusCode::BAD_REQUEST
                }
                PayError::Retry(_) => StatusCode::SERVICE_UNAVAILABLE,
            };
            (status, error.to_string())
        }
    }
}

async fn run(store: Arc<dyn IdempotencyStore>) -> anyhow::Result<(Vec<String>, usize)> {
    let shop = Arc::new(Shop { store, charges: Mutex::default() });
    let url = http::serve(Router::new().route("/", post(payments)).with_state(Arc::clone(&shop))).await?;
    let client = http::client()?;
    let click = |key: &str, cents: u32| {
        let request = client.post(&url).header("Idempotency-Key", key).json(&cents);
        async move {
            let response = request.send().await?;
            let answer = format!("{} {}", response.status().as_u16(), response.text().await?);
            println!("  {answer}");
            reqwest::Result::Ok(answer)
        }
    };
    // New keys for each run, since Redis remembers the last.
    let [first, second] = [(); 2].map(|()| format!("order-{:x}", rand::random::<u64>()));

    println!("five clicks at once");
    let mut answers = (0..5).map(|_| click(&first, 1999)).collect::<JoinSet<_>>().join_all().await;
    println!("the same key for another amount");
    answers.push(click(&first, 5).await);
    println!("an order whose answer is lost, and a second click");
    answers.extend([click(&second, UNLUCKY_CENTS).await, click(&second, UNLUCKY_CENTS).await]);
    println!("settlement with the bank: {:?}; a third click", shop.reconcile(ACCOUNT, &second)?);
    answers.push(click(&second, UNLUCKY_CENTS).await);
    println!("a click with an empty key");
    answers.push(click("", 1999).await);

    // A save that has failed is tried again in the background, so a program waits for those before it ends.
    idempotency::flush(&shop.store)?;
    let charges = shop.charges.lock().unwrap().len();
    println!("{charges} charges for 2 orders");
    Ok((answers.into_iter().collect::<Result<_, _>>()?, charges))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let store: Arc<dyn IdempotencyStore> = match std::env::args().nth(1) {
        Some(url) => Arc::new(RedisStore::new(redis::Client::open(url)?)),
        None => Arc::new(MemoryStore::new()),
    };
    run(store).await.map(drop)
}

#[tokio::test]
async fn each_order_is_charged_once() {
    let (answers, charges) = run(Arc::new(MemoryStore::new())).await.unwrap();
    assert_eq!(answers[..5], ["200 receipt 1"; 5]);
    assert_eq!(answers[5..8].iter().map(|answer| &answer[..3]).collect::<Vec<_>>(), ["422", "504", "409"]);
    assert_eq!((answers[8].as_str(), charges), ("200 receipt 2", 2));
    assert_eq!(answers[9], "400 idempotency store: part 2 of the key is missing or empty");
}

//! A payment endpoint that a double click cannot make charge twice.
//!
//! Records are kept in memory, or in a Redis with `appendonly yes`:
//! `cargo run -p retry-http --example double_click -- redis://127.0.0.1`

#[path = "support/http.rs"]
mod http;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::{Json, Router, extract::State, routing::post};
use retry_http::{HttpRetry, IdempotencyLayer, SendRetrying};
use retry_runtime::{
    idempotency::{MemoryStore, RedisStore, Store},
    redis,
};
use tokio::task::JoinSet;

/// The handler knows nothing of keys.
async fn pay(State(charges): State<Arc<AtomicU32>>, Json(cents): Json<u32>) -> String {
    tokio::time::sleep(Duration::from_millis(100)).await;
    format!("receipt {} for {cents} cents", charges.fetch_add(1, SeqCst) + 1)
}

async fn run(store: Store) -> anyhow::Result<(Vec<String>, u32)> {
    // A real shop would take the account from the customer's session.
    let layer = IdempotencyLayer::new(store.clone(), "payment", |_| Some("account 42".into())).require_key(true);
    let charges = Arc::new(AtomicU32::new(0));
    let url = http::serve(Router::new().route("/", post(pay)).layer(layer).with_state(Arc::clone(&charges))).await?;

    // A click that comes while the first is running gets a 409, and the client retries that.
    let (client, policy) = (http::client()?, HttpRetry::default());
    let click = |key: &str, cents: u32| {
        let sending = client.post(&url).header("Idempotency-Key", key).json(&cents).send_retrying(&policy);
        async move {
            let response = sending.await?;
            let answer = format!("{} {}", response.status().as_u16(), response.text().await?);
            println!("  {answer}");
            anyhow::Ok(answer)
        }
    };
    // New keys for each run, since Redis remembers the last.
    let [first, second] = [(); 2].map(|()| format!("order-{:x}", rand::random::<u64>()));

    println!("five clicks at once");
    let mut answers = (0..5).map(|_| click(&first, 1999)).collect::<JoinSet<_>>().join_all().await;
    println!("the same key for another amount; an empty key; another order");
    answers.extend([click(&first, 5).await, click("", 1999).await, click(&second, 500).await]);

    // A save that has failed is tried again in the background, so a program waits for those before it ends.
    store.flush_async().await?;
    println!("{} charges for 2 orders", charges.load(SeqCst));
    Ok((answers.into_iter().collect::<Result<_, _>>()?, charges.load(SeqCst)))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match std::env::args().nth(1) {
        Some(url) => run(RedisStore::new(redis::Client::open(url)?).into()).await.map(drop),
        None => run(MemoryStore::new().into()).await.map(drop),
    }
}

#[tokio::test]
async fn each_order_is_charged_once() {
    let (answers, charges) = run(MemoryStore::new().into()).await.unwrap();
    assert_eq!(answers[..5], ["200 receipt 1 for 1999 cents"; 5]);
    assert_eq!([&answers[5][..3], &answers[6][..3], &answers[7]], ["422", "400", "200 receipt 2 for 500 cents"]);
    assert_eq!(charges, 2);
}

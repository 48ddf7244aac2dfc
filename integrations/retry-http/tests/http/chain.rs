//! Three services in a chain, each of which retries its call to the next.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use axum::{Router, routing::get};
use http::{Request, StatusCode};
use retry_http::{GuardLayer, IdempotencyLayer, SendRetrying};
use retry_runtime::{RetryScope, idempotency::MemoryStore, retryable};
use tower::ServiceExt;

use crate::support::{Client, at_once, ms, policy, request, reqwest_client, serve};

/// A service that answers 502 unless the one at `next` answers well.
fn forwarding_to(next: String) -> Router {
    let (client, policy) = (reqwest_client().build().unwrap(), policy(at_once()));
    let handler = move || async move {
        match client.get(next).send_retrying(&policy).await {
            Ok(response) if response.status().is_success() => StatusCode::OK,
            _ => StatusCode::BAD_GATEWAY,
        }
    };
    Router::new().route("/", get(handler))
}

#[tokio::test]
async fn a_dead_leaf_gets_3_requests_and_not_27() {
    for (is_guarded, expected) in [(false, 27), (true, 3)] {
        let requests = Arc::new(AtomicU32::new(0));
        let counter = Arc::clone(&requests);
        let leaf = get(move || async move {
            counter.fetch_add(1, SeqCst);
            StatusCode::SERVICE_UNAVAILABLE
        });
        let guarded = |app: Router| if is_guarded { app.layer(GuardLayer::new()) } else { app };
        let mut url = serve(guarded(Router::new().route("/", leaf))).await;
        for _ in 0..2 {
            url = serve(guarded(forwarding_to(url))).await;
        }
        assert_eq!(Client::Reqwest.send(&policy(at_once()), "GET", &url).await.unwrap().status(), 502);
        assert_eq!(requests.load(SeqCst), expected);
    }
}

#[retryable(backoff(delay = "1s"), context = ctx)]
async fn query() -> Result<(), u32> {
    Err(ctx.attempt())
}

async fn should_retry(layer: GuardLayer, handler: axum::routing::MethodRouter) -> Option<String> {
    let app = Router::new().route("/", handler).layer(layer);
    let response = app.oneshot(Request::new(String::new())).await.unwrap();
    response.headers().get("x-should-retry").map(|value| value.to_str().unwrap().to_owned())
}

#[tokio::test(start_paused = true)]
async fn only_a_5xx_after_a_give_up_is_marked() {
    const FAILED: StatusCode = StatusCode::INTERNAL_SERVER_ERROR;
    let cases = [
        (get(async || query().await.map_err(|_| FAILED)), Some("false")),
        (
            get(async || tokio::spawn(RetryScope::current().run_async(query())).await.unwrap().map_err(|_| FAILED)),
            Some("false"),
        ),
        (get(async || query().await.map_err(|_| (FAILED, [("x-should-retry", "true")]))), Some("true")),
        (get(async || query().await.map_err(|_| StatusCode::NOT_FOUND)), None),
        (get(async || RetryScope::detached().run_async(query()).await.map_err(|_| FAILED)), None),
        (get(FAILED), None),
    ];
    for (number, (handler, expected)) in cases.into_iter().enumerate() {
        assert_eq!(should_retry(GuardLayer::new(), handler).await.as_deref(), expected, "case {number}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_handlers_calls_inherit_its_deadline() {
    let handler = get(async || [("x-should-retry", format!("{:?}", query().await))]);
    assert_eq!(should_retry(GuardLayer::new().timeout(ms(1500)), handler).await.unwrap(), "Err(2)");
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_outlives_its_client_keeps_the_deadline() {
    let (sender, mut outcomes) = tokio::sync::mpsc::unbounded_channel();
    let handler = axum::routing::post(async move || sender.send(query().await).unwrap());
    let once = IdempotencyLayer::new(MemoryStore::new(), "orders", |_| Some("alice".into()));
    let app = Router::new().route("/", handler).layer(once).layer(GuardLayer::new().timeout(ms(1500)));
    tokio::time::timeout(ms(10), app.oneshot(request("POST /|idempotency-key: a"))).await.unwrap_err();
    assert_eq!(outcomes.recv().await, Some(Err(2)));
}

//! `IdempotencyLayer` among other layers and routers, with callers who hang up or take too much.

use std::sync::atomic::Ordering::SeqCst;

use axum::{Router, routing::post};
use futures_util::future::join_all;
use http::HeaderValue;
use retry_http::IdempotencyLayer;
use retry_runtime::idempotency::{Idempotency, MemoryStore};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    idempotent_endpoints::{ask, caller, keyed, layer, send, shop},
    support::ms,
};

const HOUR: u64 = 3_600_000;

async fn hang_up(app: &Router, line: &str) -> Option<String> {
    timeout(ms(50), ask(app, line)).await.ok()
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_waits_ten_seconds_for_the_first() {
    let ((app, shop), line) = (shop(layer()), keyed("/slow"));
    hang_up(&app, &line).await;
    let began = Instant::now();
    assert!(ask(&app, &line).await.starts_with("409") && began.elapsed() == ms(10_000));
    let (second, ()) = tokio::join!(ask(&app, &line), async {
        sleep(ms(9000)).await;
        shop.go.add_permits(1);
    });
    assert_eq!(second, "200 replayed: run 1 of 0 bytes");
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_has_died_is_not_run_again_until_its_ttl_unless_it_is_repeatable() {
    for is_repeatable in [false, true] {
        let ((app, shop), line) = (shop(layer().repeatable(is_repeatable)), keyed("/slow"));
        hang_up(&app, &line).await;
        sleep(ms(23 * HOUR)).await;
        shop.go.add_permits(1);
        if !is_repeatable {
            let answer = ask(&app, &line).await;
            assert!(answer.starts_with("500") && answer.contains("outcome unknown"), "{answer}");
            sleep(ms(2 * HOUR)).await;
        }
        assert_eq!(ask(&app, &line).await, "200: run 2 of 0 bytes");
    }
    let (app, shop) = shop(layer().repeatable(true));
    for app in [app.clone(), app] {
        tokio::spawn(async move { ask(&app, &keyed("/panic")).await }).await.unwrap_err();
    }
    assert_eq!(shop.started.load(SeqCst), 2);
}

#[tokio::test(start_paused = true)]
async fn handlers_whose_client_has_gone_are_bounded_and_one_caller_has_only_half_of_them() {
    let (app, shop) = shop(layer());
    let slow = |key: u32, caller: &str| format!("POST /slow|idempotency-key: {key}|caller: {caller}");
    for key in 0..1000 {
        hang_up(&app, &slow(key, "mallory")).await;
    }
    assert_eq!(shop.started.load(SeqCst), 256);
    assert!(ask(&app, &keyed("/200")).await.starts_with("200"));
    for key in 0..1000 {
        hang_up(&app, &slow(key, &key.to_string())).await;
    }
    assert_eq!(shop.started.load(SeqCst), 1 + 512);
    assert!(hang_up(&app, &slow(0, "bob")).await.unwrap().starts_with("503"));

    sleep(ms(300_001)).await;
    shop.go.add_permits(1000);
    assert!(ask(&app, &slow(0, "bob")).await.starts_with("200"));
    assert_eq!(shop.finished.load(SeqCst), 2);
}

#[tokio::test(start_paused = true)]
async fn the_bounds_on_such_handlers_and_the_ttl_can_be_set() {
    let settings = Idempotency::builder("orders").store(MemoryStore::new()).ttl(ms(HOUR)).build().unwrap();
    let (app, shop) =
        shop(IdempotencyLayer::with_settings(settings, caller).max_abandoned(2).abandoned_timeout(ms(1000)));
    hang_up(&app, &keyed("/slow")).await;
    assert!(ask(&app, "POST /200|idempotency-key: b").await.starts_with("503"));
    sleep(ms(1001)).await;
    shop.go.add_permits(1);
    assert!(ask(&app, &keyed("/slow")).await.starts_with("500"));
    sleep(ms(2 * HOUR)).await;
    assert_eq!(ask(&app, &keyed("/slow")).await, "200: run 2 of 0 bytes");
}

#[tokio::test]
async fn one_layer_tells_two_nests_apart_and_ignores_the_parameters_of_a_media_type() {
    let once = layer();
    let nested = |text| Router::new().route("/{order}", post(text)).layer(once.clone());
    let app = Router::new().nest("/charges", nested("charged")).nest("/refunds", nested("refunded"));
    assert_eq!(ask(&app, &(keyed("/charges/7") + "|content-type: text/plain")).await, "200: charged");
    assert_eq!(
        ask(&app, &(keyed("/charges/7") + "|content-type: Text/Plain; charset=utf-8")).await,
        "200 replayed: charged"
    );
    assert!(ask(&app, &(keyed("/refunds/7") + "|content-type: text/plain")).await.starts_with("422"));
}

#[tokio::test(start_paused = true)]
async fn one_caller_cannot_use_up_a_memory_store_one_by_one_or_all_at_once() {
    for at_once in [1, 400] {
        let large = || async {
            sleep(ms(10)).await;
            "x".repeat(10_000)
        };
        let once = IdempotencyLayer::new(MemoryStore::with_limits(1_000_000, 1_000_000), "orders", caller);
        let app = Router::new().route("/large", post(large)).route("/order", post("ordered")).layer(once);
        let lines: Vec<_> = (0..401).map(|key| format!("POST /large|idempotency-key: {key}|caller: mallory")).collect();
        for lines in lines[..400].chunks(at_once) {
            join_all(lines.iter().map(|line| send(&app, line, ""))).await;
        }
        assert_eq!(
            (send(&app, &lines[400], "").await.status().as_u16(), send(&app, &lines[0], "").await.status().as_u16()),
            (503, 200)
        );
        for other in 0..100 {
            assert_eq!(ask(&app, &format!("{}|caller: {other}", keyed("/order"))).await, "200: ordered");
        }
    }
}

#[tokio::test]
async fn its_own_errors_have_a_challenge_and_the_body_that_the_server_chooses() {
    let line = keyed("/200") + "|caller: nobody";
    assert_eq!(send(&shop(layer()).0, &line, "").await.headers()["www-authenticate"], "Bearer");
    let (basic, text) = (HeaderValue::from_static("Basic"), HeaderValue::from_static("text/plain"));
    let (app, _) = shop(layer().challenge(basic).error_body(text, |status, message| format!("{status}! {message}")));
    let response = send(&app, &line, "").await;
    assert!(response.headers()["www-authenticate"] == "Basic" && response.headers()["content-type"] == "text/plain");
    assert_eq!(ask(&app, &line).await, "401: 401 Unauthorized! an Idempotency-Key needs a known caller");
}

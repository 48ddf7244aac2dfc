//! `IdempotencyLayer` in front of axum's handlers.

use std::{
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
};

use axum::{
    Extension, Router,
    body::Body,
    extract::{Path, State},
    response::{AppendHeaders, IntoResponse, Response},
    routing::any,
};
use bytes::Bytes;
use futures_util::stream;
use http::{HeaderMap, Request, StatusCode, request::Parts};
use http_body_util::BodyExt;
use retry_http::{IdempotencyLayer, NotExecuted};
use retry_runtime::{
    StoreError,
    idempotency::{Idempotency, IdempotencyStore, MemoryStore, Store, Swap, Swapped},
};
use tokio::{io::AsyncWriteExt, sync::Semaphore};
use tower::{Layer, ServiceExt};

use crate::support::{Client, at_once, eventually, policy, request, serve};

pub struct Shop {
    pub started: AtomicU32,
    pub finished: AtomicU32,
    /// `/slow` takes one of these.
    pub go: Semaphore,
}

async fn handle(State(shop): State<Arc<Shop>>, Path(what): Path<String>, body: Bytes) -> Response {
    let receipt = format!("run {} of {} bytes", shop.started.fetch_add(1, SeqCst) + 1, body.len());
    let pieces = |count| (0..count).map(|_| io::Result::Ok(vec![b'x'; 1000]));
    let response = match what.as_str() {
        "panic" => panic!("the handler has a bug"),
        "slow" => shop.go.acquire().await.map(|_| receipt).unwrap().into_response(),
        "skip" => (StatusCode::SERVICE_UNAVAILABLE, Extension(NotExecuted), receipt).into_response(),
        "again" => (StatusCode::INTERNAL_SERVER_ERROR, [("x-should-retry", "true")], receipt).into_response(),
        "largest" => Body::from_stream(stream::iter(pieces(1000))).into_response(),
        "huge" => Body::from_stream(stream::iter(pieces(3000))).into_response(),
        "broken" => Body::from_stream(stream::iter(pieces(1).chain([Err(io::Error::other("gone"))]))).into_response(),
        "trailers" => {
            let trailers = HeaderMap::from_iter([("checksum".parse().unwrap(), 7.into())]);
            Body::new(Body::from(receipt).with_trailers(async { Some(Ok(trailers)) })).into_response()
        }
        status => {
            let headers = AppendHeaders([("set-cookie", "session=1"), ("link", "a"), ("link", "b")]);
            (status.parse::<StatusCode>().unwrap(), headers, receipt).into_response()
        }
    };
    shop.finished.fetch_add(1, SeqCst);
    response
}

pub fn caller(request: &Parts) -> Option<String> {
    let name = request.headers.get("caller").map_or("alice", |name| name.to_str().unwrap());
    (name != "nobody").then(|| name.to_owned())
}

pub fn layer() -> IdempotencyLayer {
    IdempotencyLayer::new(MemoryStore::new(), "orders", caller)
}

fn layer_on(store: impl Into<Store>) -> IdempotencyLayer {
    IdempotencyLayer::with_settings(Idempotency::builder("orders").store(store).build().unwrap(), caller)
}

pub fn shop(layer: IdempotencyLayer) -> (Router, Arc<Shop>) {
    let shop = Arc::new(Shop { started: 0.into(), finished: 0.into(), go: Semaphore::new(0) });
    (Router::new().route("/{what}", any(handle)).with_state(Arc::clone(&shop)).layer(layer), shop)
}

pub fn keyed(target: &str) -> String {
    format!("POST {target}|idempotency-key: a")
}

pub async fn send(app: &Router, line: &str, body: impl Into<Body>) -> Response {
    app.clone().oneshot(request(line).map(|_| body.into())).await.unwrap()
}

/// The status, `replayed` if it says so, and the body.
async fn summary(response: Response) -> String {
    let replayed =
        if response.headers().get("idempotent-replayed").is_some_and(|it| it == "true") { " replayed" } else { "" };
    let status = response.status().as_u16();
    format!("{status}{replayed}: {}", String::from_utf8_lossy(&response.collect().await.unwrap().to_bytes()))
}

pub async fn ask(app: &Router, line: &str) -> String {
    summary(send(app, line, "").await).await
}

#[tokio::test]
async fn a_replay_has_all_but_the_cookies() {
    let (app, _) = shop(layer());
    let (first, second) = (send(&app, &keyed("/201"), "order").await, send(&app, &keyed("/201"), "order").await);
    let mut expected = first.headers().clone();
    assert_eq!(expected.remove("set-cookie").unwrap(), "session=1");
    expected.insert("idempotent-replayed", "true".parse().unwrap());
    assert_eq!(second.headers(), &expected);
    assert_eq!(second.headers().get_all("link").iter().collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!(
        [summary(first).await, summary(second).await],
        ["201: run 1 of 5 bytes", "201 replayed: run 1 of 5 bytes"]
    );

    for _ in 0..2 {
        let body = send(&app, "POST /trailers|idempotency-key: b", "").await.collect().await.unwrap();
        assert_eq!(body.trailers().unwrap()["checksum"], "7");
    }
}

#[tokio::test]
async fn which_responses_are_kept() {
    for (target, second) in [
        ("/400", "400 replayed: run 1"),
        ("/500", "500 replayed: run 1"),
        ("/408", "408 replayed: run 1"),
        ("/401", "401: run 2"),
        ("/403", "403: run 2"),
        ("/405", "405: run 2"),
        ("/413", "413: run 2"),
        ("/415", "415: run 2"),
        ("/429", "429: run 2"),
        ("/again", "500: run 2"),
        ("/skip", "503: run 2"),
    ] {
        let (app, _) = shop(layer());
        let first = send(&app, &keyed(target), "").await;
        let expected =
            if target == "/again" { Some("true") } else { matches!(target, "/500" | "/408").then_some("false") };
        for name in ["x-should-retry", "stripe-should-retry"] {
            assert_eq!(first.headers().get(name).map(|value| value.to_str().unwrap()), expected, "{target}");
        }
        assert_eq!(ask(&app, &keyed(target)).await, format!("{second} of 0 bytes"));
    }
}

#[tokio::test]
async fn keys_never_cross_callers() {
    let (app, _) = shop(layer());
    let long = "x".repeat(5000);
    for (run, (caller, key)) in [("a", "b:c"), ("a:b", "c"), ("bob", "c"), (&long, "c")].into_iter().enumerate() {
        let line = format!("POST /200|idempotency-key: {key}|caller: {caller}");
        assert_eq!(ask(&app, &line).await, format!("200: run {} of 0 bytes", run + 1));
    }
    for caller in ["nobody", ""] {
        assert!(ask(&app, &format!("{}|caller: {caller}", keyed("/200"))).await.starts_with("401"));
    }
}

#[tokio::test]
async fn the_same_key_for_another_request_is_refused() {
    let (app, shop) = shop(layer());
    send(&app, &keyed("/200?x"), "order").await;
    let others = [
        ("PUT /200?x", "order"),
        ("POST /201?x", "order"),
        ("POST /200?y", "order"),
        ("POST /200", "order"),
        ("POST /200?x", "other"),
        ("POST /200?x|content-type: text/csv", "order"),
    ];
    for (line, body) in others {
        let response = send(&app, &format!("{line}|idempotency-key: a"), body).await;
        assert_eq!(response.headers()["content-type"], "application/problem+json");
        let problem: serde_json::Value = serde_json::from_slice(&response.collect().await.unwrap().to_bytes()).unwrap();
        assert_eq!(problem["status"], 422, "{line}");
    }
    assert_eq!(shop.started.load(SeqCst), 1);
}

#[tokio::test]
async fn how_a_key_may_be_written() {
    let (app, shop) = shop(layer());
    let with_key = async |key: &str| ask(&app, &format!("POST /200|idempotency-key: {key}")).await;
    let longest = "k".repeat(255);
    for (bare, quoted) in [("a", "\"a\""), (r#"b"\ c"#, r#""b\"\\ c""#), (&longest, &format!("\"{longest}\""))] {
        assert!(
            with_key(bare).await.starts_with("200: ") && with_key(quoted).await.starts_with("200 replayed"),
            "{bare}"
        );
    }
    for bad in ["", " ", "\"\"", "\"a", "\"a\"b", r#""\n""#, "é", "a\tb", "a|idempotency-key: a", &"k".repeat(256)] {
        assert!(with_key(bad).await.starts_with("400"), "{bad}");
    }
    assert_eq!(shop.started.load(SeqCst), 3);
}

#[tokio::test]
async fn safe_methods_pass_through_and_so_do_requests_with_no_key_unless_one_is_required() {
    let ((lenient, _), (strict, _)) = (shop(layer()), shop(layer().require_key(true)));
    for run in 1..=2 {
        assert_eq!(ask(&lenient, "POST /200").await, format!("200: run {run} of 0 bytes"));
        assert!(ask(&strict, "POST /200").await.starts_with("400"));
        assert_eq!(ask(&strict, "GET /200|idempotency-key: \"").await, format!("200: run {run} of 0 bytes"));
    }
    for method in ["HEAD", "OPTIONS", "TRACE"] {
        assert!(ask(&strict, &format!("{method} /200|idempotency-key: \"")).await.starts_with("200"), "{method}");
    }
}

#[tokio::test]
async fn a_body_that_is_too_large_or_broken_runs_nothing_and_leaves_the_key_free() {
    let (app, _) = shop(layer());
    let endless = Body::from_stream(stream::repeat_with(|| io::Result::Ok(vec![0; 4096])));
    let broken = Body::from_stream(stream::iter([Ok("half"), Err(io::Error::other("gone"))]));
    for (body, status) in [(endless, 413), (vec![0; (1 << 20) + 1].into(), 413), (broken, 400)] {
        assert_eq!(send(&app, &keyed("/200"), body).await.status(), status);
    }
    assert_eq!(summary(send(&app, &keyed("/200"), vec![0; 1 << 20]).await).await, "200: run 1 of 1048576 bytes");
    assert_eq!(send(&shop(layer().max_body(4)).0, &keyed("/200"), "order").await.status(), 413);
}

#[tokio::test]
async fn a_response_that_cannot_be_kept_still_reaches_its_caller_and_is_not_made_again() {
    const LOST: &str = "500 replayed: {\"status\":500,\"title\":\"the request with this Idempotency-Key has run";
    for (target, length) in
        [("/largest", Some(1_000_000)), ("/huge", Some(3_000_000)), ("/broken", None), ("/panic", None)]
    {
        let (app, shop) = shop(layer());
        let for_first = app.clone();
        let first = tokio::spawn(async move { send(&for_first, &keyed(target), "").await.collect().await }).await;
        assert_eq!(first.as_ref().is_err_and(tokio::task::JoinError::is_panic), target == "/panic");
        assert_eq!(first.ok().and_then(Result::ok).map(|body| body.to_bytes().len()), length);
        let expected = if target == "/largest" { "200 replayed: xxx" } else { LOST };
        assert!(ask(&app, &keyed(target)).await.starts_with(expected) && shop.started.load(SeqCst) == 1, "{target}");
    }
}

#[tokio::test]
async fn an_error_of_the_inner_service_is_passed_on_and_not_run_again() {
    let service = layer().layer(tower::service_fn(async |_: Request<Body>| Err::<Response, _>("no connection")));
    let call = async || service.clone().oneshot(request(&keyed("/")).map(Body::from)).await;
    assert_eq!(call().await.unwrap_err(), "no connection");
    assert_eq!(call().await.unwrap().status(), 500);
}

#[tokio::test]
async fn the_handler_finishes_after_its_client_has_hung_up_and_our_client_waits_for_that() {
    let impatient = Idempotency::builder("orders").store(MemoryStore::new()).wait(std::time::Duration::ZERO);
    let (app, shop) = shop(IdempotencyLayer::with_settings(impatient.build().unwrap(), caller));
    let (for_server, url) = (app.clone(), serve(app).await);
    let mut socket = tokio::net::TcpStream::connect(&url["http://".len()..]).await.unwrap();
    socket.write_all(b"POST /slow HTTP/1.1\r\nhost: shop\r\nidempotency-key: a\r\n\r\n").await.unwrap();
    eventually("it has started", || shop.started.load(SeqCst) == 1).await;
    drop(socket);

    let busy = send(&for_server, &keyed("/slow"), "").await;
    assert_eq!((busy.status().as_u16(), &busy.headers()["retry-after"]), (409, &1.into()));

    let for_hook = Arc::clone(&shop);
    let policy = policy(at_once().before_retry(move |_| for_hook.go.add_permits(1)));
    let again = Request::post(format!("{url}/slow")).header("idempotency-key", "a").body(Bytes::new()).unwrap();
    let response = Client::Reqwest.send_bytes(&policy, again).await.unwrap();
    assert_eq!(summary(response.map(Body::new)).await, "200 replayed: run 1 of 0 bytes");
}

#[tokio::test]
async fn the_handler_finishes_after_its_future_is_dropped() {
    let (app, shop) = shop(layer());
    let line = keyed("/slow");
    tokio::select! {
        _ = ask(&app, &line) => panic!("the handler has not waited"),
        () = eventually("it has started", || shop.started.load(SeqCst) == 1) => {}
    }
    shop.go.add_permits(1);
    eventually("it has finished", || shop.finished.load(SeqCst) == 1).await;
    assert_eq!(ask(&app, &line).await, "200 replayed: run 1 of 0 bytes");
}

#[tokio::test]
async fn without_a_store_or_a_valid_name_nothing_runs() {
    struct Down;
    impl IdempotencyStore for Down {
        fn swap(&self, _: &Swap<'_>) -> Result<Swapped, StoreError> {
            Err(StoreError::new("secret address"))
        }
    }
    let nameless = IdempotencyLayer::new(MemoryStore::new(), "", caller);
    for (layer, status, cause) in [(layer_on(Store::new(Down)), "503", "store"), (nameless, "500", "1 to 256 bytes")] {
        let (app, shop) = shop(layer);
        let answer = ask(&app, &keyed("/200")).await;
        assert!(answer.starts_with(status) && answer.contains(cause) && !answer.contains("secret"), "{answer}");
        assert_eq!(send(&app, &keyed("/200"), "").await.headers().contains_key("retry-after"), status == "503");
        assert_eq!(shop.started.load(SeqCst), 0);
    }
}

/// The files have the records of the releases, and are never edited.
#[tokio::test]
async fn stored_responses_are_read_and_written_as_before() {
    #[derive(Clone, Default)]
    struct Table(Arc<Mutex<std::collections::HashMap<String, Vec<u8>>>>);
    impl IdempotencyStore for Table {
        fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
            let mut records = self.0.lock().unwrap();
            let found = records.get(swap.key()).cloned();
            if !swap.accepts(found.as_deref()) {
                return Ok(Swapped::Refused(found));
            }
            records.extend(swap.replacement().map(|record| (swap.key().to_owned(), record.to_vec())));
            Ok(Swapped::Done)
        }
    }
    // The bytes from 2 to 18 are the owner's random token.
    let without_owner = |record: &[u8]| [&record[..2], &record[18..]].concat();
    let lines: Vec<_> =
        include_str!("responses_v1.tsv").lines().chain(include_str!("responses_v2.tsv").lines()).collect();
    assert_eq!(lines.len(), 6);
    for (number, line) in lines.into_iter().enumerate() {
        let line: Vec<_> = line.split('\t').collect();
        let [target, replay, key, record] = line[..] else { panic!("{line:?}") };
        let (old, new, record) = (Table::default(), Table::default(), hex::decode(record).unwrap());
        old.0.lock().unwrap().insert(key.to_owned(), record.clone());
        assert!(ask(&shop(layer_on(Store::new(old))).0, &keyed(target)).await.starts_with(replay), "{target}");
        send(&shop(layer_on(Store::new(new.clone()))).0, &keyed(target), "").await;
        let written = new.0.lock().unwrap()[key].clone();
        assert_eq!(without_owner(&written) == without_owner(&record), number >= 3, "{target}");
    }
}

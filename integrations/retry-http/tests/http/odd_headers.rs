//! No value of a peer's header panics, hangs or brings wrong bytes. The values are seeded mixes of awkward pieces.

use std::{convert::Infallible, io};

use axum::{Router, routing::post};
use bytes::Bytes;
use futures_util::stream;
use http::{HeaderValue, Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use retry_http::IdempotencyLayer;
use retry_runtime::idempotency::MemoryStore;
use tokio::time::Instant;
use tower::{Layer, ServiceExt, service_fn};

use crate::support::{Scripted, at_once, ms, policy, request};

const NUMBERS: [&str; 12] =
    ["0", "3", "4", "9", "10", "04", "+4", "", "*", "4294967296", "18446744073709551615", "18446744073709551616"];
const OTHERS: [&str; 14] =
    ["-", ".", " ", "\t", ",", "/", "e9", "NaN", "inf", "\"", "\\", "é", "H", "06 Nov 9999 08:49:37 GMT"];

fn odd_values(seed: u64) -> impl Iterator<Item = String> {
    let (mut rng, pieces) = (StdRng::seed_from_u64(seed), [&NUMBERS[..], &OTHERS].concat());
    let mixes =
        (0..1500).map(move |_| (0..rng.random_range(0..4)).map(|_| *pieces.choose(&mut rng).unwrap()).collect());
    mixes.chain(["9", ".", "\"", "\\"].map(|piece| piece.repeat(100_000)))
}

#[tokio::test(start_paused = true)]
async fn no_hint_makes_a_call_wait_beyond_its_limit() {
    let grpc = "POST|content-type: application/grpc";
    for value in odd_values(1) {
        let cases = [
            ("GET".to_owned(), format!("503|retry-after: {value}")),
            ("GET".to_owned(), format!("503|retry-after-ms: {value}")),
            (grpc.to_owned(), format!("200|grpc-status: 14|grpc-retry-pushback-ms: {value}")),
            (format!("{grpc}|grpc-timeout: {value}"), format!("200|grpc-status: {value}")),
            (format!("{grpc}|grpc-timeout: {value}H"), "503".to_owned()),
        ];
        for (request, answer) in cases {
            let (policy, start) = (policy(at_once()).assume_idempotent(true), Instant::now());
            Scripted::new(&[&answer]).send(&policy, &request).await.unwrap();
            assert!(start.elapsed() <= ms(120_002), "{answer}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_right_content_range_carries_a_download_on() {
    let ranges = NUMBERS.iter().flat_map(|a| NUMBERS.iter().flat_map(move |b| NUMBERS.map(|c| format!("{a}-{b}/{c}"))));
    let mut accepted = Vec::new();
    for range in ranges.chain(odd_values(2)) {
        let header = format!("bytes {range}");
        let server = service_fn(move |request: Request<String>| {
            let response = Response::builder().header("etag", "\"v1\"");
            let (response, data) = if request.headers().contains_key("range") {
                (response.status(206).header("content-range", header.as_bytes()), "456789")
            } else {
                (response.header("content-length", 10), "0123")
            };
            let frames = [Ok(Frame::data(Bytes::from(data))), Err(io::Error::from(io::ErrorKind::ConnectionReset))];
            async { Ok::<_, Infallible>(response.body(StreamBody::new(stream::iter(frames))).unwrap()) }
        });
        let response = policy(at_once()).layer().layer(server).oneshot(request("GET")).await.unwrap();
        if let Ok(body) = response.collect().await {
            assert_eq!(body.to_bytes(), "0123456789");
            accepted.push(range);
        }
    }
    assert_eq!(accepted, ["4-9/10", "4-9/*", "04-9/10", "04-9/*"]);
}

#[tokio::test]
async fn any_idempotency_key_is_served_or_refused() {
    let layer = IdempotencyLayer::new(MemoryStore::new(), "orders", |_| Some("alice".into()));
    let app = Router::new().route("/", post("done")).layer(layer);
    let mut statuses = std::collections::BTreeSet::new();
    for value in odd_values(3) {
        let key = HeaderValue::from_bytes(value.as_bytes()).unwrap();
        let request = Request::post("/").header("idempotency-key", key).body(String::new()).unwrap();
        statuses.insert(app.clone().oneshot(request).await.unwrap().status().as_u16());
    }
    assert_eq!(Vec::from_iter(statuses), [200, 400]);
}

//! Which answers are retried for which requests, and after how long.

use http_body_util::BodyExt;
use retry_http::{HttpRetry, Idempotent, NotIdempotent};

use crate::support::{Scripted, at_once, policy, request};

const KEYED: &str = "POST|idempotency-key: a";

async fn attempts(policy: &HttpRetry, request: &str, answer: &str) -> usize {
    let service = Scripted::new(&[answer]);
    drop(service.send(policy, request).await);
    service.count()
}

#[tokio::test(start_paused = true)]
async fn each_status_for_each_method() {
    let policy = policy(at_once());
    let safe = ["GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE", KEYED, "PATCH|idempotency-key: a"];
    let not_safe = ["POST", "PATCH", "LOCK", "POST|idempotency-key: "];
    for status in 200..600 {
        let is_transient = [408, 429].contains(&status) || (status >= 500 && ![501, 505, 511].contains(&status));
        for request in safe.into_iter().chain(not_safe) {
            let expected = if is_transient && safe.contains(&request) { 3 } else { 1 };
            assert_eq!(attempts(&policy, request, &status.to_string()).await, expected, "{request} {status}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn what_the_servers_headers_change() {
    let cases = [
        ("POST", "429|retry-after: 1", 3),
        ("POST", "429|retry-after-ms: 10", 3),
        ("POST", "429|retry-after: soon", 1),
        ("POST", "503|retry-after: 1", 1),
        ("GET", "404|retry-after: 1", 1),
        (KEYED, "409|retry-after: 1", 3),
        (KEYED, "409", 1),
        ("PUT", "409|retry-after: 1", 1),
        ("GET", "503|x-should-retry: false", 1),
        ("GET", "429|retry-after: 1|x-should-retry: FALSE", 1),
        (KEYED, "409|retry-after: 1|x-should-retry: false", 1),
        ("POST", "400|x-should-retry: true", 3),
        ("POST", "500|x-should-retry: True", 3),
        ("POST", "409|stripe-should-retry: true", 3),
        ("GET", "503|stripe-should-retry: false", 1),
        ("POST", "403|retry-after: 1", 3),
        ("POST", "403|x-ratelimit-remaining: 0|x-ratelimit-reset: 1", 3),
        ("POST", "429|x-ratelimit-remaining: 0|x-ratelimit-reset: 1", 3),
        ("GET", "403|x-ratelimit-remaining: 7|x-ratelimit-reset: 1", 1),
        ("GET", "404|x-ratelimit-remaining: 0|x-ratelimit-reset: 1", 1),
        ("GET", "200|x-should-retry: true", 1),
        ("GET", "304|x-should-retry: true", 1),
        ("GET", "503|x-should-retry: maybe", 3),
        ("GET", "503|x-should-retry: true|retry-after: 61", 1),
    ];
    for (request, answer, expected) in cases {
        assert_eq!(attempts(&policy(at_once()), request, answer).await, expected, "{request} {answer}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_server_sets_the_least_wait() {
    let cases = [
        ("retry-after: 2", 2000),
        ("retry-after: 0.25", 250),
        ("retry-after-ms: 1500", 1500),
        ("retry-after: 2|retry-after-ms: 1500.0", 1500),
        ("retry-after: 2|retry-after-ms: -1", 2000),
        ("retry-after: 2|retry-after-ms: Sun, 06 Nov 2994 08:49:37 GMT", 2000),
        ("retry-after: Sun, 06 Nov 1994 08:49:37 GMT", 0),
    ];
    for (headers, wait) in cases {
        let service = Scripted::new(&[&format!("503|{headers}"), "200"]);
        service.send(&policy(at_once()), "GET").await.unwrap();
        assert_eq!(service.times(), [0, wait], "{headers}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_default_waits_from_200_ms_doubling_and_random() {
    let mut first_waits = Vec::new();
    for _ in 0..50 {
        let service = Scripted::new(&["503"]);
        service.send(&HttpRetry::default(), "GET").await.unwrap();
        let [0, second, third] = service.times()[..] else { panic!("{:?}", service.times()) };
        assert!((200..=401).contains(&second) && (400..=801).contains(&(third - second)), "{second} {third}");
        first_waits.push(second);
    }
    assert!(first_waits.iter().any(|wait| *wait != first_waits[0]));
}

#[tokio::test(start_paused = true)]
async fn the_caller_gets_the_last_response_unread() {
    let response = Scripted::new(&["500", "502", "503|server: third"]).send(&policy(at_once()), "GET").await.unwrap();
    assert_eq!((response.status().as_u16(), &response.headers()["server"]), (503, &"third".parse().unwrap()));
    assert_eq!(response.collect().await.unwrap().to_bytes(), "answer 3");
}

#[tokio::test(start_paused = true)]
async fn the_caller_can_mark_a_request_as_safe() {
    let (plain, service) = (policy(at_once()), Scripted::new(&["503"]));
    let mut marked = request("POST");
    marked.extensions_mut().insert(Idempotent);
    service.send_request(&plain, marked).await.unwrap();
    assert_eq!(service.count(), 3);
    assert_eq!(attempts(&plain.clone().assume_idempotent(true), "POST", "reset").await, 3);
    assert_eq!(attempts(&plain, "POST", "reset").await, 1);
}

#[tokio::test(start_paused = true)]
async fn each_write_gets_one_key_for_all_its_attempts() {
    let policy = policy(at_once()).idempotency_keys(true);
    let keys_of = async |request| {
        let service = Scripted::new(&["reset", "503", "200"]);
        drop(service.send(&policy, request).await);
        service.headers("idempotency-key")
    };
    let (post, patch) = (keys_of("POST").await, keys_of("PATCH").await);
    assert_eq!([&post[..], &patch[..]], [[post[0].as_str(); 3], [patch[0].as_str(); 3]]);
    assert!(post[0].len() == 36 && post[0] != patch[0]);
    assert_eq!(keys_of(KEYED).await, ["a"; 3]);
    assert_eq!(keys_of("PUT").await, ["-"; 3]);
    assert_eq!(keys_of("POST|content-type: application/grpc").await, ["-"]);
}

#[tokio::test(start_paused = true)]
async fn a_quota_that_is_used_up_is_waited_for_by_the_servers_clock() {
    for reset in ["3", "1767225603", "1767225603.0", "1767225603000"] {
        let answer =
            format!("403|date: Thu, 01 Jan 2026 00:00:00 GMT|x-ratelimit-remaining: 0|x-ratelimit-reset: {reset}");
        let service = Scripted::new(&[&answer, "200"]);
        service.send(&policy(at_once()), "GET").await.unwrap();
        assert_eq!(service.times(), [0, 3000], "{reset}");
    }
}

#[tokio::test(start_paused = true)]
async fn more_statuses_can_be_named() {
    let policy = policy(at_once()).retry_statuses([202, 404]);
    for (request, answer, expected) in
        [("GET", "404", 3), ("GET", "202", 3), ("GET", "503", 3), ("GET", "400", 1), ("POST", "404", 1)]
    {
        assert_eq!(attempts(&policy, request, answer).await, expected, "{request} {answer}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_caller_can_mark_a_request_as_not_safe() {
    let (mut marked, service) = (request("GET"), Scripted::new(&["503"]));
    marked.extensions_mut().insert(NotIdempotent);
    service.send_request(&policy(at_once()).assume_idempotent(true), marked).await.unwrap();
    assert_eq!(service.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn behind_a_layer_that_follows_redirects_a_429_may_be_the_second_requests() {
    let policy = policy(at_once()).follows_redirects(true);
    assert_eq!([attempts(&policy, "POST", "429|retry-after: 1").await, attempts(&policy, "GET", "429").await], [1, 3]);
}

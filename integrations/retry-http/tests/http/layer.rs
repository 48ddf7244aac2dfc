//! What the tower layer keeps of a request for its retries, and what it passes on of a response.

use std::{convert::Infallible, task::Poll};

use bytes::Bytes;
use futures_util::{future::poll_fn, poll};
use http::{HeaderValue, Request, Response, Version};
use http_body::Body;
use http_body_util::{BodyExt, Empty};
use retry_http::{Attempts, HttpRetry, RequestBody};
use retry_runtime::RetryBudget;
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::support::{Scripted, at_once, ms, policy, request};

#[tokio::test(start_paused = true)]
async fn a_retry_has_the_whole_head_of_the_first_attempt() {
    for more_headers in [0, 20_000] {
        let mut secret = HeaderValue::from_static("Bearer 1234");
        secret.set_sensitive(true);
        let builder = Request::put("https://me:pw@Shop.test:8443/a?b=c").version(Version::HTTP_2).extension(7_u8);
        let builder = builder.header("cookie", "z").header("authorization", secret).header("cookie", "a");
        let builder = (0..more_headers).fold(builder, |builder, number| builder.header(format!("x-{number}"), number));
        let request = builder.body(String::new()).unwrap();
        let expected = request.clone().into_parts().0;

        let service = Scripted::new(&["503", "reset", "200"]);
        service.send_request(&policy(at_once()), request).await.unwrap();
        assert_eq!(service.count(), 3);
        for head in service.heads() {
            assert_eq!((&head.method, head.version), (&expected.method, expected.version));
            assert_eq!((head.uri.to_string(), head.extensions.get()), (expected.uri.to_string(), Some(&7_u8)));
            assert!(head.headers.iter().eq(&expected.headers));
            assert!(head.headers["authorization"].is_sensitive());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_has_one_budget_however_it_is_written_and_however_many_came_before() {
    let two_calls_earn_a_retry = RetryBudget::builder().share(0.5).floor_per_second(0).build().unwrap();
    let budgeted = || at_once().max_attempts(9).budget(two_calls_earn_a_retry.clone());
    let [plain, timed] = [budgeted(), budgeted().timeout(ms(1000))].map(policy);
    let (up, hosts) = (Scripted::new(&["200"]), 0..20);
    for host in hosts.clone() {
        for spelling in ["me:pw@shop", "SHOP", "shop"] {
            up.send(&plain, &format!("GET http://{spelling}{host}.test/")).await.unwrap();
        }
    }
    for host in hosts {
        let down = Scripted::new(&["503"]);
        down.send([&plain, &timed][host % 2], &format!("GET http://shop{host}.test/")).await.unwrap();
        assert_eq!(down.count(), 3, "host {host}");
    }
    assert!(!format!("{plain:?}").contains("pw"));
}

#[tokio::test(start_paused = true)]
async fn a_body_keeps_its_length_and_its_end_with_or_without_a_retry() {
    for script in [&["200"][..], &["503", "200"]] {
        let mut body = Scripted::new(script).send(&policy(at_once()), "GET").await.unwrap().into_body();
        assert_eq!((body.size_hint().exact(), body.is_end_stream()), (Some(8), false));
        let frame = body.frame().await.unwrap().unwrap();
        assert_eq!(frame.into_data().unwrap(), format!("answer {}", script.len()));
        assert!(body.is_end_stream());
    }
}

#[tokio::test(start_paused = true)]
async fn the_bodies_of_other_crates_are_sent_again() {
    async fn sent_twice<B>(body: B)
    where
        B: RequestBody + Body<Error: std::fmt::Debug>,
        B::Data: Send,
    {
        let busy = service_fn(async |request: Request<B>| {
            assert_eq!(request.collect().await.unwrap().to_bytes(), "tea");
            Response::builder().status(503).body(String::new())
        });
        let response =
            policy(at_once().max_attempts(2)).layer().layer(busy).oneshot(request("PUT").map(|_| body)).await;
        assert_eq!(Attempts::of(response.unwrap().extensions()).count(), 2);
    }
    sent_twice(axum::body::Body::from("tea")).await;
    sent_twice(reqwest::Body::from("tea")).await;
    sent_twice("tea".to_owned().map_err(tower::BoxError::from).boxed_unsync()).await;
}

#[tokio::test]
async fn a_future_that_is_polled_after_its_end_sends_nothing() {
    let always_ready = |_| poll_fn(|_| Poll::Ready(Ok::<_, Infallible>(Response::new(Empty::<Bytes>::new()))));
    let mut service = HttpRetry::default().layer().layer(service_fn(always_ready));
    let mut sending = service.ready().await.unwrap().call(request("POST"));
    assert!(poll!(&mut sending).is_ready());
    assert!(poll!(&mut sending).is_pending());
}

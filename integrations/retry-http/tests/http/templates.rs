//! Each part of a template applies to requests.

use std::{
    io,
    sync::{Arc, Mutex},
};

use http::{Request, Response};
use http_body_util::Empty;
use retry_http::{Failure, HttpRetry};
use retry_runtime::{
    Backoff, CircuitBreaker, CircuitState, FailureEvent, Hedge, RetryBudget, RetryError, RetryListener, RetryTemplate,
    StopSignal, matcher, retrying,
};
use tower::{Service, ServiceBuilder, ServiceExt};

use crate::support::{BoxError, Scripted, at_once, ms, policy, request};

#[tokio::test(start_paused = true)]
async fn the_deadline_ends_the_retries_with_the_last_response() {
    let service = Scripted::new(&["503|retry-after: 2"]);
    let response = service.send(&policy(at_once().max_attempts(9).timeout(ms(5000))), "GET").await.unwrap();
    assert_eq!((response.status().as_u16(), service.times()), (503, vec![0, 2000, 4000]));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_is_cut_off_is_repeated_only_if_that_is_safe() {
    for (request, times) in [("GET", vec![0, 100, 200]), ("POST", vec![0])] {
        let service = Scripted::new(&["hang"]);
        let error = service.send(&policy(at_once().attempt_timeout(ms(100))), request).await.unwrap_err();
        assert_eq!((error.downcast_ref(), service.times()), (Some(&RetryError::AttemptTimedOut), times));
    }
}

#[tokio::test(start_paused = true)]
async fn what_counts_against_the_breaker() {
    let cases = [
        ("GET", "503", CircuitState::Open),
        ("POST", "503", CircuitState::Open),
        ("POST", "reset", CircuitState::Open),
        ("GET", "503|x-should-retry: false", CircuitState::Open),
        ("GET", "404", CircuitState::Closed),
        ("POST|idempotency-key: a", "409|retry-after: 0", CircuitState::Closed),
    ];
    for (request, answer, state) in cases {
        let breaker = CircuitBreaker::builder().failures(1).build().unwrap();
        let (policy, service) = (policy(at_once().circuit_breaker(breaker.clone())), Scripted::new(&[answer]));
        drop(service.send(&policy, request).await);
        assert_eq!(breaker.per("shop.test").state(), state, "{request} {answer}");
        let refusal = service.send(&policy, request).await.err().map(|error| *error.downcast().unwrap());
        assert_eq!(refusal, (state == CircuitState::Open).then_some(RetryError::CircuitOpen));
    }
}

#[tokio::test(start_paused = true)]
async fn each_host_can_have_its_own_breaker() {
    let breaker = CircuitBreaker::default();
    let (policy, service) = (policy(at_once().circuit_breaker(breaker.clone())), Scripted::new(&["503"]));
    service.send(&policy, "GET http://user:secret@Down.test:8080/a").await.unwrap();
    assert!(service.send(&policy, "GET http://down.test:8080/b").await.is_err());
    assert_eq!(breaker.per("down.test:8080").state(), CircuitState::Open);
    assert!(service.send(&policy, "GET http://down.test/").await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn services_whose_requests_name_no_host_stay_apart() {
    let policy = policy(at_once().circuit_breaker(CircuitBreaker::default()));
    let down = |_| async { Err::<Response<Empty<bytes::Bytes>>, _>(io::Error::from(io::ErrorKind::ConnectionReset)) };
    let [first, second] = [(); 2].map(|()| ServiceBuilder::new().layer(policy.layer()).service_fn(down));
    let mut is_refused = Vec::new();
    for service in [&first, &first, &second] {
        is_refused.push(service.clone().oneshot(request("GET /a")).await.unwrap_err().is::<RetryError>());
    }
    assert_eq!(is_refused, [false, true, false]);
}

#[tokio::test(start_paused = true)]
async fn by_default_a_dead_host_spends_only_its_own_budget() {
    let policy = HttpRetry::default();
    let services: Vec<_> = (0..1000).map(|_| Scripted::new(&["503"])).collect();
    let other = Scripted::new(&["503", "200"]);
    let storm = futures_util::future::join_all(services.iter().map(|service| service.send(&policy, "GET")));
    let (_, response) = tokio::join!(storm, other.send(&policy, "GET http://other.test/"));
    // The share, the floor, and the 3 s of the floor that each of the two retries can wait for.
    assert!((1230..=1270).contains(&services.iter().map(Scripted::count).sum::<usize>()));
    assert_eq!(response.unwrap().status(), 200);
}

#[tokio::test(start_paused = true)]
async fn the_table_of_hosts_is_bounded() {
    let one_retry = RetryBudget::builder().share(0.0).floor_per_second(1).build().unwrap();
    let policy = policy(at_once().budget(one_retry));
    let attempts = async |host: u32| {
        let service = Scripted::new(&["503"]);
        service.send(&policy, &format!("GET http://{host}.test/")).await.unwrap();
        service.count()
    };
    assert_eq!([attempts(0).await, attempts(0).await], [2, 1]);
    for host in 1..=20_000 {
        attempts(host).await;
    }
    // No time has passed, so a host has a retry again only if its budget was dropped.
    assert_eq!([attempts(8).await, attempts(20_000).await], [2, 1]);
}

#[tokio::test(start_paused = true)]
async fn only_reads_are_hedged() {
    let policy = policy(at_once().hedge(Hedge::new().after(ms(20))).attempt_timeout(ms(1000)));
    let hedged = ["GET", "HEAD", "OPTIONS"].map(|request| (request, 20));
    for (request, second) in hedged.into_iter().chain(["PUT", "DELETE", "POST|idempotency-key: a"].map(|r| (r, 1000))) {
        let service = Scripted::new(&["hang", "200"]);
        service.send(&policy, request).await.unwrap();
        assert_eq!(service.times(), [0, second], "{request}");
    }
}

#[tokio::test(start_paused = true)]
async fn its_rules_narrow_the_retries_and_cannot_widen_them() {
    let not_500 = at_once().when(|failure| failure.status().is_none_or(|status| status != 500));
    let policy = policy(not_500.exclude(matcher!(Failure => io::ErrorKind::ConnectionReset)));
    for (request, answer, attempts) in [("GET", "503", 3), ("GET", "500", 1), ("GET", "reset", 1), ("POST", "503", 1)] {
        let service = Scripted::new(&[answer]);
        drop(service.send(&policy, request).await);
        assert_eq!(service.count(), attempts, "{request} {answer}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_can_end_the_call_and_a_signal_can_end_its_wait() {
    let refuse = at_once().before_retry(|_| Err(Failure::from(BoxError::from("no token"))));
    assert_eq!(Scripted::new(&["503"]).send(&policy(refuse), "GET").await.unwrap_err().to_string(), "no token");

    let (stop, service) = (StopSignal::new(), Scripted::new(&["503|retry-after: 30"]));
    let policy = policy(at_once().stop(stop.clone()));
    let (response, ()) = tokio::join!(service.send(&policy, "GET"), async { stop.stop() });
    assert_eq!((response.unwrap().status().as_u16(), service.count()), (503, 1));
}

#[tokio::test(start_paused = true)]
async fn listeners_get_the_label_and_the_failure() {
    #[derive(Default)]
    struct Heard(Mutex<Vec<String>>);
    impl RetryListener for Heard {
        fn on_failure(&self, event: &FailureEvent<'_>) {
            let status = event.downcast_ref().and_then(Failure::status);
            self.0.lock().unwrap().push(format!("{} {status:?}", event.context().label()));
        }
    }
    let heard = Arc::new(Heard::default());
    let template = || at_once().listener(Arc::clone(&heard));
    Scripted::new(&["502", "reset", "200"]).send(&policy(template()), "PUT").await.unwrap();
    Scripted::new(&["502"]).send(&policy(template()), "MADEUP").await.unwrap();
    Scripted::new(&["502"]).send(&policy(template().label("shop")), "POST").await.unwrap();
    let expected = ["PUT shop.test Some(502)", "PUT shop.test None", "OTHER shop.test Some(502)", "shop Some(502)"];
    assert_eq!(*heard.0.lock().unwrap(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_template_for_any_error_serves_too_and_follows_its_reloads() {
    let template = RetryTemplate::builder().max_attempts(2).backoff(Backoff::fixed()).build().unwrap();
    let (policy, service) = (HttpRetry::new(template.clone()), Scripted::new(&["503"]));
    service.send(&policy, "GET").await.unwrap();
    template.reload(&toml::from_str("max_attempts = 1").unwrap()).unwrap();
    service.send(&policy, "GET").await.unwrap();
    assert_eq!(service.times(), [0, 1000, 1000]);
}

#[tokio::test(start_paused = true)]
async fn a_guard_above_repeats_only_what_is_still_worth_it() {
    let cases = [
        ("GET", "503", 3),
        ("POST", "503", 1),
        ("POST", "reset", 1),
        ("POST", "524", 1),
        ("POST", "501", 5),
        ("GET", "501|x-should-retry: false", 1),
        ("POST|content-type: application/grpc", "200|grpc-status: 9|grpc-retry-pushback-ms: -1", 1),
        ("POST", "429", 5),
        ("GET", "404", 5),
    ];
    for (request, answer, expected) in cases {
        let (policy, service) = (policy(at_once()), Scripted::new(&[answer]));
        let outer = retrying!(guard_nested = true, max_attempts = 5, async || -> Result<(), &'static str> {
            drop(service.send(&policy, request).await);
            Err("no order")
        });
        assert_eq!((outer.await, service.count()), (Err("no order"), expected), "{request} {answer}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_attempt_waits_until_the_inner_service_is_ready() {
    let slow = |_: Request<String>| async {
        tokio::time::sleep(ms(100)).await;
        Response::builder().status(503).body(Empty::<bytes::Bytes>::new())
    };
    let mut service = ServiceBuilder::new().layer(policy(at_once()).layer()).concurrency_limit(1).service_fn(slow);
    let start = tokio::time::Instant::now();
    let first = tokio::spawn(service.ready().await.unwrap().call(request("GET")));
    service.oneshot(request("GET")).await.unwrap();
    first.await.unwrap().unwrap();
    assert_eq!(start.elapsed(), ms(600));
}

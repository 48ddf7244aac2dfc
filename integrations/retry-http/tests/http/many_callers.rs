//! What the requests of one policy share, with default settings: pauses and a budget.

use std::time::Duration;

use futures_util::future::join_all;
use http::Response;
use http_body_util::BodyExt;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use retry_http::HttpRetry;
use retry_runtime::{Backoff, CircuitBreaker, RetryError, RetryScope, Throttle};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};

use crate::support::{BoxError, Scripted, at_once, ms, policy, request};

/// It stands for a 429 with no `Retry-After`.
const BARE_429: u16 = 0;

/// Starts a GET at each of these times, to a service whose `status` comes after 10 ms. Counts those served, and the requests.
async fn load(
    policy: &HttpRetry,
    starts: impl Iterator<Item = Duration>,
    status: impl FnMut() -> u16 + Send + 'static,
) -> (usize, u32) {
    let state = std::sync::Arc::new(std::sync::Mutex::new((status, 0)));
    let shared = std::sync::Arc::clone(&state);
    let service = policy.layer().layer(service_fn(move |_| {
        let (status, requests) = &mut *shared.lock().unwrap();
        *requests += 1;
        let status = status();
        let hint = (status == 429).then_some(("retry-after", "1"));
        let response = hint.into_iter().fold(Response::builder(), |head, (name, wait)| head.header(name, wait));
        let response = response.status(if status == BARE_429 { 429 } else { status }).body(String::new());
        async {
            sleep(ms(10)).await;
            response
        }
    }));
    let calls = starts.map(|start| (start, service.clone())).map(|(start, service)| async move {
        sleep(start).await;
        service.oneshot(request("GET")).await.is_ok_and(|response| response.status() == 200)
    });
    let served = join_all(calls).await.into_iter().filter(|is_served| *is_served).count();
    (served, state.lock().unwrap().1)
}

fn fifty_a_second(refusal: u16) -> impl FnMut() -> u16 {
    let (began, mut admitted) = (Instant::now(), [0; 60]);
    move || {
        let in_this_second = &mut admitted[usize::try_from(began.elapsed().as_secs()).unwrap()];
        *in_this_second += 1;
        if *in_this_second > 50 { refusal } else { 200 }
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_serves_every_call_whether_or_not_it_says_how_long_to_wait() {
    for refusal in [429, BARE_429] {
        let (began, starts) = (Instant::now(), (0..500).map(|call| ms(if call < 200 { 0 } else { 1000 })));
        let (served, requests) = load(&HttpRetry::default(), starts, fifty_a_second(refusal)).await;
        assert!(
            served == 500 && requests <= 800 && began.elapsed() <= ms(15_000),
            "{served} {requests} {:?}",
            began.elapsed()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_429_that_names_no_wait_pauses_the_others_at_the_tenth_in_a_row_and_then_at_the_second() {
    let script = [&["429"; 9][..], &["200"], &["429"; 10], &["200", "429", "200", "429", "429", "200"]].concat();
    for method in ["GET", "POST"] {
        let (policy, service) = (policy(at_once().max_attempts(1)), Scripted::new(&script));
        for _ in &script {
            service.send(&policy, method).await.unwrap();
        }
        let times = service.times();
        let after_a_pause: Vec<_> = (1..times.len()).filter(|&place| times[place] - times[place - 1] >= 1000).collect();
        assert_eq!((times[19], after_a_pause), (0, vec![20, 25]), "{method}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_to_a_flaky_host_gets_all_its_retries() {
    for failure in [503, BARE_429] {
        let mut rng = StdRng::seed_from_u64(1);
        let status = move || if rng.random_bool(0.3) { failure } else { 200 };
        let (served, _) = load(&HttpRetry::default(), (0..3000).map(|_| ms(0)), status).await;
        assert!(served > 2890, "{served}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_that_tells_a_share_to_wait_starves_nobody_and_its_limit_is_still_found() {
    for seed in 1..=3 {
        let (policy, mut rng) = (HttpRetry::default(), StdRng::seed_from_u64(seed));
        let status = move || if rng.random_bool(0.05) { 429 } else { 200 };
        let (served, _) = load(&policy, (0..2000).map(|call| ms(call * 10)), status).await;
        assert!(served >= 1995, "{served}");

        let (served, requests) = load(&policy, (0..500).map(|call| ms(call * 2)), fifty_a_second(429)).await;
        assert!(served == 500 && requests <= 800, "{served} {requests}");
    }
}

#[tokio::test(start_paused = true)]
async fn stray_refusals_that_come_close_together_show_no_limit() {
    for strays in [&[100, 103][..], &[100, 102], &[100, 101, 110], &[5, 8], &[9, 22, 57, 79, 107, 131, 135, 153]] {
        let (began, mut requests) = (Instant::now(), 0..);
        let status = move || if strays.contains(&requests.next().unwrap()) { 429 } else { 200 };
        let (served, _) = load(&HttpRetry::default(), (0..250).map(|call| ms(call * 40)), status).await;
        assert!(served == 250 && began.elapsed() < ms(11_500), "{strays:?}: {served} in {:?}", began.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_wait_is_no_stray_and_pauses_the_others_each_time() {
    for hints in [[5, 5, 5], [1, 5, 1], [1, 1, 5]] {
        let refusals = hints.map(|hint| format!("429|retry-after: {hint}"));
        let script = refusals.iter().flat_map(|refusal| ["200"; 40].into_iter().chain([&**refusal]));
        let script: Vec<_> = script.chain(["200"]).collect();
        let (policy, service) = (policy(at_once().max_attempts(1)), Scripted::new(&script));
        for _ in &script {
            service.send(&policy, "GET").await.unwrap();
        }
        let times = service.times();
        assert!(times[123] - times[122] >= hints[2] * 1000, "{hints:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn nor_are_many_refusals_at_once_or_those_of_a_slow_service() {
    for (taken, refused_at_once) in [(40, 3), (3, 1)] {
        let (policy, began) = (policy(at_once().max_attempts(1)), Instant::now());
        let starts = |calls| std::iter::repeat_n(ms(0), calls);
        for (calls, status) in [(taken, 200), (refused_at_once, 429), (5, 200), (1, 429), (5, 200), (1, 429)] {
            load(&policy, starts(calls), move || status).await;
        }
        let refused = began.elapsed();
        load(&policy, starts(1), || 200).await;
        assert!(began.elapsed() >= refused + ms(1000), "{taken} taken, and {refused_at_once} refused at once");
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_that_tells_a_large_share_to_wait_serves_what_three_attempts_can() {
    for (share, at_least) in [(0.2, 980), (0.4, 900)] {
        let mut rng = StdRng::seed_from_u64(1);
        let status = move || if rng.random_bool(share) { 429 } else { 200 };
        let (served, _) = load(&HttpRetry::default(), (0..1000).map(|call| ms(call * 10)), status).await;
        assert!(served >= at_least, "{share}: {served}");
    }
}

/// How many calls are served, if each of `callers` makes its `calls` one after another. Those of one process share a policy.
async fn drain(
    processes: u32,
    callers: u32,
    calls: u32,
    answer: impl FnMut() -> (u16, Option<u64>) + Send + 'static,
) -> usize {
    let answer = std::sync::Arc::new(std::sync::Mutex::new(answer));
    let host = service_fn(move |_| {
        let (status, hint) = answer.lock().unwrap()();
        let head =
            hint.into_iter().fold(Response::builder().status(status), |head, wait| head.header("retry-after", wait));
        async { (sleep(ms(10)).await, head.body(String::new())).1 }
    });
    let process = |_| std::iter::repeat_n(HttpRetry::default().layer().layer(host.clone()), callers as usize);
    let caller = (0..processes).flat_map(process).map(|service| async move {
        let mut served = 0;
        for _ in 0..calls {
            served +=
                usize::from(service.clone().oneshot(request("GET")).await.is_ok_and(|reply| reply.status() == 200));
        }
        served
    });
    join_all(caller).await.into_iter().sum()
}

fn bucket_of_twenty(hint: Option<u64>) -> impl FnMut() -> (u16, Option<u64>) {
    let (mut tokens, mut last) = (20.0_f64, Instant::now());
    move || {
        tokens = (tokens + 50.0 * std::mem::replace(&mut last, Instant::now()).elapsed().as_secs_f64()).min(20.0);
        if tokens < 1.0 {
            return (429, hint);
        }
        tokens -= 1.0;
        (200, None)
    }
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_names_no_wait_paces_its_callers_for_as_long_as_they_last() {
    let served = drain(1, 100, 30, bucket_of_twenty(None)).await;
    assert!(served >= 2950, "{served}");
}

#[tokio::test(start_paused = true)]
async fn three_processes_share_a_limit() {
    let served = drain(3, 50, 10, bucket_of_twenty(Some(1))).await;
    assert!(served >= 1495, "{served}");
}

#[tokio::test(start_paused = true)]
async fn a_limit_of_one_at_a_time_goes_to_the_call_that_was_refused() {
    let mut free_at = Instant::now();
    let one_in_five_seconds = move || {
        if Instant::now() < free_at {
            return (429, Some((free_at - Instant::now()).as_secs() + 1));
        }
        free_at = Instant::now() + ms(5000);
        (200, None)
    };
    let served = drain(1, 5, 4, one_in_five_seconds).await;
    assert!(served >= 18, "{served}");
}

#[tokio::test(start_paused = true)]
async fn refusals_that_name_no_wait_and_show_no_limit_cost_no_call_its_turn() {
    for (share, at_least) in [(0.3, 3800), (0.5, 3350), (1.0, 0)] {
        let (began, mut rng) = (Instant::now(), StdRng::seed_from_u64(1));
        let status = move || if began.elapsed() < ms(300) || rng.random_bool(share) { BARE_429 } else { 200 };
        let (served, requests) = load(&HttpRetry::default(), (0..4000).map(|call| ms(call * 20)), status).await;
        assert!(
            served >= at_least && requests > 4000 && began.elapsed() < ms(90_000),
            "{served} {requests} {:?}",
            began.elapsed()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_always_refused_does_not_always_go_first() {
    let (policy, busy, fine) = (HttpRetry::default(), Scripted::new(&["429|retry-after: 31"]), Scripted::new(&["200"]));
    let (_, served) = tokio::join!(biased; busy.send(&policy, "GET"), fine.send(&policy, "GET"));
    assert_eq!((served.unwrap().status().as_u16(), fine.times()), (200, vec![31_000]));
}

#[tokio::test(start_paused = true)]
async fn nor_do_two_take_turns_at_the_head_of_the_line() {
    let often = HttpRetry::template_builder().backoff(Backoff::fixed().delay(ms(200))).unlimited_attempts();
    let policy = policy(often.timeout(ms(60_000)));
    let [busy, also_busy, fine] = ["429|retry-after: 1", "429|retry-after: 1", "200"].map(|it| Scripted::new(&[it]));
    let later = async {
        sleep(ms(100)).await;
        fine.send(&policy, "GET").await
    };
    let (.., served) = tokio::join!(biased; busy.send(&policy, "GET"), also_busy.send(&policy, "GET"), later);
    assert!(served.is_ok() && fine.times()[0] <= 4000, "{:?}", fine.times());
}

#[tokio::test(start_paused = true)]
async fn a_dead_host_gets_no_storm() {
    let (served, requests) = load(&HttpRetry::default(), (0..3000).map(|call| ms(call * 10 / 3)), || 503).await;
    assert!(served == 0 && requests <= 3900, "{requests}");
}

#[tokio::test(start_paused = true)]
async fn calls_with_time_outlive_an_outage() {
    let patient = policy(HttpRetry::template_builder().unlimited_attempts().timeout(ms(86_400_000)));
    let began = Instant::now();
    let status = move || if began.elapsed() < ms(3000) { 503 } else { 200 };
    assert_eq!(load(&patient, (0..500).map(|_| ms(0)), status).await.0, 500);
    assert!(began.elapsed() < ms(15_000), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn fifty_workers_with_eight_attempts_and_no_timeout_outlive_an_outage() {
    let (policy, began) = (policy(HttpRetry::template_builder().max_attempts(8)), Instant::now());
    let status = move || if began.elapsed() < ms(24_000) { 503 } else { 200 };
    let worker = async |_| {
        let mut served = 0;
        for _ in 0..60 {
            served += load(&policy, [ms(0)].into_iter(), status).await.0;
        }
        served
    };
    assert_eq!(join_all((0..50).map(worker)).await, [60; 50]);
}

#[tokio::test(start_paused = true)]
async fn a_longer_timeout_or_a_higher_floor_lets_more_of_a_batch_outlive_an_outage() {
    for (floor, seconds, expected) in [(10, 120, 3000..3001), (10, 20, 680..820), (100, 20, 3000..3001)] {
        let budget = HttpRetry::budget_builder().floor_per_second(floor).build().unwrap();
        let batch = policy(HttpRetry::template_builder().max_attempts(9).timeout(ms(seconds * 1000)).budget(budget));
        let began = Instant::now();
        let status = move || if began.elapsed() < ms(5000) { 503 } else { 200 };
        let (served, _) = load(&batch, (0..3000).map(|_| ms(0)), status).await;
        assert!(expected.contains(&served), "{floor} {seconds}: {served}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_adds_only_one_line_of_retries_to_what_a_dead_host_gets() {
    let patient = policy(HttpRetry::template_builder().unlimited_attempts().timeout(ms(10_000)));
    let (_, requests) = load(&patient, (0..6000).map(|call| ms(call * 10)), || 503).await;
    let (share, floor, line) = (6000 / 5, 2 * 10 * 70, 40 * 10);
    assert!(requests <= 6000 + share + floor + line, "{requests}");

    let (began, mut answers) = (Instant::now(), [503, 200].into_iter());
    assert_eq!(load(&patient, [ms(1000)].into_iter(), move || answers.next().unwrap()).await, (1, 2));
    assert!(began.elapsed() < ms(1500), "the floor is in no debt: {:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_hint_pauses_the_requests_to_that_host_with_that_credential() {
    let cases = [
        ("429", "GET|authorization: ann", 5000),
        ("503", "PUT|authorization: ann", 5000),
        ("429", "GET|authorization: bob", 0),
        ("429", "GET|authorization: ann|x-api-key: bob", 0),
        ("429", "GET http://other.test/|authorization: ann", 0),
        ("409", "GET|authorization: ann", 0),
    ];
    for (status, second, wait) in cases {
        let (policy, service) =
            (policy(at_once().max_attempts(1)), Scripted::new(&[&format!("{status}|retry-after: 5"), "200"]));
        service.send(&policy, "POST|authorization: ann|idempotency-key: a").await.unwrap();
        service.send(&policy, second).await.unwrap();
        assert_eq!(service.times(), [0, wait], "{status} {second}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_header_of_a_credential_tells_callers_apart() {
    for header in ["authorization", "cookie", "api-key", "x-api-key", "x-goog-api-key", "private-token"] {
        let (policy, service) = (policy(at_once().max_attempts(1)), Scripted::new(&["429|retry-after: 5", "200"]));
        for caller in ["ann", "bob", "ann"] {
            service.send(&policy, &format!("GET|{header}: {caller}")).await.unwrap();
        }
        assert_eq!(service.times(), [0, 0, 5000], "{header}");
    }
}

fn runtime_error<T>(result: Result<T, BoxError>) -> Option<RetryError> {
    result.err()?.downcast().ok().map(|error| *error)
}

#[tokio::test(start_paused = true)]
async fn the_templates_throttle_is_for_each_host_unless_that_is_turned_off() {
    for (per_host, expected) in [(true, None), (false, Some(RetryError::Throttled))] {
        let policy =
            policy(at_once().throttle(Throttle::builder().max_concurrent(1).build().unwrap())).per_host(per_host);
        let (hung, healthy) = (Scripted::new(&["hang"]), Scripted::new(&["200"]));
        tokio::select! {
            biased;
            _ = hung.send(&policy, "GET") => unreachable!(),
            sent = healthy.send(&policy, "GET http://other.test/") => assert_eq!(runtime_error(sent), expected),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_host_leaves_the_others_alone_however_the_policy_is_built() {
    let policy = policy(at_once().circuit_breaker(CircuitBreaker::default()));
    let (dead, healthy) = (Scripted::new(&["503"]), Scripted::new(&["200"]));
    dead.send(&policy, "GET").await.unwrap();
    assert_eq!(runtime_error(dead.send(&policy, "GET").await), Some(RetryError::CircuitOpen));
    assert_eq!(healthy.send(&policy, "GET http://other.test/").await.unwrap().status(), 200);

    let shared = policy.per_host(false);
    dead.send(&shared, "GET").await.unwrap();
    assert_eq!(runtime_error(healthy.send(&shared, "GET http://other.test/").await), Some(RetryError::CircuitOpen));
}

#[tokio::test(start_paused = true)]
async fn the_timeout_of_a_guard_cuts_an_attempt_that_hangs() {
    let (service, policy, began) = (Scripted::new(&["hang"]), HttpRetry::default(), Instant::now());
    let sent = RetryScope::guard(Some(ms(2000))).run_async(service.send(&policy, "GET")).await;
    assert_eq!((runtime_error(sent), began.elapsed()), (Some(RetryError::AttemptTimedOut), ms(2000)));
}

#[tokio::test(start_paused = true)]
async fn a_response_that_has_been_through_a_wait_keeps_64_kib_of_its_body() {
    for (bytes, is_kept) in [(65_536, true), (65_537, false)] {
        let policy = policy(HttpRetry::template_builder().timeout(ms(10_000)));
        let down = service_fn(move |_| async move { Response::builder().status(503).body("x".repeat(bytes)) });
        let limited = Scripted::new(&["429|retry-after: 60"]);
        let (response, _) =
            tokio::join!(biased; policy.layer().layer(down).oneshot(request("GET")), limited.send(&policy, "GET"));
        assert_eq!(response.unwrap().collect().await.is_ok(), is_kept);
    }
}

#[tokio::test(start_paused = true)]
async fn the_timeout_cuts_an_attempt_that_hangs() {
    let (service, began) = (Scripted::new(&["503", "hang"]), Instant::now());
    let sent = service.send(&policy(at_once().timeout(ms(2000))), "GET").await;
    assert_eq!(
        (runtime_error(sent), began.elapsed(), service.count()),
        (Some(RetryError::AttemptTimedOut), ms(2000), 2)
    );
}

#[tokio::test(start_paused = true)]
async fn a_request_that_misses_its_turn_ends_with_its_last_response() {
    let policy = policy(HttpRetry::template_builder().timeout(ms(10_000)));
    let (down, limited) = (Scripted::new(&["503"]), Scripted::new(&["429|retry-after: 60"]));
    let (response, _) = tokio::join!(biased; down.send(&policy, "GET"), limited.send(&policy, "GET"));
    assert_eq!(response.unwrap().collect().await.unwrap().to_bytes(), "answer 1");
}

#[tokio::test(start_paused = true)]
async fn a_hint_pauses_the_others_even_if_its_own_request_is_not_retried() {
    for (answer, wait) in [("503", 5000), ("429|x-should-retry: false", 5000), ("409|x-should-retry: true", 0)] {
        let (policy, service) =
            (policy(at_once().max_attempts(1)), Scripted::new(&[&format!("{answer}|retry-after: 5"), "200"]));
        service.send(&policy, "POST").await.unwrap();
        service.send(&policy, "GET").await.unwrap();
        assert_eq!(service.times(), [0, wait], "{answer}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_waits_holds_nothing_of_the_service_below() {
    let inner = service_fn(|request: http::Request<String>| async move {
        let status = if request.uri().host() == Some("shop.test") { 429 } else { 200 };
        Response::builder().status(status).header("retry-after", 30).body(String::new())
    });
    let service = policy(at_once().max_attempts(1)).layer().layer(tower::limit::ConcurrencyLimit::new(inner, 1));
    let (send, began) = (|line| service.clone().oneshot(request(line)), Instant::now());
    send("GET").await.unwrap();
    let other = async { send("GET http://other.test/").await.map(|_| began.elapsed()) };
    assert_eq!(tokio::join!(biased; send("GET"), other).1.unwrap(), ms(0));
}

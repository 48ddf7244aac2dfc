//! `in_doubt` without a key, and `trip_on`.

use std::future::pending;

use retry_runtime::{
    CircuitBreaker, CircuitState, RetryBudget, RetryError, RetryTemplate, Throttle, matcher, recover, retryable,
    retrying, test_util::VirtualClock,
};

use crate::support::{Fault, Flaky, Journal, instantly, secs, sent};

fn breaker(failures: u32) -> CircuitBreaker {
    CircuitBreaker::builder().failures(failures).build().unwrap()
}

#[recover]
fn catch_all() -> u32 {
    0
}

#[recover(RetryError::AttemptTimedOut)]
fn look_it_up() -> u32 {
    1
}

#[retryable(in_doubt = Fault::Busy, include = Fault::Busy, when = |_| true, circuit_breaker = breaker, recover = catch_all)]
fn post(service: &Flaky, breaker: &CircuitBreaker) -> Result<u32, Fault> {
    service.call()
}

#[retryable(in_doubt = Fault::Busy, exclude = Fault::Busy, circuit_breaker = breaker, recover = catch_all)]
async fn post_async(service: &Flaky, breaker: &CircuitBreaker) -> Result<u32, Fault> {
    service.call()
}

#[test]
fn an_error_in_doubt_is_not_retried_or_caught_and_counts_against_the_breaker() {
    let (service, breaker) = (Flaky::down(), breaker(4));
    let builder = || RetryTemplate::for_errors::<Fault>().circuit_breaker(breaker.clone());
    let (busy, plain) = (matcher!(Fault => Fault::Busy), builder().build().unwrap());
    let template = builder().in_doubt(busy.clone()).build().unwrap();
    sent(async {
        let results = [
            post(&service, &breaker),
            post_async(&service, &breaker).await,
            template.call().execute_or_recover(|_| service.call(), |_, _| Ok(0)),
            plain.call().in_doubt(busy).execute_or_recover(|_| service.call(), |_, _| Ok(0)),
        ];
        assert_eq!(
            (results.to_vec(), service.calls(), breaker.state()),
            (vec![Err(Fault::Busy); 4], 4, CircuitState::Open)
        );
    });
}

#[test]
fn an_attempt_that_is_cut_off_is_in_doubt_too() {
    let (sends, breaker, journal) = (Flaky::down(), breaker(3), Journal::default());
    let hang = || async {
        let _ = sends.call();
        pending::<Result<u32, Fault>>().await
    };
    let builder = RetryTemplate::for_errors::<Fault>().attempt_timeout(secs(1)).circuit_breaker(breaker.clone());
    let template = builder.in_doubt(matcher!(Fault => Fault::Denied)).listener(journal.clone()).build().unwrap();
    sent(async {
        let timed_out = Err(RetryError::AttemptTimedOut.into());
        let own = retrying!(
            in_doubt = Fault::Denied,
            attempt_timeout = "1s",
            circuit_breaker = breaker,
            recover = catch_all,
            async || hang().await
        );
        assert_eq!((own.await, template.execute_async(hang).await), (timed_out.clone(), timed_out));
        assert_eq!(
            retrying!(template = template, recover = [catch_all, look_it_up], async || hang().await).await,
            Ok(1)
        );
        assert_eq!(
            (sends.calls(), breaker.state(), journal.last()),
            (3, CircuitState::Open, "close in_doubt recovered".into())
        );
    });
}

#[test]
fn other_errors_are_retried_as_ever() {
    let service = Flaky::failing(2);
    assert_eq!(instantly(|| retrying!(in_doubt = Fault::Denied, || service.call())), Ok(3));
}

#[retryable(trip_on = Fault::Status(500..), exclude = Fault::Status(501), circuit_breaker = breaker)]
fn get(breaker: &CircuitBreaker, fault: &Fault) -> Result<(), Fault> {
    Err(fault.clone())
}

#[retryable(trip_on = Fault::Status(500..), exclude = Fault::Status(501), circuit_breaker = breaker)]
async fn get_async(breaker: &CircuitBreaker, fault: &Fault) -> Result<(), Fault> {
    Err(fault.clone())
}

fn get_by_template(breaker: &CircuitBreaker, fault: &Fault) -> Result<(), Fault> {
    let builder = RetryTemplate::for_errors::<Fault>().circuit_breaker(breaker.clone());
    let builder =
        builder.trip_on(matcher!(Fault => Fault::Status(500..))).exclude(matcher!(Fault => Fault::Status(501)));
    builder.build().unwrap().execute(|| Err(fault.clone()))
}

#[test]
fn trip_on_chooses_what_counts_whether_or_not_it_is_retried() {
    for call in [get, get_by_template, |breaker: &_, fault: &_| smol::block_on(get_async(breaker, fault))] {
        let opens = |status| {
            let breaker = breaker(1);
            instantly(|| call(&breaker, &Fault::Status(status)).is_err() && breaker.state() == CircuitState::Open)
        };
        assert_eq!([429, 500, 501].map(opens), [false, true, true]);
    }
}

#[test]
fn a_hung_attempt_counts_whatever_trip_on_lists() {
    let breaker = breaker(1);
    sent(async {
        let call = retrying!(
            trip_on = Fault::Denied,
            attempt_timeout = "5ms",
            circuit_breaker = breaker,
            async || -> Result<(), Fault> { pending().await }
        );
        assert_eq!((call.await.is_err(), breaker.state()), (true, CircuitState::Open));
    });
}

#[test]
fn a_probe_whose_error_does_not_count_is_retried() {
    let (clock, breaker, service) = (VirtualClock::new(), breaker(1), Flaky::failing(1));
    clock.run(|| {
        assert!(get(&breaker, &Fault::Status(500)).is_err());
        clock.advance(secs(20));
        let result = retrying!(trip_on = Fault::Denied, circuit_breaker = breaker, || service.call());
        assert_eq!((result, breaker.state()), (Ok(2), CircuitState::Closed));
    });
}

#[test]
fn a_boxed_error_is_matched_by_its_variant_or_its_own_type() {
    let service = Flaky::down();
    let send = || service.call().map_err(Box::new);
    assert!(retrying!(in_doubt = Fault::Busy, || send()).is_err() && retrying!(in_doubt = Fault, || send()).is_err());
    assert_eq!(service.calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_call_inside_does_not_wait_for_the_attempt_to_be_cut_off() {
    let (throttle, began) = (Throttle::default(), tokio::time::Instant::now());
    let send = async |hint| {
        let refusal = async || Err::<(), _>(Fault::SlowDown { hint: Some(secs(hint)) });
        retrying!(in_doubt = [], throttle = throttle, retry_after = Fault::hint, max_attempts = 9, async || refusal()
            .await)
        .await
    };
    let pay = async |hint| {
        retrying!(in_doubt = [], attempt_timeout = "10s", max_attempts = 1, async || send(hint).await).await
    };
    assert_eq!((pay(2).await, began.elapsed()), (Err(Fault::SlowDown { hint: Some(secs(2)) }), secs(4)));
    assert_eq!((pay(6).await, began.elapsed()), (Err(Fault::SlowDown { hint: Some(secs(6)) }), secs(6)));
    assert_eq!((pay(1).await, began.elapsed()), (Err(RetryError::Throttled.into()), secs(6)));
}

#[tokio::test(start_paused = true)]
async fn nor_does_it_wait_for_that_at_a_budget_or_after_a_slow_hook() {
    let budget = RetryBudget::builder().share(0.0).floor_per_second(1).waits_for_turn(true).build().unwrap();
    let busy = async || Err::<(), _>(Fault::Busy);
    let in_line =
        async || retrying!(budget = budget, max_attempts = 2, backoff(delay = 0), async || busy().await).await;
    let send = async || retrying!(in_doubt = [], budget = budget, backoff(delay = 10), async || busy().await).await;
    let pay = retrying!(in_doubt = [], attempt_timeout = "1500ms", max_attempts = 1, async || send().await);
    assert_eq!(tokio::join!(biased; in_line(), in_line(), pay).2, Err(Fault::Busy));

    let log_in = async || tokio::time::sleep(secs(7)).await;
    let send = async || {
        retrying!(in_doubt = [], backoff(delay = "4s"), before_retry = |_| log_in().await, async || busy().await).await
    };
    let paid = retrying!(in_doubt = [], attempt_timeout = "10s", max_attempts = 1, async || send().await).await;
    assert_eq!(paid, Err(Fault::Busy));
}

#[tokio::test(start_paused = true)]
async fn jitter_does_not_push_a_hint_out_of_the_time_to_wait() {
    #[retryable(in_doubt = [], retry_after = Fault::hint, backoff(delay = "1s", max_delay = "3s"), context = ctx)]
    async fn send() -> Result<(), Fault> {
        if ctx.attempt() == 1 { Err(Fault::SlowDown { hint: Some(secs(4)) }) } else { Ok(()) }
    }
    for _ in 0..100 {
        assert_eq!(
            retrying!(in_doubt = [], attempt_timeout = "10s", max_attempts = 1, async || send().await).await,
            Ok(())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_poll_inside_has_all_of_the_attempts_time() {
    let status = Flaky::failing(8);
    let poll = async || retrying!(max_attempts = unlimited, async || status.call()).await;
    assert_eq!(retrying!(in_doubt = [], attempt_timeout = "10s", async || poll().await).await, Ok(9));
}

#[tokio::test(start_paused = true)]
async fn so_has_a_call_that_may_have_run_or_needs_no_wait() {
    let slowly = async |gateway: &Flaky| {
        (tokio::time::sleep(secs(if gateway.calls() == 0 { 6 } else { 1 })).await, gateway.call()).1
    };
    let (keyed, at_once) = (Flaky::failing(1), Flaky::failing(1));
    let template = RetryTemplate::builder().backoff(retry_runtime::Backoff::fixed()).build().unwrap();
    let under_own_key = async || template.call().may_have_run(|_| true).execute_async(|_| slowly(&keyed)).await;
    let with_no_delay = async || retrying!(in_doubt = [], backoff(delay = 0), async || slowly(&at_once).await).await;
    assert_eq!(retrying!(in_doubt = [], attempt_timeout = "10s", async || under_own_key().await).await, Ok(2));
    assert_eq!(
        retrying!(in_doubt = [], attempt_timeout = "10s", max_attempts = 1, async || with_no_delay().await).await,
        Ok(2)
    );
}

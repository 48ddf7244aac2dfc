//! Stateful retry, beyond Spring's timelines.

use std::panic::{AssertUnwindSafe, catch_unwind};

use retry_runtime::{
    Backoff, CircuitBreaker, CircuitState, RetryError, RetryTemplate,
    policy::{Composite, Simple},
    retryable, retrying,
    test_util::VirtualClock,
};
use smol::future::{poll_once, yield_now};

use crate::support::{Fault, Flaky, Journal, instantly, ms, secs, sent};

/// Fails with its attempt number.
#[retryable(stateful(key = key), backoff(delay = 0), context = ctx)]
fn deliver(key: u32) -> Result<(), Fault> {
    Err(Fault::Status(ctx.attempt().try_into().unwrap()))
}

fn exhaustion(result: Result<(), Fault>) -> Option<(u32, Option<String>)> {
    match result {
        Err(Fault::Retry(RetryError::Exhausted { attempts, last_error, .. })) => Some((attempts, last_error)),
        _ => None,
    }
}

#[test]
fn the_call_after_the_last_attempt_has_the_count_and_the_cause() {
    instantly(|| {
        assert_eq!([1, 1, 2, 1].map(deliver), [1, 2, 1, 3].map(|attempt| Err(Fault::Status(attempt))));
        assert_eq!(exhaustion(deliver(1)), Some((3, Some("status 3".to_owned()))));
        assert_eq!(deliver(1), Err(Fault::Status(1)));
    });
}

#[test]
fn a_panic_counts() {
    #[retryable(max_attempts = 2, stateful(key = "poison"))]
    fn explode() -> Result<(), Fault> {
        panic!("poison")
    }
    instantly(|| {
        assert!(std::panic::catch_unwind(explode).is_err() && std::panic::catch_unwind(explode).is_err());
        assert_eq!(exhaustion(explode()), Some((2, None)));
    });
}

#[test]
fn a_call_that_a_breaker_refuses_does_not_count() {
    #[retryable(stateful(key = 1), circuit_breaker = breaker, context = ctx)]
    fn guarded(breaker: &CircuitBreaker) -> Result<(), Fault> {
        Err(Fault::Status(ctx.attempt().try_into().unwrap()))
    }
    let (breaker, clock) = (CircuitBreaker::builder().failures(1).build().unwrap(), VirtualClock::new());
    clock.run(|| {
        assert_eq!(guarded(&breaker), Err(Fault::Status(1)));
        (0..5).for_each(|_| assert_eq!(guarded(&breaker), Err(RetryError::CircuitOpen.into())));
        clock.advance(secs(20));
        assert_eq!(guarded(&breaker), Err(Fault::Status(2)));
    });
}

#[test]
fn an_entry_expires_after_a_day() {
    let clock = VirtualClock::new();
    let after = |quiet| {
        clock.advance(secs(quiet));
        clock.run(|| deliver(1))
    };
    assert_eq!([after(0), after(86_399), after(86_400)], [1, 2, 1].map(|attempt| Err(Fault::Status(attempt))));
}

#[test]
fn a_full_table_keeps_its_counts_but_for_the_stalest_now_and_then() {
    instantly(|| {
        (0..10_000).for_each(|key| assert_eq!(deliver(key), Err(Fault::Status(1))));
        assert_eq!([0, 10_000, 10_000, 2].map(deliver), [2, 1, 1, 2].map(|attempt| Err(Fault::Status(attempt))));
        assert_eq!((0..40).position(|_| deliver(10_000) == Err(Fault::Status(2))), Some(30));
        assert_eq!([1, 3].map(deliver), [1, 2].map(|attempt| Err(Fault::Status(attempt))));
    });
}

#[test]
fn through_a_template_and_async() {
    let journal = Journal::default();
    let template = RetryTemplate::builder().max_attempts(2).listener(journal.clone()).build().unwrap();
    let call = || {
        template
            .call()
            .stateful("key", Fault::from)
            .execute_async_or_recover(async |_| Err(Fault::Busy), async |error, _| Ok(error.to_string()))
    };
    let results = sent(async { [call().await, call().await, call().await, call().await] });
    assert_eq!(
        results,
        [
            Err(Fault::Busy),
            Err(Fault::Busy),
            Ok("runtime: gave up after 2 attempts: Busy".to_owned()),
            Err(Fault::Busy)
        ]
    );
    let closes: Vec<_> = journal.entries().into_iter().filter(|entry| entry.starts_with("close")).collect();
    assert_eq!(closes, ["close deferred", "close deferred", "close exhausted recovered", "close deferred"]);
}

#[test]
fn a_template_cannot_bring_in_what_the_attribute_refuses() {
    #[retryable(stateful(key = 1), template = template)]
    fn inheriting(template: &RetryTemplate) -> Result<(), Fault> {
        Ok(())
    }
    let with_timeout = RetryTemplate::builder().timeout(secs(1)).build().unwrap();
    let with_budget = RetryTemplate::builder().budget(retry_runtime::RetryBudget::default()).build().unwrap();
    let with_until = RetryTemplate::default().call().stateful(1, Fault::from).until(|()| true).execute(|_| Ok(()));
    for (result, other) in
        [(inheriting(&with_timeout), "`timeout`"), (inheriting(&with_budget), "`budget`"), (with_until, "`until`")]
    {
        assert!(
            matches!(&result, Err(Fault::Retry(RetryError::Config(error))) if error.to_string().contains(other)),
            "{result:?}"
        );
    }
}

#[test]
fn a_recovery_that_fails_is_tried_again_without_the_body() {
    #[retryable(stateful(key = (queue, id)), max_attempts = 1, recover = dead_letter)]
    fn consume(letters: &Flaky, queue: String, id: String, deliveries: &Flaky) -> Result<u32, Fault> {
        drop((queue, id));
        deliveries.call()
    }
    #[retry_runtime::recover(RetryError::Exhausted)]
    fn dead_letter(cause: &RetryError, letters: &Flaky) -> Result<u32, Fault> {
        assert_eq!(cause.to_string(), "gave up after 1 attempt: busy");
        letters.call()
    }
    let (letters, deliveries) = (Flaky::failing(2), Flaky::down());
    let results = instantly(|| [(); 5].map(|()| consume(&letters, "q".into(), "1".into(), &deliveries).is_ok()));
    assert_eq!((results, deliveries.calls()), ([false, false, false, true, false], 2));
}

#[test]
fn a_policy_exhausts_a_key_though_each_failure_opens_the_breaker() {
    let breaker = || CircuitBreaker::builder().failures(1).build().unwrap();
    let builder = || RetryTemplate::builder_for().map_error(Fault::from);
    for builder in [
        builder().max_attempts(3).circuit_breaker(breaker()),
        builder().policy(Simple::new(3)).circuit_breaker(breaker()),
        builder().policy(Composite::pessimistic().with(Simple::new(3)).with(breaker())),
    ] {
        let (template, service, clock) = (builder.build().unwrap(), Flaky::down(), VirtualClock::new());
        let results = [(); 4].map(|()| {
            clock.advance(secs(20));
            clock.run(|| template.call().stateful(1, Fault::from).execute(|_| service.call().map(drop)))
        });
        assert_eq!(results.map(|result| exhaustion(result).map(|(attempts, _)| attempts)), [None, None, None, Some(3)]);
    }
}

#[test]
fn an_open_breaker_in_a_policy_does_not_exhaust_a_key_whose_attempt_panicked() {
    let breaker = CircuitBreaker::builder().failures(1).build().unwrap();
    let policy = Composite::pessimistic().with(Simple::new(3)).with(breaker);
    let template = RetryTemplate::builder_for().policy(policy).map_error(Fault::from).build().unwrap();
    let deliver = |key, body: fn() -> Result<(), Fault>| template.call().stateful(key, Fault::from).execute(|_| body());
    assert!(catch_unwind(AssertUnwindSafe(|| deliver(1, || panic!("poison")))).is_err());
    assert_eq!(deliver(2, || Err(Fault::Busy)), Err(Fault::Busy));
    assert_eq!(deliver(1, || Ok(())), Err(RetryError::CircuitOpen.into()));
}

#[test]
fn a_recovery_that_panics_or_is_cancelled_leaves_the_key_exhausted() {
    #[retryable(stateful(key = panics), backoff(delay = 0), recover = dead_letter)]
    async fn consume(panics: bool, service: &Flaky) -> Result<u32, Fault> {
        service.call()
    }
    #[retry_runtime::recover(RetryError::Exhausted)]
    async fn dead_letter(_: &RetryError, panics: bool) -> u32 {
        assert!(!panics, "in recovery");
        std::future::pending().await
    }
    for panics in [true, false] {
        let service = Flaky::down();
        let deliver = || catch_unwind(|| smol::block_on(poll_once(consume(panics, &service))));
        let ended = (0..20).filter(|_| matches!(deliver(), Ok(Some(_)))).count();
        assert_eq!((service.calls(), ended), (3, 3));
    }
}

#[tokio::test(start_paused = true)]
async fn overlapping_calls_share_the_limit() {
    // The calls overlap in their bodies, or only in the waits after them.
    for turns_in_body in [2, 0] {
        let template = RetryTemplate::builder().backoff(Backoff::fixed()).build().unwrap();
        let service = std::sync::Arc::new(Flaky::down());
        let deliver = || {
            let (template, service) = (template.clone(), std::sync::Arc::clone(&service));
            tokio::spawn(async move {
                let body = async |_| {
                    for _ in 0..turns_in_body {
                        yield_now().await;
                    }
                    service.call().map(drop)
                };
                template.call().stateful(1, Fault::from).execute_async(body).await
            })
        };
        let mut endings = Vec::new();
        for call in [(); 40].map(|()| deliver()) {
            endings.push(call.await.unwrap());
        }
        assert_eq!((service.calls(), &endings[3..]), (3, &vec![Err(RetryError::InProgress.into()); 37][..]));
        let later = [deliver().await.unwrap(), deliver().await.unwrap()];
        assert_eq!(later.map(|result| exhaustion(result).map(|(attempts, _)| attempts)), [Some(3), None]);
    }
}

#[test]
fn threads_that_race_for_a_key_share_the_limit() {
    const THREADS: usize = 12;
    let template = RetryTemplate::builder().policy(Simple::new(3)).build().unwrap();
    for key in 0..50 {
        let (start, answered, service) =
            (std::sync::Barrier::new(THREADS), std::sync::Barrier::new(THREADS), Flaky::down());
        let contend = || {
            start.wait();
            // A body lasts until every other thread has had its answer.
            let body = |_| {
                answered.wait();
                service.call().map(drop)
            };
            if template.call().stateful(key, Fault::from).execute(body) != Err(Fault::Busy) {
                answered.wait();
            }
        };
        std::thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(contend))));
        assert_eq!(service.calls(), 3);
    }
}

#[test]
fn the_capacity_can_be_set_and_is_inherited() {
    #[retryable(stateful(key = key, capacity = 10_001), max_attempts = 1)]
    fn roomy(key: u32) -> Result<(), Fault> {
        Err(Fault::Busy)
    }
    #[retryable(stateful(key = key), template = template)]
    fn inheriting(key: u32, template: &RetryTemplate) -> Result<(), Fault> {
        Err(Fault::Busy)
    }
    let exhausted =
        |call: &dyn Fn(u32) -> _, keys| (0..keys).chain(0..keys).filter_map(|key| exhaustion(call(key))).count();
    assert_eq!(exhausted(&roomy, 10_001), 10_001);
    let template = RetryTemplate::builder().max_attempts(1).stateful_capacity(2).build().unwrap();
    assert_eq!([2, 3].map(|keys| exhausted(&|key| inheriting(key, &template), keys)), [2, 2]);
    assert!(RetryTemplate::builder().stateful_capacity(0).build().is_err());
}

#[test]
fn no_delivery_repeats_a_doubt_until_a_fallback_that_names_it_has_taken_the_message() {
    #[retryable(stateful(key = 1), backoff(delay = 0), recover = [park, dead_letter])]
    fn deliver(can_park: bool, gateway: &Flaky) -> Result<u32, Fault> {
        retrying!(in_doubt = Fault::Busy, || gateway.call())
    }
    #[retry_runtime::recover(RetryError::InDoubt)]
    fn park(error: Fault, can_park: bool) -> Result<u32, Fault> {
        if can_park { Ok(0) } else { Err(error) }
    }
    #[retry_runtime::recover]
    fn dead_letter() -> u32 {
        unreachable!("a catch-all gets no doubt")
    }
    let (gateway, in_doubt) = (Flaky::down(), || Err(RetryError::InDoubt.into()));
    let delivered = [false, false, false, true].map(|can_park| deliver(can_park, &gateway));
    assert_eq!((delivered, gateway.calls()), ([Err(Fault::Busy), in_doubt(), in_doubt(), Ok(0)], 1));
    assert_eq!((deliver(false, &gateway), gateway.calls()), (Err(Fault::Busy), 2));
}

#[test]
fn with_in_doubt_a_panic_is_not_delivered_again() {
    #[retryable(stateful(key = 1), in_doubt = [])]
    fn explode() -> Result<(), Fault> {
        panic!("after the charge")
    }
    catch_unwind(explode).unwrap_err();
    assert_eq!(explode(), Err(RetryError::InDoubt.into()));
}

#[tokio::test(start_paused = true)]
async fn nor_is_one_that_is_cancelled_or_panics_around_a_call_in_doubt() {
    #[retryable(stateful(key = key), backoff(delay = 0))]
    async fn deliver(key: u64) -> Result<(), Fault> {
        let posting = retrying!(in_doubt = Fault::Busy, async || -> Result<(), Fault> {
            tokio::time::sleep(secs(key)).await;
            Err(Fault::Busy)
        });
        posting.await.expect("the gateway answers");
        Ok(())
    }
    tokio::time::timeout(secs(1), deliver(9)).await.unwrap_err();
    tokio::spawn(deliver(1)).await.unwrap_err();
    assert_eq!([deliver(9).await, deliver(1).await], [(); 2].map(|()| Err(RetryError::InDoubt.into())));
}

#[test]
fn a_templates_key_stays_in_doubt_through_an_overlapping_failure_until_it_is_forgotten() {
    let template = RetryTemplate::for_errors::<Fault>().in_doubt(retry_runtime::matcher!(Fault => Fault::Busy));
    let template = template.when(|error| *error != Fault::Denied).build().unwrap();
    let deliver = |body: &dyn Fn() -> Result<(), Fault>| template.call().stateful(1, Fault::from).execute(|_| body());
    let overlapped = deliver(&|| {
        let other = retry_runtime::RetryScope::detached().run(|| deliver(&|| Err(Fault::Busy)));
        other.or(Err(Fault::Denied))
    });
    assert_eq!((overlapped, deliver(&|| Ok(()))), (Err(Fault::Denied), Err(RetryError::InDoubt.into())));
    template.forget_key(1);
    assert_eq!(deliver(&|| Ok(())), Ok(()));
}

#[test]
fn a_doubt_needs_no_room_and_does_not_expire() {
    #[retryable(stateful(key = id, capacity = 2), in_doubt = Fault::Denied, backoff(delay = 0))]
    fn handle(id: u32, fault: Fault) -> Result<(), Fault> {
        Err(fault)
    }
    let clock = VirtualClock::new();
    clock.run(|| {
        let crowd = |ids: std::ops::Range<u32>| ids.for_each(|id| drop(handle(id, Fault::Busy)));
        assert_eq!(handle(0, Fault::Denied), Err(Fault::Denied));
        crowd(10..12);
        assert_eq!(handle(1, Fault::Denied), Err(Fault::Denied), "the table is full");
        crowd(100..300);
        clock.advance(secs(30 * 86_400));
        assert_eq!([0, 1].map(|id| handle(id, Fault::Busy)), [0, 1].map(|_| Err(RetryError::InDoubt.into())));
        assert_eq!([2; 4].map(|id| handle(id, Fault::Busy) == Err(Fault::Busy)), [true, true, true, false]);
    });
}

#[tokio::test(start_paused = true)]
async fn a_doubt_is_kept_though_an_overlapping_call_has_cleared_its_key() {
    #[retryable(stateful(key = 1), in_doubt = Fault::Busy, exclude = Fault::Denied)]
    async fn handle(millis: u64, fault: Fault) -> Result<(), Fault> {
        tokio::time::sleep(ms(millis)).await;
        Err(fault)
    }
    assert_eq!(
        tokio::join!(handle(20, Fault::Busy), handle(10, Fault::Denied)),
        (Err(Fault::Busy), Err(Fault::Denied))
    );
    assert_eq!(handle(0, Fault::Denied).await, Err(RetryError::InDoubt.into()));
}

#[test]
fn its_delays_do_not_age_a_breakers_window_but_the_time_in_the_queue_does() {
    for (queued_for, state) in [(secs(0), CircuitState::Open), (secs(10), CircuitState::Closed)] {
        let (clock, breaker) = (VirtualClock::new(), CircuitBreaker::default());
        clock.run(|| {
            for _ in 0..3 {
                let _ =
                    retrying!(stateful(key = 1), circuit_breaker = breaker, backoff(delay = "3s"), || Flaky::down()
                        .call());
                clock.advance(queued_for);
            }
            assert_eq!(breaker.state(), state);
        });
    }
}

//! Stateful retry, beyond Spring's timelines.

use retry_runtime::{CircuitBreaker, RetryError, RetryTemplate, retryable, test_util::VirtualClock};

use crate::support::{Fault, Flaky, Journal, instantly, secs, sent};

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
fn a_full_table_drops_its_stalest_key() {
    instantly(|| {
        (0..10_000).for_each(|key| assert_eq!(deliver(key), Err(Fault::Status(1))));
        assert_eq!([0, 10_000, 2, 0, 1].map(deliver), [2, 1, 2, 3, 1].map(|attempt| Err(Fault::Status(attempt))));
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

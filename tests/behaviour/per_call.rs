//! What one call through a template can say for itself, and the guard that retries nothing.

use std::{io, time::Duration};

use retry_runtime::{
    Backoff, CircuitBreaker, CircuitState, ErrorClass, RetryBudget, RetryScope, RetryTemplate, StopReason, matcher,
    retrying,
};

use crate::support::{Fault, instantly, secs, timed};

fn down<T>(_: T) -> io::Result<()> {
    Err(io::ErrorKind::ConnectionRefused.into())
}

#[test]
fn each_class_has_its_waits_its_reason_and_its_effect_on_a_breaker_and_a_guard() {
    let cases: [(_, &[u64], _, _, _); 9] = [
        (ErrorClass::Retryable, &[1, 1], StopReason::Exhausted, true, true),
        (ErrorClass::RetryAfter(secs(5)), &[5, 5], StopReason::Exhausted, true, true),
        (ErrorClass::RetryAfter(secs(61)), &[], StopReason::RetryAfterTooLong, true, true),
        (ErrorClass::InProgress(secs(5)), &[5, 5], StopReason::Exhausted, false, true),
        (ErrorClass::StillRunning(secs(5)), &[5, 5], StopReason::Exhausted, false, true),
        (ErrorClass::Unhealthy, &[], StopReason::NotRetryable, true, false),
        (ErrorClass::NotRetryable, &[], StopReason::NotRetryable, false, false),
        (ErrorClass::InDoubt, &[], StopReason::InDoubt, true, true),
        (ErrorClass::RetriedBelow, &[], StopReason::RetriedBelow, true, true),
    ];
    for (class, waits, reason, trips, stops_guard) in cases {
        let template = RetryTemplate::for_errors::<io::Error>().backoff(Backoff::fixed());
        let template = template.on_give_up(|_, ctx| io::Error::other(format!("{:?}", ctx.stop_reason().unwrap())));
        let (template, guard) = (template.build().unwrap(), RetryScope::guard(None));
        let (result, waited) = timed(|| guard.run(|| template.call().classify(|_| class).execute(down)));
        assert_eq!(result.unwrap_err().to_string(), format!("{reason:?}"));
        assert_eq!(waited, waits.iter().copied().map(secs).collect::<Vec<_>>(), "{class:?}");
        assert_eq!(guard.has_given_up(), stops_guard, "{class:?}");

        let breaker = CircuitBreaker::builder().failures(1).build().unwrap();
        let state = instantly(|| {
            let call = template.call().circuit_breaker(breaker.clone(), io::Error::from);
            call.classify(|_| class).execute(down).unwrap_err();
            breaker.state()
        });
        assert_eq!(state == CircuitState::Open, trips, "{class:?}");
    }
}

#[test]
fn a_class_cannot_overrule_the_template() {
    let template = || RetryTemplate::for_errors::<io::Error>();
    let waits = |template: RetryTemplate<_>| {
        timed(|| template.call().classify(|_| ErrorClass::RetryAfter(secs(1))).execute(down)).1
    };
    assert_eq!(waits(template().when(|_| false).build().unwrap()), []);
    assert_eq!(waits(template().retry_after(|_| Some(secs(9))).build().unwrap()), [secs(9); 2]);
}

#[test]
fn the_shorter_timeout_holds_and_the_templates_label_comes_first() {
    let seen = |template: &RetryTemplate, timeout| {
        let call = template.call().timeout(timeout).default_label("the call's");
        instantly(|| call.execute(|ctx| Ok::<_, ()>((ctx.remaining().unwrap(), ctx.label().to_owned())))).unwrap()
    };
    let named = RetryTemplate::builder().timeout(secs(5)).label("the template's").build().unwrap();
    assert_eq!(seen(&named, secs(2)), (secs(2), "the template's".into()));
    assert_eq!(seen(&named, Duration::MAX).0, secs(5));
    assert_eq!(seen(&RetryTemplate::default(), Duration::ZERO), (Duration::ZERO, "the call's".into()));
}

#[test]
fn each_key_has_a_budget_of_its_own_for_templates_and_attributes_alike() {
    let budget = RetryBudget::builder().share(0.0).floor_per_second(1).build().unwrap();
    let template = RetryTemplate::builder().budget(budget.clone()).build().unwrap();
    let by_template = |host: &str| template.call().per(host).execute(|ctx| Err::<(), _>(ctx.attempt()));
    let by_block =
        |host: &str| retrying!(budget = budget.per(host), backoff(delay = 0), |ctx| Err::<(), _>(ctx.attempt()));
    let attempts = instantly(|| [by_template("a"), by_block("a"), by_block("b"), by_template("b")]);
    assert_eq!(attempts, [2, 1, 2, 1].map(Err));
}

#[test]
fn a_guard_of_its_own_hands_its_deadline_down_and_keeps_its_give_ups() {
    let (outer, waits) = timed(|| {
        let outer = RetryScope::guard(Some(secs(3)));
        let inner = outer.run(|| RetryScope::guard(Some(Duration::MAX)));
        assert!(!inner.has_given_up());
        inner.run(|| retrying!(max_attempts = 9, || down(()))).unwrap_err();
        assert!(inner.has_given_up() && !RetryScope::current().has_given_up());
        outer
    });
    assert_eq!((outer.has_given_up(), waits), (false, vec![secs(1); 2]));
}

#[test]
fn a_calls_in_doubt_adds_to_the_templates_unless_that_is_taken_back() {
    let template = RetryTemplate::for_errors().in_doubt(matcher!(Fault => Fault::Busy)).build().unwrap();
    for (takes_back, expected) in [(false, [1, 1, 3]), (true, [3, 1, 3])] {
        let attempts = [Fault::Busy, Fault::Denied, Fault::Status(500)].map(|fault| {
            let (call, mut attempts) = (if takes_back { template.call().no_in_doubt() } else { template.call() }, 0);
            let failed = call.in_doubt(matcher!(Fault => Fault::Denied)).execute(|context| {
                attempts = context.attempt();
                Err::<(), _>(fault.clone())
            });
            assert_eq!(failed, Err(fault));
            attempts
        });
        assert_eq!(attempts, expected);
    }
}

#[test]
fn another_options_refusal_makes_no_dead_letter() {
    let template = RetryTemplate::default();
    let call = template.call().stateful(1, |_| "dead letter").before_retry_async(|_| async {});
    assert_eq!(call.execute(|_| Ok(7)), Ok(7));
}

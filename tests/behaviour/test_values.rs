//! The values that users make to unit-test their own listeners, policies and conversions.

use std::io;

use retry_runtime::{
    CircuitChange, CircuitState, FailureEvent, RetryContext, RetryError, RetryListener, RetryPolicy, StopReason,
    policy::{ProposedRetry, Simple, Timeout},
};

use crate::support::{Fault, Journal, instantly, ms, secs};

#[test]
fn a_context_shows_what_it_was_given() {
    let context = instantly(|| RetryContext::new("pay"))
        .with_attempt(3)
        .with_timeout(secs(5))
        .with_elapsed(secs(2))
        .with_error("first")
        .with_error(Fault::Busy)
        .with_stop_reason(StopReason::CircuitOpen)
        .with_refused_by("bank")
        .with_idempotency_key("order 7")
        .with_recovered(true);
    assert_eq!(
        (context.label(), context.attempt(), context.elapsed(), context.remaining()),
        ("pay", 3, secs(2), Some(secs(3)))
    );
    assert_eq!((context.last_error(), context.errors().join(" ")), (Some("busy"), "first busy".to_owned()));
    assert_eq!((context.stop_reason(), context.refused_by()), (Some(StopReason::CircuitOpen), Some("bank")));
    assert_eq!((context.idempotency_key(), context.is_recovered()), (Some("order 7"), true));
}

#[test]
fn a_listener_can_be_called_by_hand() {
    let (journal, context) = (Journal::default(), RetryContext::new("pay"));
    journal.on_circuit_change(&CircuitChange::new("bank", CircuitState::Open, CircuitState::HalfOpen));
    assert_eq!(journal.entries(), ["circuit open to half_open"]);

    let event = FailureEvent::new(&context, &Fault::Busy, Some(ms(5)));
    assert_eq!(
        (event.will_retry(), event.downcast_ref(), event.text().to_string()),
        (true, Some(&Fault::Busy), "busy".into())
    );
    assert!(
        event.error().is_none()
            && event.with_error(&Fault::Busy).error().is_some_and(<dyn std::error::Error>::is::<Fault>)
    );
}

#[test]
fn a_policy_can_be_asked_by_hand() {
    let context = RetryContext::new("pay").with_attempt(2).with_elapsed(ms(900));
    let retry = |wait| ProposedRetry::new(&context, Some(&Fault::Busy), wait);
    assert_eq!([2, 3].map(|limit| Simple::new(limit).can_retry(&retry(ms(0)))), [false, true]);
    assert_eq!([99, 100].map(|wait| Timeout::default().can_retry(&retry(ms(wait)))), [true, false]);
    assert_eq!(retry(ms(0)).error(), Some(&Fault::Busy));
}

#[test]
fn a_conversion_can_be_given_exhausted() {
    assert_eq!(io::Error::from(RetryError::exhausted(3, Some("busy"))).to_string(), "gave up after 3 attempts: busy");
}

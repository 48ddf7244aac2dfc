//! A driver of the hidden protocol that keeps two attempts of one call alive at once, as hedging must.

use std::{future::pending, sync::Mutex, time::Duration};

use retry_runtime::{
    __private::{
        Assessment, Call, Listeners, LiteralPlan, Next, Report, WithAttemptTimeout, WithBreaker, WithContext,
        WithListeners, text_of,
    },
    Backoff, CircuitBreaker, CircuitState, RetryContext, RetryError, RetryListener,
    test_util::VirtualClock,
};

type Outcome = Result<u32, RetryError>;

const SECOND: Duration = Duration::from_secs(1);

macro_rules! admit {
    ($call:ident) => {
        match $call.next() {
            Next::Attempt(attempt) => attempt,
            _ => panic!("the attempt was not admitted"),
        }
    };
}

/// Gives the call's result if the outcome ends it.
macro_rules! report {
    ($call:ident, $attempt:expr, $outcome:expr) => {{
        let outcome: Outcome = $outcome;
        match $call.report($attempt, Assessment::new(text_of(&outcome).formatter()), outcome) {
            Report::Done(result) => Some(result),
            Report::Wait(_) => None,
        }
    }};
}

#[derive(Default)]
struct FailedAttempts(Mutex<Vec<u32>>);

impl RetryListener for FailedAttempts {
    fn on_error(&self, context: &RetryContext, _: &dyn std::fmt::Display) {
        self.0.lock().unwrap().push(context.attempt());
    }
}

#[test]
fn each_attempt_keeps_its_number_in_whatever_order_they_report() {
    let failed = FailedAttempts::default();
    let listeners: [&dyn RetryListener; 1] = [&failed];
    let plan = WithListeners::new(LiteralPlan::<3, _>(Backoff::none), Listeners::Borrowed(&listeners));
    let mut call = Call::<_, _, _, _, true>::new(plan);

    let (first, second) = (admit!(call), admit!(call));
    assert_eq!(report!(call, second, Err(RetryError::InProgress)), None);
    assert_eq!(report!(call, first, Err(RetryError::InProgress)), None);
    let third = admit!(call);
    assert_eq!(report!(call, third, Err(RetryError::InDoubt)), Some(Err(RetryError::InDoubt)));
    assert_eq!(*failed.0.lock().unwrap(), [2, 1, 3]);
}

#[tokio::test(start_paused = true)]
async fn each_attempt_has_its_own_deadline() {
    let plan = WithAttemptTimeout::new(WithContext::new(LiteralPlan::<3, _>(Backoff::none), ()), 3 * SECOND);
    let mut call = Call::<_, _, _, _, false>::new(plan);
    let (mut first, mut second) = (admit!(call), admit!(call));

    let hedge = async {
        tokio::time::sleep(2 * SECOND).await;
        second.run_with_deadline(tokio::time::sleep(2 * SECOND)).await.map(|()| 7)
    };
    let (hung, hedged) = tokio::join!(first.run_with_deadline(pending::<u32>()), hedge);
    assert_eq!(hung, Err(RetryError::AttemptTimedOut));
    assert_eq!(report!(call, first, hung), None);
    assert_eq!(report!(call, second, hedged), Some(Ok(7)));
}

#[test]
fn each_attempt_has_its_own_permit() {
    let (clock, breaker) = (VirtualClock::new(), CircuitBreaker::builder().failures(2).build().unwrap());
    let new_call = || {
        let plan = WithBreaker::new(WithContext::new(LiteralPlan::<9, _>(Backoff::none), ()), &breaker);
        Call::<_, _, u32, RetryError, false>::new(plan)
    };
    clock.run(|| {
        let mut call = new_call();
        let (first, second) = (admit!(call), admit!(call));
        assert_eq!(report!(call, first, Err(RetryError::InProgress)), None);
        assert_eq!(report!(call, second, Err(RetryError::InProgress)), Some(Err(RetryError::InProgress)));
        assert_eq!(breaker.state(), CircuitState::Open);

        clock.advance(20 * SECOND);
        let mut call = new_call();
        let probe = admit!(call);
        assert!(matches!(call.next(), Next::Refused(RetryError::CircuitOpen)), "only one attempt may be the probe");
        drop(probe);
        let probe = admit!(call);
        assert_eq!(report!(call, probe, Ok(1)), Some(Ok(1)));
        assert_eq!(breaker.state(), CircuitState::Closed);
    });
}

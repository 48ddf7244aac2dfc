//! A fallback for attempts that have all failed does not get a call that was only stopped or refused.

use retry_runtime::{Backoff, CircuitBreaker, RetryError, RetryTemplate, StopSignal, recover, retryable, retrying};
use tokio::time::sleep;

use crate::support::{Fault, Flaky, instantly, ms, secs};

#[recover]
fn alert() -> u32 {
    100
}

#[recover(on_stop = true)]
fn requeue() -> u32 {
    200
}

#[tokio::test(start_paused = true)]
async fn only_a_fallback_with_on_stop_runs_once_stop_has_prevented_a_retry() {
    let (stop, service) = (StopSignal::new(), Flaky::down());
    let both = || retrying!(stop = stop, backoff(delay = 0), recover = [requeue, alert], || service.call());
    assert_eq!(both(), Ok(100));

    let waiting = retrying!(stop = stop, recover = alert, async || service.call());
    assert_eq!(tokio::join!(waiting, async { (sleep(ms(100)).await, stop.stop()) }).0, Err(Fault::Busy));
    assert_eq!(both(), Ok(200));
    assert_eq!(
        retrying!(stop = stop, max_attempts = 1, recover = alert, || service.call()),
        Ok(100),
        "no retry was due"
    );

    let template =
        RetryTemplate::builder().stop(stop.clone()).backoff(Backoff::fixed().delay(secs(1))).build().unwrap();
    let call =
        |on_stop| template.call().recover_on_stop(on_stop).execute_or_recover(|_| service.call(), |_, _| Ok(200));
    assert_eq!([call(false), call(true)], [Err(Fault::Busy), Ok(200)]);
}

#[test]
fn a_stateful_message_that_a_breaker_has_refused_reaches_only_a_fallback_that_names_that() {
    #[recover(RetryError::CircuitOpen)]
    fn park() -> u32 {
        300
    }
    let (breaker, service) = (CircuitBreaker::default(), Flaky::down());
    breaker.force_open();
    let refused = Err(RetryError::CircuitOpen.into());
    assert_eq!(retrying!(stateful(key = 1), circuit_breaker = breaker, recover = alert, || service.call()), refused);
    assert_eq!(
        retrying!(stateful(key = 1), circuit_breaker = breaker, recover = [alert, park], || service.call()),
        Ok(300)
    );
    let template = RetryTemplate::for_errors::<Fault>().circuit_breaker(breaker.clone()).build().unwrap();
    assert_eq!(
        template.call().stateful(1, Fault::from).execute_or_recover(|_| service.call(), |_, _| Ok(100)),
        refused
    );
}

#[test]
fn a_delivery_past_the_limit_is_in_progress_while_the_last_attempt_runs() {
    #[retryable(stateful(key = 1), max_attempts = 1, recover = alert)]
    fn deliver(depth: u32) -> Result<u32, Fault> {
        assert_eq!((depth, deliver(depth + 1)), (0, Err(RetryError::InProgress.into())));
        Ok(7)
    }
    assert_eq!(instantly(|| deliver(0)), Ok(7));
}

#[test]
fn each_conversion_of_a_call_gets_only_the_errors_of_its_own_option() {
    let (template, breaker) = (RetryTemplate::builder().max_attempts(1).build().unwrap(), CircuitBreaker::default());
    let deliver = || {
        let call = template.call().circuit_breaker(breaker.clone(), |_| "try later").stateful(1, |_| "dead letter");
        call.execute(|_| Err::<(), _>("down"))
    };
    assert_eq!([deliver(), deliver()], [Err("down"), Err("dead letter")]);
    breaker.force_open();
    assert_eq!(deliver(), Err("try later"));

    let guarded =
        RetryTemplate::builder_for().map_error(|_| "try later").circuit_breaker(breaker.clone()).build().unwrap();
    assert_eq!(guarded.call().stateful(1, |_| "dead letter").execute(|_| Ok(())), Err("try later"));
}

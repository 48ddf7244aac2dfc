//! A call goes on for as long as its options say, and says so if it has not got what it waited for.

use std::{future::pending, time::Duration};

use retry_runtime::{Backoff, Delays, RetryError, RetryTemplate, recover, retrying};
use tokio::time::sleep;

use crate::support::{Fault, Flaky, instantly, ms, secs, timed};

const NOT_READY: Result<u32, Fault> = Err(Fault::Retry(RetryError::NotReady));

#[test]
fn a_value_that_until_has_rejected_to_the_end_is_an_error() {
    #[recover]
    fn give_up() -> u32 {
        0
    }
    let (template, is_ten) = (RetryTemplate::default(), |attempt: &u32| *attempt == 10);
    instantly(|| {
        assert_eq!(retrying!(until = is_ten, |ctx| Ok(ctx.attempt())), NOT_READY);
        assert_eq!(retrying!(until = is_ten, accept_last = true, |ctx| Ok::<_, ()>(ctx.attempt())), Ok(3));
        assert_eq!(retrying!(until = is_ten, recover = give_up, |ctx| Ok::<_, Fault>(ctx.attempt())), Ok(0));
        assert_eq!(
            retrying!(until = is_ten, |ctx| if ctx.attempt() < 3 { Ok(1) } else { Err(Fault::Busy) }),
            Err(Fault::Busy)
        );
        assert_eq!(template.call().until(is_ten).execute(|ctx| Ok(ctx.attempt())), NOT_READY);
        assert_eq!(template.call().until(is_ten).accept_last(true).execute(|ctx| Ok::<_, Fault>(ctx.attempt())), Ok(3));
    });
}

#[test]
fn a_poll_with_a_timeout_goes_on_until_that() {
    let poll =
        |ready_at| timed(|| retrying!(until = |attempt| *attempt == ready_at, timeout = "1m", |ctx| Ok(ctx.attempt())));
    assert_eq!([poll(50), poll(100)], [(Ok(50), vec![secs(1); 49]), (NOT_READY, vec![secs(1); 59])]);
    let template = RetryTemplate::builder().timeout(secs(60)).backoff(Backoff::fixed()).build().unwrap();
    assert_eq!(
        instantly(|| template.call().until(|attempt| *attempt == 50).execute(|ctx| Ok::<_, Fault>(ctx.attempt()))),
        Ok(50)
    );
}

#[test]
fn each_of_the_delays_is_used_or_else_the_template_is_refused() {
    let delays = [1, 5, 30, 120].map(secs);
    assert_eq!(timed(|| retrying!(backoff(delays = ["1s", "5s", "30s", "2m"]), || Flaky::down().call())).1, delays);
    let builder = || RetryTemplate::builder().backoff(Delays::new(delays));
    assert_eq!(timed(|| builder().build().unwrap().execute(|| Flaky::down().call())).1, delays);
    assert!(
        builder()
            .max_attempts(4)
            .build()
            .unwrap_err()
            .to_string()
            .starts_with("`max_attempts = 4` uses only 3 of the 4")
    );
    assert!(builder().timeout(secs(156)).build().unwrap_err().to_string().starts_with("the `delays` add up to 156s"));
    assert!(builder().max_attempts(5).timeout(secs(157)).build().is_ok());
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_outlasts_reset_after_restores_the_attempts_unless_it_was_cut_off() {
    let server = Flaky::failing(99);
    let subscription = retrying!(max_attempts = 5, backoff(multiplier = 2, reset_after = "1m"), async || {
        sleep(secs(3600)).await;
        server.call()
    });
    assert_eq!(subscription.await, Ok(100));

    let hung = retrying!(attempt_timeout = "2m", backoff(reset_after = "1m"), async |ctx| -> Result<u32, Fault> {
        if ctx.attempt() > 3 { Ok(ctx.attempt()) } else { pending().await }
    });
    assert_eq!(hung.await, Err(RetryError::AttemptTimedOut.into()));
}

#[test]
fn the_default_max_retry_after_ends_only_a_call_that_would_wait_far_longer_than_it_meant_to() {
    let slow_down = |hint| Err::<(), _>(Fault::SlowDown { hint: Some(secs(hint)) });
    let waits = |delay: Duration, timeout: Option<Duration>, hint| {
        timed(|| retrying!(timeout = timeout, backoff(delay = delay), retry_after = Fault::hint, || slow_down(hint))).1
    };
    assert_eq!(waits(secs(600), None, 120), [secs(600); 2]);
    assert_eq!(waits(ms(10), Some(secs(3600)), 120), [secs(120); 2]);
    assert_eq!([waits(ms(10), None, 61), waits(secs(600), None, 601)], [[]; 2]);
    assert_eq!(
        timed(|| retrying!(timeout = "1h", max_retry_after = "1m", retry_after = Fault::hint, || slow_down(61))).1,
        []
    );
}

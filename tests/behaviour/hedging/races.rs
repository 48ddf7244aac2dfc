//! One call: when its hedges start, which attempt decides it, and what refuses a hedge.

use std::sync::Arc;

use retry_runtime::{
    Backoff, CircuitBreaker, CircuitState, Hedge, RetryBudget, RetryError, RetryTemplate, StopSignal, matcher,
    policy::Simple, recover, retryable, retrying,
};
use tokio::time::{sleep, timeout};

use super::{BUSY, DENIED, Hedges, OK, Scripted};
use crate::support::{Fault, Flaky, Journal, ms, secs};

type Script<'a> = &'a [(u64, Option<Fault>)];

/// Holds the attribute, a block and both kinds of a template's call to one result, and to the same times.
async fn check(script: Script<'_>, result: Result<usize, Fault>, starts: &[u64], end: u64) {
    #[retryable(
        hedge(after = "20ms", extra_load = 1.0),
        max_attempts = 5,
        backoff(delay = 100, multiplier = 2),
        exclude = Fault::Denied,
        retry_after = Fault::hint
    )]
    async fn attribute(service: &Scripted) -> Result<usize, Fault> {
        service.call().await
    }
    let template = RetryTemplate::for_errors::<Fault>()
        .hedge(Hedge::new().after(ms(20)))
        .max_attempts(5)
        .backoff(Backoff::exponential())
        .exclude(matcher!(Fault => Fault::Denied))
        .retry_after(Fault::hint);
    let template = template.build().unwrap();
    for way in 0..4 {
        let service = Scripted::new(script.to_vec());
        let got = match way {
            0 => attribute(&service).await,
            1 => {
                retrying!(template = template, hedge(after = "20ms", extra_load = 1.0), async || service.call().await)
                    .await
            }
            2 => template.execute_async(|| service.call()).await,
            _ => template.call().execute_async(|_| service.call()).await,
        };
        assert_eq!((got, service.times()), (result.clone(), (starts.to_vec(), end)), "way {way} of {script:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_success_wins_and_an_error_does_not() {
    check(&[(19, OK)], Ok(1), &[0], 19).await;
    check(&[(20, OK)], Ok(1), &[0], 20).await;
    check(&[(1000, OK), (5, OK)], Ok(2), &[0, 20], 25).await;
    check(&[(30, OK), (50, OK)], Ok(1), &[0, 20], 30).await;
    check(&[(1000, OK), (1000, OK)], Ok(1), &[0, 20], 1000).await;

    // After a retryable error the call waits for the other attempt, and starts none beside it.
    check(&[(1000, OK), (5, BUSY)], Ok(1), &[0, 20], 1000).await;
    check(&[(30, BUSY), (50, OK)], Ok(2), &[0, 20], 70).await;

    // Any other error ends it at once.
    check(&[(1000, OK), (5, DENIED)], Err(Fault::Denied), &[0, 20], 25).await;
    check(&[(30, DENIED), (50, OK)], Err(Fault::Denied), &[0, 20], 30).await;

    // The waits are the backoff's first and second, though four attempts have failed. The fifth can have no hedge.
    let failing = [(50, BUSY), (5, BUSY), (30, BUSY), (30, BUSY), (500, Some(Fault::Status(500)))];
    check(&failing, Err(Fault::Status(500)), &[0, 20, 150, 170, 400], 900).await;

    // A server's hint holds for the round, whichever attempt it came to.
    let slow_down = Some(Fault::SlowDown { hint: Some(secs(3)) });
    check(&[(50, BUSY), (5, slow_down), (5, OK)], Ok(3), &[0, 20, 3050], 3055).await;
}

#[tokio::test(start_paused = true)]
async fn up_to_max_run_at_once_and_each_counts_toward_max_attempts() {
    let service = Scripted::new(vec![(1000, OK); 9]);
    assert_eq!(retrying!(hedge(after = "20ms", max = 4), max_attempts = 9, async || service.call().await).await, Ok(1));
    assert_eq!(service.times(), (vec![0, 20, 40, 60], 1000));

    let service = Scripted::new([(500, Some(Fault::Status(1))), (100, BUSY), (100, BUSY)]);
    let result = retrying!(
        hedge(after = "20ms", max = 4),
        on_give_up = |error, ctx| {
            assert_eq!((ctx.attempt(), ctx.errors().len()), (3, 3));
            error
        },
        async || service.call().await
    );
    assert_eq!((result.await, service.times()), (Err(Fault::Status(1)), (vec![0, 20, 40], 500)));

    let by_policy = RetryTemplate::builder().hedge(Hedge::new().after(ms(20)).max(4)).policy(Simple::new(2));
    let service = Scripted::new([(500, BUSY), (100, BUSY)]);
    assert_eq!(by_policy.build().unwrap().execute_async(|| service.call()).await, Err(Fault::Busy));
    assert_eq!(service.times(), (vec![0, 20], 500));
}

#[tokio::test(start_paused = true)]
async fn listeners_hear_of_each_hedge_and_win_and_the_hook_runs_between_rounds() {
    let (service, journal) = (Scripted::new([(50, BUSY), (5, BUSY), (1000, OK), (5, OK)]), Journal::default());
    let result = retrying!(
        hedge(after = "20ms"),
        max_attempts = 4,
        listeners = [journal, Hedges(&journal)],
        before_retry = |_| journal.note("hook"),
        async |ctx| {
            journal.note(format_args!("body {}", ctx.attempt()));
            service.call().await
        }
    );
    assert_eq!(result.await, Ok(4));
    let expected = "open, body 1, hedge 2, body 2, error 2 busy, error 1 busy, hook, wait 1s, \
        body 3, hedge 4, body 4, won 4, success 4, close succeeded";
    assert_eq!(journal.entries().join(", "), expected);
}

#[tokio::test(start_paused = true)]
async fn a_value_that_until_rejects_does_not_win() {
    let service = Scripted::new([(100, OK), (5, OK)]);
    assert_eq!(
        retrying!(hedge(after = "20ms"), until = |number| *number == 1, async || service.call().await).await,
        Ok(1)
    );
    assert_eq!(service.times(), (vec![0, 20], 100));
}

#[tokio::test(start_paused = true)]
async fn progress_restores_the_attempts_and_the_first_wait() {
    let service = Scripted::new([(5, BUSY), (30, BUSY), (5, BUSY), (5, OK)]);
    let result = retrying!(hedge(after = "20ms"), backoff(delay = 100, multiplier = 2), async |ctx| {
        if ctx.attempt() == 2 {
            ctx.progressed();
        }
        service.call().await
    });
    assert_eq!((result.await, service.times()), (Ok(4), (vec![0, 105, 125, 235], 240)));
}

#[tokio::test(start_paused = true)]
async fn the_others_are_dropped_before_recovery_and_on_cancellation() {
    #[retryable(hedge(after = "20ms"), exclude = Fault::Denied, recover = count_holders)]
    async fn fetch(service: &Scripted, held: &Arc<()>) -> Result<usize, Fault> {
        let _held = Arc::clone(held);
        service.call().await
    }
    #[recover]
    fn count_holders(_: Fault, _: &Scripted, held: &Arc<()>) -> usize {
        Arc::strong_count(held)
    }
    let held = Arc::new(());
    assert_eq!(fetch(&Scripted::new([(1000, OK), (5, DENIED)]), &held).await, Ok(1));

    let service = Scripted::new([(1000, OK), (1000, OK)]);
    let mut call = Box::pin(fetch(&service, &held));
    assert!(timeout(ms(50), &mut call).await.is_err());
    assert_eq!(Arc::strong_count(&held), 3);
    drop(call);
    assert_eq!(Arc::strong_count(&held), 1);
}

#[tokio::test(start_paused = true)]
async fn each_attempt_has_its_own_attempt_timeout_within_the_timeout() {
    let service = Scripted::new([(1000, OK), (90, OK)]);
    assert_eq!(retrying!(hedge(after = "20ms"), attempt_timeout = "100ms", async || service.call().await).await, Ok(2));
    assert_eq!(service.times(), (vec![0, 20], 110));

    let service = Scripted::new([(1000, OK), (1000, OK)]);
    let result =
        retrying!(hedge(after = "20ms"), attempt_timeout = "100ms", timeout = "110ms", async || service.call().await);
    assert_eq!((result.await, service.times()), (Err(RetryError::AttemptTimedOut.into()), (vec![0, 20], 110)));
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_is_refused_is_just_not_started() {
    let slow = || Scripted::new([(100, OK), (5, OK)]);
    let unhedged = (Ok(1), (vec![0], 100));

    let (service, budget) = (slow(), RetryBudget::builder().share(0.0).floor_per_second(0).build().unwrap());
    let result = retrying!(hedge(after = "20ms"), budget = budget, async || service.call().await);
    assert_eq!((result.await, service.times()), unhedged);

    let service = slow();
    let result = retrying!(hedge(after = "20ms"), timeout = "10ms", async || service.call().await);
    assert_eq!((result.await, service.times()), unhedged);

    let (service, stop) = (slow(), StopSignal::new());
    stop.stop();
    let result = retrying!(hedge(after = "20ms"), stop = stop, async || service.call().await);
    assert_eq!((result.await, service.times()), unhedged);

    let (service, breaker) = (slow(), CircuitBreaker::builder().build().unwrap());
    let result = retrying!(hedge(after = "20ms"), circuit_breaker = breaker, async || {
        breaker.force_open();
        service.call().await
    });
    assert_eq!((result.await, service.times()), unhedged);
}

#[tokio::test(start_paused = true)]
async fn a_hedge_is_paid_from_the_budget_and_a_refused_one_from_nothing() {
    let budget = RetryBudget::builder().share(0.0).floor_per_second(1).build().unwrap();
    let template = RetryTemplate::builder().hedge(Hedge::new().after(ms(1)).extra_load(0.0)).budget(budget);
    let template = template.build().unwrap();
    let winner = async || {
        let service = Scripted::new([(10, OK), (1, OK)]);
        template.execute_async(|| service.call()).await.unwrap()
    };
    assert_eq!(winner().await, 2);
    for _ in 0..30 {
        assert_eq!(winner().await, 1);
    }
    sleep(secs(1)).await;
    assert_eq!(winner().await, 2, "the 30 refusals have left the reserve alone");
}

#[tokio::test(start_paused = true)]
async fn a_dropped_attempt_is_no_failure_and_a_probe_has_no_hedge() {
    #[retryable(hedge(after = "20ms"), circuit_breaker = breaker)]
    async fn fetch(service: &Scripted, breaker: &CircuitBreaker) -> Result<usize, Fault> {
        service.call().await
    }
    let breaker = CircuitBreaker::builder().failures(1).reset_timeout(secs(5)).build().unwrap();
    assert_eq!(fetch(&Scripted::new([(1000, BUSY), (5, OK)]), &breaker).await, Ok(2));
    assert_eq!(breaker.state(), CircuitState::Closed);

    // The hedge's failure opens the breaker, and the attempt that is running may still succeed.
    assert_eq!(fetch(&Scripted::new([(100, OK), (5, BUSY)]), &breaker).await, Ok(1));
    assert_eq!(breaker.state(), CircuitState::Open);

    sleep(secs(5)).await;
    assert_eq!(fetch(&Scripted::new([(100, OK), (5, OK)]), &breaker).await, Ok(1));
    assert_eq!(breaker.state(), CircuitState::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_give_up_inside_any_attempt_of_a_round_stops_a_guard_that_hedges() {
    let (journal, below) = (Journal::default(), Flaky::down());
    let result =
        retrying!(hedge(after = "20ms"), guard_nested = true, max_attempts = 9, listeners = [journal], async |ctx| {
            if ctx.attempt() == 2 {
                return retrying!(backoff(delay = 1), async || below.call()).await;
            }
            sleep(ms(100)).await;
            Err(Fault::Status(500))
        });
    assert_eq!((result.await, below.calls()), (Err(Fault::Status(500)), 3));
    assert_eq!(journal.last(), "close retried_below");
}

#[tokio::test(start_paused = true)]
async fn a_hedge_is_no_retry_to_the_guard_above_unless_it_was_the_last_attempt() {
    let calls_with = async |fault: Option<Fault>| {
        let service = Scripted::new(vec![(50, fault); 9]);
        let result = retrying!(guard_nested = true, async || {
            retrying!(hedge(after = "20ms"), max_attempts = 2, exclude = Fault::Denied, async || service.call().await)
                .await
        });
        assert!(result.await.is_err());
        service.times().0.len()
    };
    assert_eq!([calls_with(DENIED).await, calls_with(BUSY).await], [6, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_body_that_uses_up_its_turn_does_not_keep_the_hedge_from_starting() {
    let result = retrying!(hedge(after = "20ms"), async |ctx| -> Result<u32, Fault> {
        if ctx.attempt() == 1 {
            tokio::time::advance(ms(10)).await;
            // Tokio's timer is never ready in a turn whose budget is spent.
            let spin = async {
                for _ in 0..10_000 {
                    tokio::task::consume_budget().await;
                }
            };
            tokio::join!(tokio::time::advance(ms(10)), spin);
        }
        Ok(ctx.attempt())
    });
    assert_eq!(result.await, Ok(2));
}

#[tokio::test(start_paused = true)]
async fn a_template_does_not_hedge_a_call_that_must_not_run_twice_at_once() {
    let template = RetryTemplate::for_errors::<Fault>().hedge(Hedge::new().after(ms(20))).build().unwrap();
    let slow = || Scripted::new([(100, OK), (5, OK)]);
    let doubt = || matcher!(Fault => Fault::Busy);

    let service = slow();
    assert_eq!(template.call().stateful(1, Fault::from).execute_async(|_| service.call()).await, Ok(1));
    let service = slow();
    assert_eq!(template.call().in_doubt(doubt()).execute_async(|_| service.call()).await, Ok(1));
    let service = slow();
    assert_eq!(retrying!(template = template, async || service.call().await).await, Ok(1));
    let (service, unhedged) = (slow(), template.to_builder().no_hedge().build().unwrap());
    assert_eq!(unhedged.execute_async(|| service.call()).await, Ok(1));
    let (service, doubting) = (slow(), unhedged.to_builder().in_doubt(doubt()).build().unwrap());
    assert_eq!(retrying!(template = doubting, hedge(after = "20ms"), async || service.call().await).await, Ok(1));
    assert_eq!(template.execute(|| Ok::<_, Fault>(7)), Ok(7));
}

#[test]
fn a_template_refuses_wrong_settings() {
    let refusal = |hedge| RetryTemplate::builder().hedge(hedge).build().unwrap_err().to_string();
    for max in [0, 1, 17] {
        assert!(refusal(Hedge::new().max(max)).contains("must be from 2 to 16"));
    }
    for share in [-0.1, 5.0, f64::NAN] {
        assert!(refusal(Hedge::new().extra_load(share)).contains("write 0.05 for 5%"));
    }
    let doubting = RetryTemplate::for_errors::<Fault>().hedge(Hedge::new()).in_doubt(matcher!(Fault => Fault::Busy));
    assert!(doubting.build().unwrap_err().to_string().contains("`hedge` cannot be combined with `in_doubt`"));
}

#[tokio::test(start_paused = true)]
async fn wrong_values_from_expressions_are_corrected() {
    const NO_NUMBER: f64 = f64::NAN;
    let service = Scripted::new(vec![(100, OK); 3]);
    assert_eq!(
        retrying!(hedge(after = ms(0), max = u32::MIN, extra_load = NO_NUMBER), async || service.call().await).await,
        Ok(1)
    );
    assert_eq!(service.times(), (vec![0, 0], 100));

    let service = Scripted::new([(100, OK)]);
    assert_eq!(
        retrying!(hedge(after = std::time::Duration::MAX, max = u64::MAX), async || service.call().await).await,
        Ok(1)
    );
}

#[test]
fn a_tokio_runtime_without_timers_still_hedges_and_is_asked_for_each_timer_once() {
    thread_local! {
        static PANICS: std::cell::Cell<u32> = const { std::cell::Cell::new(0) };
    }
    #[retryable(hedge(after = "1ms"), context = ctx)]
    async fn winner() -> Result<u32, Fault> {
        if ctx.attempt() == 1 { std::future::pending().await } else { Ok(ctx.attempt()) }
    }
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANICS.set(PANICS.get() + 1);
        report(panic);
    }));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_eq!((runtime.block_on(winner()), PANICS.get()), (Ok(2), 1));
}

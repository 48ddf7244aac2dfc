//! Callers that share a server's hints, and a limit on their attempts at once.

use std::{
    future::pending,
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use retry_runtime::{
    CircuitBreaker, ErrorClass, RetryError, RetryScope, RetryTemplate, StopSignal, Throttle, recover, retryable,
    retrying, test_util::VirtualClock,
};
use smol::future::poll_once;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use crate::support::{Fault, Flaky, Journal, ms, secs};

const THROTTLED: Fault = Fault::Retry(RetryError::Throttled);

fn slow_down(hint: Duration) -> Fault {
    Fault::SlowDown { hint: Some(hint) }
}

fn one_at_a_time() -> Throttle {
    Throttle::builder().max_concurrent(1).build().unwrap()
}

#[retryable(max_attempts = 1, throttle = throttle, retry_after = Fault::hint)]
async fn be_told_to_wait(throttle: &Throttle, hint: Duration) -> Result<(), Fault> {
    Err(slow_down(hint))
}

#[retryable(max_attempts = 1, throttle = throttle)]
async fn time_of_turn(throttle: &Throttle) -> Result<Instant, Fault> {
    Ok(Instant::now())
}

#[retryable(throttle = throttle)]
async fn hold(throttle: &Throttle) -> Result<(), Fault> {
    pending().await
}

async fn wait_at(throttle: &Throttle) -> Result<Duration, Fault> {
    let began = Instant::now();
    Ok(time_of_turn(throttle).await? - began)
}

#[tokio::test(start_paused = true)]
async fn one_hint_pauses_all_and_then_they_come_gradually_and_oldest_first() {
    let (throttle, began) = (Throttle::default(), Instant::now());
    assert_eq!(be_told_to_wait(&throttle, secs(2)).await, Err(slow_down(secs(2))));
    let calls =
        (0..20).map(|_| throttle.clone()).map(|throttle| tokio::spawn(async move { time_of_turn(&throttle).await }));
    let mut turns = Vec::new();
    for call in calls.collect::<Vec<_>>() {
        turns.push(call.await.unwrap().unwrap() - began);
    }
    let gaps: Vec<_> = turns.windows(2).map(|pair| pair[1].checked_sub(pair[0]).unwrap()).collect();
    assert_eq!((turns[0], gaps[0]), (secs(2), ms(100)));
    assert!((ms(30)..ms(40)).contains(&gaps[18]), "{gaps:?}");
}

#[tokio::test(start_paused = true)]
async fn keys_have_lines_of_their_own() {
    let throttle = Throttle::default();
    be_told_to_wait(&throttle.per("a"), secs(2)).await.unwrap_err();
    assert_eq!([wait_at(&throttle.per("b")).await, wait_at(&throttle).await], [Ok(ms(0)), Ok(ms(0))]);
    let template = RetryTemplate::for_errors::<Fault>().throttle(throttle).build().unwrap();
    let began = Instant::now();
    assert_eq!(template.call().per("a").execute_async(|_| async { Ok(began.elapsed()) }).await, Ok(secs(2)));
}

#[tokio::test(start_paused = true)]
async fn a_long_hint_pauses_others_only_under_a_higher_max_retry_after() {
    let throttle = Throttle::default();
    be_told_to_wait(&throttle, secs(61)).await.unwrap_err();
    assert_eq!(wait_at(&throttle).await, Ok(ms(0)));

    let patient = RetryTemplate::for_errors().throttle(throttle.clone()).retry_after(Fault::hint).max_attempts(1);
    let (patient, began) = (patient.max_retry_after(secs(100)).build().unwrap(), Instant::now());
    patient.execute_async(|| async { Err::<(), _>(slow_down(secs(90))) }).await.unwrap_err();
    assert_eq!((wait_at(&throttle).await, began.elapsed()), (Err(THROTTLED), ms(0)));
    assert_eq!(patient.execute_async(|| async { Ok(began.elapsed()) }).await, Ok(secs(90)));
}

#[tokio::test(start_paused = true)]
async fn work_in_progress_pauses_nobody() {
    let (throttle, template) = (Throttle::default(), RetryTemplate::builder().max_attempts(1).build().unwrap());
    let call = template.call().throttle(throttle.clone(), Fault::from).classify(|_| ErrorClass::InProgress(secs(5)));
    assert_eq!(call.execute_async(|_| async { Err::<(), _>(Fault::Busy) }).await, Err(Fault::Busy));
    assert_eq!(wait_at(&throttle).await, Ok(ms(0)));
}

#[tokio::test(start_paused = true)]
async fn the_wait_ends_at_stop_or_timeout_or_after_a_minute() {
    let (throttle, stop, journal) = (one_at_a_time(), StopSignal::new(), Journal::default());
    let mut holder = pin!(hold(&throttle));
    assert!(poll_once(&mut holder).await.is_none());
    let builder = || RetryTemplate::for_errors::<Fault>().throttle(throttle.clone()).listener(journal.clone());
    let stopper = stop.clone();
    tokio::spawn(async move {
        sleep(secs(3)).await;
        stopper.stop();
    });
    for (builder, time, close, result) in [
        (builder().stop(stop), 3, "close stopped", Err(THROTTLED)),
        (builder().timeout(secs(100)), 100, "close throttled recovered", Ok(THROTTLED)),
        (builder(), 60, "close throttled recovered", Ok(THROTTLED)),
    ] {
        let (template, began) = (builder.build().unwrap(), Instant::now());
        let ended = template.call().execute_async_or_recover(|_| async { Ok(Fault::Busy) }, async |error, _| Ok(error));
        assert_eq!((ended.await, began.elapsed(), journal.last().as_str()), (result, secs(time), close));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_has_run_ends_with_its_own_error() {
    let (throttle, service) = (Throttle::default(), Flaky::down());
    let call = retrying!(throttle = throttle, timeout = "10s", async || service.call());
    let (result, _) = tokio::join!(biased; call, be_told_to_wait(&throttle, secs(30)));
    assert_eq!((result, service.calls()), (Err(Fault::Busy), 1));
}

#[test]
#[cfg_attr(default_build, ignore = "a parked thread does not move the stand-in for the clock")]
fn sync_calls_wait_too() {
    let (throttle, clock) = (Throttle::default(), VirtualClock::new());
    clock.run(|| {
        let told = retrying!(max_attempts = 1, throttle = throttle, retry_after = Fault::hint, || Err::<(), _>(
            slow_down(secs(7))
        ));
        assert_eq!(told, Err(slow_down(secs(7))));
        let template = RetryTemplate::for_errors::<Fault>().throttle(throttle.clone()).build().unwrap();
        assert_eq!(retrying!(template = template, throttle = None, || Ok::<_, Fault>(clock.elapsed())), Ok(ms(0)));
        assert_eq!(retrying!(template = template, || Ok::<_, Fault>(clock.elapsed())), Ok(secs(7)));
    });
}

#[test]
fn threads_keep_to_the_limit() {
    let (throttle, running) = (one_at_a_time(), AtomicU32::new(0));
    let others = || {
        retrying!(throttle = throttle, || {
            let others = running.fetch_add(1, SeqCst);
            std::thread::yield_now();
            running.fetch_sub(1, SeqCst);
            Ok::<_, Fault>(others)
        })
    };
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..200).for_each(|_| assert_eq!(others(), Ok(0))));
        }
    });
}

#[tokio::test(start_paused = true)]
async fn a_call_inside_an_attempt_shares_its_place() {
    let (throttle, began) = (one_at_a_time(), Instant::now());
    let outer = retrying!(throttle = throttle, async || {
        sleep(secs(1)).await;
        let turn = time_of_turn(&throttle).await;
        sleep(secs(1)).await;
        turn
    });
    let (inner, neighbour) = tokio::join!(biased; outer, wait_at(&throttle));
    assert_eq!((inner, neighbour), (Ok(began + secs(1)), Ok(secs(2))));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_nobody_polls_does_not_stop_the_line() {
    let throttle = Throttle::default();
    be_told_to_wait(&throttle, secs(1)).await.unwrap_err();
    let mut stalled = pin!(time_of_turn(&throttle));
    assert!(poll_once(&mut stalled).await.is_none());
    assert_eq!(wait_at(&throttle).await, Ok(ms(1100)));
}

#[tokio::test(start_paused = true)]
async fn an_open_breaker_refuses_at_once() {
    let (throttle, breaker) = (Throttle::default(), CircuitBreaker::builder().failures(1).build().unwrap());
    let began = Instant::now();
    for expected in [slow_down(secs(5)), RetryError::CircuitOpen.into()] {
        let call = retrying!(throttle = throttle, circuit_breaker = breaker, retry_after = Fault::hint, async || Err(
            slow_down(secs(5))
        ));
        assert_eq!((call.await, began.elapsed()), (Err::<(), _>(expected), ms(0)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_has_not_run_is_no_dead_letter() {
    #[retryable(throttle = throttle, stateful(key = 1), recover = dead_letter)]
    async fn deliver(throttle: &Throttle) -> Result<(), Fault> {
        Ok(())
    }
    #[recover]
    fn dead_letter() -> Result<(), Fault> {
        Err(Fault::Denied)
    }
    let throttle = one_at_a_time();
    let mut holder = pin!(hold(&throttle));
    assert!(poll_once(&mut holder).await.is_none());
    assert_eq!(deliver(&throttle).await, Err(THROTTLED));
}

#[tokio::test(start_paused = true)]
async fn three_attempts_serve_all_callers_of_a_limited_service() {
    #[derive(Default)]
    struct Counts {
        requests: u32,
        window: (u64, u32),
    }
    #[retryable(throttle = throttle, retry_after = Fault::hint)]
    async fn get(throttle: &Throttle, counts: &Mutex<Counts>, began: Instant) -> Result<(), Fault> {
        sleep(ms(20)).await;
        let (second, Counts { requests, window }) = (began.elapsed().as_secs(), &mut *counts.lock().unwrap());
        (*requests, *window) = (*requests + 1, (second, if window.0 == second { window.1 + 1 } else { 1 }));
        if window.1 > 50 { Err(slow_down(secs(1))) } else { Ok(()) }
    }
    let (throttle, counts, began) = (Throttle::default(), Arc::new(Mutex::default()), Instant::now());
    let callers = (0..250).map(|_| (throttle.clone(), Arc::clone(&counts)));
    let callers = callers.map(|(throttle, counts)| async move {
        get(&throttle, &counts, began).await?;
        get(&throttle, &counts, began).await
    });
    assert!(callers.collect::<JoinSet<_>>().join_all().await.iter().all(Result::is_ok));
    let (requests, time) = (counts.lock().unwrap().requests, began.elapsed());
    assert!(requests <= 800 && time <= secs(15), "{requests} in {time:?}");
}

#[tokio::test(start_paused = true)]
async fn a_hundred_thousand_waiting_calls_are_each_polled_a_few_times() {
    const CALLS: u32 = 100_000;
    let (throttle, polls) = (Throttle::default(), Arc::new(AtomicU32::new(0)));
    be_told_to_wait(&throttle, secs(5)).await.unwrap_err();
    let calls = (0..CALLS).map(|_| (throttle.clone(), Arc::clone(&polls))).map(|(throttle, polls)| async move {
        let mut call = pin!(time_of_turn(&throttle));
        let counted = |cx: &mut std::task::Context<'_>| {
            polls.fetch_add(1, SeqCst);
            call.as_mut().poll(cx)
        };
        std::future::poll_fn(counted).await
    });
    assert!(calls.collect::<JoinSet<_>>().join_all().await.iter().all(Result::is_ok));
    assert!(polls.load(SeqCst) < 10 * CALLS, "{polls:?}");
}

#[test]
fn a_template_needs_a_conversion() {
    let error = RetryTemplate::builder().throttle(Throttle::default()).build().unwrap_err();
    assert!(error.to_string().contains("`throttle` can end a call with a `RetryError`"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_fallback_can_have_the_place_of_a_retry_that_was_stopped() {
    let (throttle, stop) = (one_at_a_time(), StopSignal::new());
    let template = RetryTemplate::for_errors::<Fault>().throttle(throttle.clone()).stop(stop.clone()).build().unwrap();
    let call = template.call().recover_on_stop(true).before_retry(|_| stop.stop());
    let waited = call.execute_async_or_recover(|_| async { Err(Fault::Busy) }, |_, _| wait_at(&throttle)).await;
    assert_eq!(waited, Ok(ms(0)));
}

#[tokio::test(start_paused = true)]
async fn no_attempt_starts_in_a_place_that_is_freed_as_the_timeout_ends() {
    let (template, service) = (RetryTemplate::for_errors::<Fault>().throttle(one_at_a_time()), Flaky::failing(0));
    let template = template.timeout(secs(5)).attempt_timeout(secs(5)).build().unwrap();
    let (first, second) =
        (template.execute_async(pending::<Result<(), _>>), template.execute_async(|| service.call_async()));
    assert_eq!(tokio::join!(biased; first, second), (Err(RetryError::AttemptTimedOut.into()), Err(THROTTLED)));
}

#[tokio::test(start_paused = true)]
async fn two_long_pauses_do_not_shut_out_a_service_that_is_back() {
    let throttle = Throttle::default();
    for _ in 0..2 {
        be_told_to_wait(&throttle, secs(59)).await.unwrap_err();
        assert_eq!(wait_at(&throttle).await, Ok(secs(59)));
    }
    assert_eq!(wait_at(&throttle).await, Ok(secs(2)));
}

#[tokio::test(start_paused = true)]
async fn after_a_second_pause_the_pace_is_nine_tenths_of_what_was_taken_until_an_idle_minute() {
    let throttle = Throttle::default();
    be_told_to_wait(&throttle, secs(1)).await.unwrap_err();
    for _ in 0..5 {
        wait_at(&throttle).await.unwrap();
    }
    be_told_to_wait(&throttle, secs(1)).await.unwrap_err();
    assert_eq!(wait_at(&throttle).await, Ok(secs(1)));
    // Five were taken in the second that the pause stands for. A turn may start 5 ms early.
    let gap = wait_at(&throttle).await.unwrap();
    assert!((ms(217)..=ms(223)).contains(&gap), "{gap:?}");
    sleep(secs(61)).await;
    assert_eq!([wait_at(&throttle).await, wait_at(&throttle).await], [Ok(ms(0)), Ok(ms(0))]);
}

#[tokio::test(start_paused = true)]
async fn a_task_in_an_attempts_scope_shares_its_place_while_that_lasts() {
    let template =
        RetryTemplate::for_errors::<Fault>().throttle(Throttle::builder().max_concurrent(1).build().unwrap());
    let (template, began) = (template.build().unwrap(), Instant::now());
    let inside = |scope: &RetryScope| {
        let template = template.clone();
        tokio::spawn(scope.run_async(async move { template.execute_async(async || Ok(began.elapsed())).await }))
    };
    let outer = template.execute_async(async || {
        let scope = RetryScope::current();
        Ok::<_, Fault>((inside(&scope).await.unwrap()?, scope))
    });
    let (waited, scope) = outer.await.unwrap();
    let another = template.execute_async(async || Ok((sleep(secs(5)).await, 0).1));
    let (_, outliving) = tokio::join!(biased; another, inside(&scope));
    assert_eq!((waited, outliving.unwrap()), (secs(0), Ok(secs(5))));
}

#[tokio::test(start_paused = true)]
async fn the_retries_of_calls_that_have_outlived_an_attempt_need_places() {
    let throttle = Throttle::builder().max_concurrent(1).build().unwrap();
    let template = RetryTemplate::for_errors::<Fault>().throttle(throttle).backoff(retry_runtime::Backoff::fixed());
    let (template, began) = (template.build().unwrap(), Instant::now());
    let spawning = template.execute_async(async || {
        let start = |template: RetryTemplate<Fault>| async move {
            let slow_retry = async |first| if first { Err(Fault::Busy) } else { Ok((sleep(secs(1)).await, 7).1) };
            template.call().execute_async(|ctx| slow_retry(ctx.attempt() == 1)).await
        };
        let tasks: JoinSet<_> = (0..5).map(|_| RetryScope::current().run_async(start(template.clone()))).collect();
        sleep(ms(10)).await;
        Ok(tasks)
    });
    assert_eq!((spawning.await.unwrap().join_all().await, began.elapsed()), (vec![Ok(7); 5], secs(6)));
}

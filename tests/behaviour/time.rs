//! Deadlines, hints, shutdown and cancellation.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, SystemTime},
};

use retry_runtime::{
    Backoff, Jitter, RetryError, RetryTemplate, StopSignal, parse_retry_after, retryable, test_util::VirtualClock,
};
use tokio::time::{Instant, sleep};

use crate::support::{Fault, Flaky, Journal, ms, secs, timed};

#[test]
fn timeout_counts_the_body_and_never_sleeps_past_the_deadline() {
    #[retryable(max_attempts = unlimited, timeout = "10s", backoff(delay = "2s"), listeners = journal)]
    fn slow(clock: &VirtualClock, takes: Duration, journal: &Journal) -> Result<(), Fault> {
        clock.advance(takes);
        Err(Fault::Busy)
    }
    for (takes, elapsed, waits) in [(1, 10, 3), (0, 8, 4), (3, 8, 1), (60, 60, 0)] {
        let (clock, journal) = (VirtualClock::new(), Journal::default());
        assert_eq!(clock.run(|| slow(&clock, secs(takes), &journal)), Err(Fault::Busy));
        assert_eq!(
            (clock.elapsed(), clock.waits().len(), journal.last().as_str()),
            (secs(elapsed), waits, "close timed_out")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn timeout_alone_never_interrupts_an_attempt() {
    #[retryable(timeout = "1s")]
    async fn slow() -> Result<u8, ()> {
        sleep(secs(60)).await;
        Ok(1)
    }
    assert_eq!(slow().await, Ok(1));
}

#[tokio::test(start_paused = true)]
async fn the_context_follows_tokios_clock() {
    #[retryable(timeout = "10s", context = ctx, label = "probe")]
    async fn probe(journal: &Journal) -> Result<(), Fault> {
        journal.note(format_args!(
            "{} {} {:?} {:?} {:?}",
            ctx.label(),
            ctx.attempt(),
            ctx.elapsed(),
            ctx.remaining(),
            ctx.last_error()
        ));
        Err(Fault::Status(ctx.attempt().try_into().unwrap()))
    }
    let journal = Journal::default();
    assert_eq!(probe(&journal).await, Err(Fault::Status(3)));
    assert_eq!(
        journal.entries(),
        [
            "probe 1 0ns Some(10s) None",
            "probe 2 1s Some(9s) Some(\"status 1\")",
            "probe 3 2s Some(8s) Some(\"status 2\")"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn attempt_timeout_cancels_a_hung_attempt_whatever_is_included() {
    #[retryable(attempt_timeout = "500ms", include = Fault::Denied, when = |_| false, backoff(delay = 100))]
    async fn hang(service: &Flaky) -> Result<u32, Fault> {
        match service.call() {
            Err(_) => pending().await,
            answer => answer,
        }
    }
    let started = Instant::now();
    assert_eq!((hang(&Flaky::failing(2)).await, started.elapsed()), (Ok(3), ms(1200)));
    assert_eq!(hang(&Flaky::down()).await, Err(Fault::Retry(RetryError::AttemptTimedOut)));
}

#[tokio::test(start_paused = true)]
async fn exclude_can_name_a_timed_out_attempt_even_behind_map_error() {
    #[retryable(attempt_timeout = "500ms", exclude = RetryError::AttemptTimedOut, map_error = |error| error.to_string())]
    async fn hang() -> Result<(), String> {
        pending().await
    }
    let started = Instant::now();
    assert_eq!((hang().await, started.elapsed()), (Err("the attempt timed out".to_owned()), ms(500)));
}

#[tokio::test(start_paused = true)]
async fn attempt_timeout_also_cancels_at_the_deadline() {
    #[retryable(max_attempts = 9, timeout = "5s", attempt_timeout = "3s")]
    async fn hang() -> std::io::Result<()> {
        pending().await
    }
    let started = Instant::now();
    assert_eq!((hang().await.unwrap_err().kind(), started.elapsed()), (std::io::ErrorKind::TimedOut, secs(5)));
}

#[test]
fn a_hint_is_the_least_wait_whatever_the_cap() {
    #[retryable(max_attempts = 2, backoff(delay = "1s", multiplier = 2, max_delay = "5s"), retry_after = Fault::hint, listeners = journal)]
    fn throttled(hint: Option<Duration>, journal: &Journal) -> Result<(), Fault> {
        Err(Fault::SlowDown { hint })
    }
    let years = parse_retry_after("315360000");
    for (hint, waits, reason) in [
        (None, vec![secs(1)], "exhausted"),
        (Some(ms(1)), vec![secs(1)], "exhausted"),
        (Some(secs(60)), vec![secs(60)], "exhausted"),
        (Some(secs(61)), vec![], "retry_after_too_long"),
        (years, vec![], "retry_after_too_long"),
    ] {
        let journal = Journal::default();
        assert_eq!(timed(|| throttled(hint, &journal)), (Err(Fault::SlowDown { hint }), waits));
        assert_eq!(journal.last(), format!("close {reason}"));
    }
}

#[test]
fn a_hint_obeys_max_retry_after_and_the_timeout() {
    #[retryable(max_attempts = 2, max_retry_after = "1h", timeout = "30m", retry_after = |hint| Some(*hint))]
    fn throttled(hint: Duration) -> Result<(), Duration> {
        Err(hint)
    }
    assert_eq!([600, 1800].map(|hint| timed(|| throttled(secs(hint))).1), [vec![secs(600)], vec![]]);
}

#[test]
fn callers_with_one_hint_are_spread_after_it_by_as_much_as_the_backoff_spreads_them() {
    macro_rules! throttled {
        ($($options:tt)*) => {{
            #[retryable(max_attempts = 2, retry_after = Fault::hint, $($options)*)]
            fn throttled(hint: Option<Duration>) -> Result<(), Fault> {
                Err(Fault::SlowDown { hint })
            }
            &throttled as &dyn Fn(_) -> _
        }};
    }
    let backoff = std::sync::Arc::new(Backoff::fixed().delay(secs(4)).jitter(Jitter::Equal));
    let template =
        RetryTemplate::builder_for().backoff(backoff).max_attempts(2).retry_after(Fault::hint).build().unwrap();
    let through_template = |hint| template.execute(|| Err(Fault::SlowDown { hint }));
    for (call, hint, low, high) in [
        (throttled!(backoff(delay = "4s", jitter = full)), 30, 30, 34),
        (throttled!(backoff(delay = "4s", jitter = equal)), 30, 30, 32),
        (throttled!(backoff(delay = "4s", jitter = 0.5)), 30, 30, 34),
        (throttled!(backoff(delay = "4s", jitter = decorrelated)), 30, 30, 38),
        (throttled!(backoff(delay = "4s", multiplier = 2, random = true)), 30, 30, 34),
        (throttled!(backoff(delay = "4s", max_delay = "9s")), 30, 30, 35),
        (throttled!(backoff(delay = "4s", jitter = equal)), 3, 3, 5),
        (throttled!(backoff(delay = "4s", jitter = equal)), 1, 2, 4),
        (throttled!(backoff(delay = "4s", jitter = full), timeout = "31s"), 30, 30, 31),
        (&through_template, 30, 30, 32),
    ] {
        let clock = VirtualClock::new();
        clock.run(|| (0..400).for_each(|_| assert!(call(Some(secs(hint))).is_err())));
        let (waits, quarter) = (clock.waits(), secs(high - low) / 4);
        assert!(waits.len() == 400 && waits.iter().all(|wait| (secs(low)..=secs(high)).contains(wait)), "{waits:?}");
        for start in (0..4).map(|index| secs(low) + quarter * index) {
            let count = waits.iter().filter(|wait| (start..start + quarter).contains(wait)).count();
            assert!((60..140).contains(&count), "{count} waits from {start:?}, for a hint of {hint}");
        }
    }
}

#[test]
fn until_retries_an_ok_and_can_accept_the_last() {
    #[retryable(max_attempts = 4, until = |calls| *calls >= wanted, accept_last = true, retry_after_ok = |calls| Some(secs((*calls).into()) * 2))]
    fn poll(service: &Flaky, wanted: u32) -> Result<u32, Fault> {
        service.call()
    }
    assert_eq!(timed(|| poll(&Flaky::failing(1), 3)), (Ok(3), vec![secs(1), secs(4)]));
    assert_eq!(timed(|| poll(&Flaky::failing(0), 9)), (Ok(4), vec![secs(2), secs(4), secs(6)]));
}

#[test]
fn retry_after_headers() {
    let in_an_hour = parse_retry_after(&httpdate::fmt_http_date(SystemTime::now() + secs(3600))).unwrap();
    assert!((secs(3500)..=secs(3600)).contains(&in_an_hour));
    assert_eq!(parse_retry_after(" 7 "), Some(secs(7)));
    assert_eq!(parse_retry_after("99999999999999999999999"), Some(Duration::MAX));
    assert_eq!(parse_retry_after("Sunday, 06-Nov-94 08:49:37 GMT"), Some(Duration::ZERO));
    assert_eq!(["", "-1", "+1", ".", "1.2.3", "1e3", "inf", "1s", "tomorrow"].map(parse_retry_after), [None; 9]);
    assert_eq!(
        ["1.5", "12.0", "12.", ".25"].map(parse_retry_after),
        [1500, 12_000, 12_000, 250].map(|time| Some(ms(time)))
    );
    assert_eq!(parse_retry_after(&format!("{}.5", "9".repeat(400))), Some(Duration::MAX));
}

#[test]
fn a_signals_clones_share_its_state() {
    let signal = StopSignal::new();
    assert!(!signal.is_stopped());
    signal.clone().stop();
    assert!(signal.is_stopped());
}

#[test]
fn stop_wakes_a_sleeping_thread() {
    #[retryable(backoff(delay = "1000h"), stop = signal, listeners = journal)]
    fn fail(signal: &StopSignal, journal: &Journal) -> Result<(), Fault> {
        Err(Fault::Busy)
    }
    let (signal, journal) = (StopSignal::new(), Journal::default());
    std::thread::scope(|scope| {
        let sleeper = scope.spawn(|| fail(&signal, &journal));
        while journal.entries().len() < 3 {
            std::thread::yield_now();
        }
        signal.stop();
        assert_eq!(sleeper.join().unwrap(), Err(Fault::Busy));
    });
    assert_eq!(journal.entries(), ["open", "error 1 busy", "wait 3600000s", "close stopped"]);
}

#[tokio::test(start_paused = true)]
async fn stop_wakes_a_task_and_a_later_call_makes_one_attempt() {
    #[retryable(backoff(delay = "1h"), stop = signal)]
    async fn fail(signal: StopSignal, service: Arc<Flaky>) -> Result<u32, Fault> {
        service.call()
    }
    let (signal, service, started) = (StopSignal::new(), Arc::new(Flaky::down()), Instant::now());
    let task = tokio::spawn(fail(signal.clone(), Arc::clone(&service)));
    sleep(secs(5)).await;
    signal.stop();
    assert_eq!((task.await.unwrap(), started.elapsed(), service.calls()), (Err(Fault::Busy), secs(5), 1));
    assert_eq!(
        (fail(signal, Arc::clone(&service)).await, started.elapsed(), service.calls()),
        (Err(Fault::Busy), secs(5), 2)
    );
}

#[tokio::test(start_paused = true)]
async fn dropping_the_future_at_any_point_leaks_nothing_and_closes_once() {
    #[retryable(attempt_timeout = "30ms", backoff(delay = 20), stop = signal, listeners = journal, recover = fallback)]
    async fn work(token: Arc<()>, signal: &StopSignal, journal: &Journal) -> Result<(), Fault> {
        let _held = token;
        sleep(ms(20)).await;
        Err(Fault::Busy)
    }
    #[retry_runtime::recover]
    async fn fallback(_: Fault, token: Arc<()>) {
        let _held = token;
        sleep(ms(20)).await;
    }
    for cancel_at in (10..=130).step_by(20) {
        let (token, signal, journal) = (Arc::new(()), StopSignal::new(), Journal::default());
        let finished = tokio::time::timeout(ms(cancel_at), work(Arc::clone(&token), &signal, &journal)).await.is_ok();
        let closes: Vec<_> = journal.entries().into_iter().filter(|entry| entry.starts_with("close")).collect();
        let expected = match cancel_at {
            130 => "close exhausted recovered",
            110 => "close exhausted",
            _ => "close cancelled",
        };
        assert_eq!((finished, closes, Arc::strong_count(&token)), (cancel_at == 130, vec![expected.to_owned()], 1));
        assert!(format!("{signal:?}").contains("waiting: {}"), "{signal:?}");
    }
}

#[tokio::test]
async fn a_loop_with_no_delay_lets_other_tasks_and_timers_run() {
    #[retryable(max_attempts = unlimited, backoff(delay = 0))]
    async fn spin(done: &AtomicBool) -> Result<(), ()> {
        if done.load(SeqCst) { Ok(()) } else { Err(()) }
    }
    let done = Arc::new(AtomicBool::new(false));
    let setter = Arc::clone(&done);
    tokio::spawn(async move {
        sleep(ms(1)).await;
        setter.store(true, SeqCst);
    });
    assert_eq!(spin(&done).await, Ok(()));
}

#[test]
fn with_no_delay_a_task_yields_from_the_third_failure_on() {
    #[retryable(max_attempts = 4, backoff(delay = 0))]
    async fn fetch(service: &Flaky) -> Result<u32, Fault> {
        service.call()
    }
    let first_poll = |failures| smol::block_on(smol::future::poll_once(fetch(&Flaky::failing(failures))));
    assert_eq!([2, 3].map(first_poll), [Some(Ok(3)), None]);
}

#[test]
fn the_real_timers_wait() {
    #[retryable(max_attempts = 2, backoff(delay = 20))]
    fn on_a_thread(service: &Flaky) -> Result<u32, Fault> {
        service.call()
    }
    #[retryable(max_attempts = 2, backoff(delay = 20), stop = StopSignal::new())]
    fn stoppable(service: &Flaky) -> Result<u32, Fault> {
        service.call()
    }
    #[retryable(max_attempts = 2, backoff(delay = 20), sleeper = smol::Timer::after)]
    async fn on_smol(service: &Flaky) -> Result<u32, Fault> {
        service.call()
    }
    for call in [on_a_thread, stoppable, |service: &Flaky| smol::block_on(on_smol(service))] {
        let started = std::time::Instant::now();
        assert_eq!(call(&Flaky::failing(1)), Ok(2));
        assert!(started.elapsed() >= ms(20));
    }
}

#[tokio::test(start_paused = true)]
async fn the_longest_wait_does_not_overflow_tokios_timer() {
    #[retryable(backoff(delay = Duration::MAX), attempt_timeout = Duration::MAX)]
    async fn fail() -> Result<(), Fault> {
        tokio::task::yield_now().await;
        Err(Fault::Busy)
    }
    assert!(tokio::time::timeout(secs(86_400), fail()).await.is_err());
}

#[test]
fn async_code_outside_tokio_still_waits() {
    #[retryable(backoff(delay = 1), attempt_timeout = "1h")]
    async fn fetch(service: &Flaky) -> Result<u32, Fault> {
        service.call_async().await
    }
    assert_eq!(smol::block_on(fetch(&Flaky::failing(2))), Ok(3));
}

#[tokio::test]
async fn a_zero_wait_wakes_another_executor_inside_a_tokio_thread() {
    #[retryable(max_attempts = 9, backoff(delay = 0), sleeper = smol::Timer::after)]
    async fn with_sleeper(service: &Flaky) -> Result<u32, Fault> {
        service.call()
    }
    struct Woken(AtomicBool);
    impl std::task::Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.store(true, SeqCst);
        }
    }
    fn is_woken(call: impl Future) -> bool {
        let woken = Arc::new(Woken(AtomicBool::new(false)));
        let polled = std::pin::pin!(call).poll(&mut std::task::Context::from_waker(&Arc::clone(&woken).into()));
        polled.is_pending() && woken.0.load(SeqCst)
    }
    assert!(tokio::spawn(async { is_woken(with_sleeper(&Flaky::down())) }).await.unwrap());
}

#[tokio::test]
async fn a_timer_that_is_due_fires_during_the_first_yield() {
    #[retryable(max_attempts = 6, backoff(delay = 0))]
    async fn spin(timer: &tokio::task::JoinHandle<()>) -> Result<(), ()> {
        std::thread::sleep(ms(2));
        if timer.is_finished() { Ok(()) } else { Err(()) }
    }
    let timer = tokio::spawn(sleep(ms(1)));
    assert_eq!(tokio::spawn(async move { spin(&timer).await }).await.unwrap(), Ok(()));
}

#[test]
fn a_tokio_runtime_without_timers_still_waits() {
    #[retryable(backoff(delay = 20), attempt_timeout = "1h")]
    async fn fetch(service: &Flaky) -> Result<u32, Fault> {
        service.call_async().await
    }
    let (runtime, started) =
        (tokio::runtime::Builder::new_current_thread().build().unwrap(), std::time::Instant::now());
    assert_eq!(runtime.block_on(fetch(&Flaky::failing(1))), Ok(2));
    assert!(started.elapsed() >= ms(20));
}

//! Each `test_` function is run by `main.js`. The waits are real, so only their least length is asserted.

#![cfg(feature = "wasm")]
#![allow(clippy::missing_panics_doc, reason = "they are tests")]

use std::{
    cell::Cell,
    future::pending,
    io,
    rc::Rc,
    sync::{Arc, Mutex},
    time::Duration,
};

use gloo_timers::future::sleep;
use retry_runtime::{
    Backoff, CircuitBreaker, CircuitState, RetryBudget, RetryContext, RetryError, RetryListener, RetryTemplate,
    StopReason, StopSignal, parse_retry_after, retryable,
};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::spawn_local;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = console)]
    fn error(text: &str);
    #[wasm_bindgen(js_namespace = performance, js_name = now)]
    fn milliseconds() -> f64;
}

#[wasm_bindgen(start)]
fn show_panics() {
    std::panic::set_hook(Box::new(|panic| error(&panic.to_string())));
}

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A service that is not `Send`. It fails until its count of calls has reached `failures`.
#[derive(Clone, Default)]
struct Service(Rc<Cell<u32>>);

impl Service {
    fn call(&self, failures: u32) -> io::Result<u32> {
        self.0.set(self.0.get() + 1);
        if self.0.get() > failures { Ok(self.0.get()) } else { Err(io::ErrorKind::ConnectionReset.into()) }
    }
}

#[derive(Clone, Default)]
struct Journal(Arc<Mutex<(Vec<Duration>, Option<StopReason>)>>);

impl RetryListener for Journal {
    fn on_wait(&self, _: &RetryContext, wait: Duration) {
        self.0.lock().unwrap().0.push(wait);
    }

    fn on_close(&self, _: &RetryContext, reason: StopReason) {
        self.0.lock().unwrap().1 = Some(reason);
    }
}

impl Journal {
    fn waits(&self) -> Vec<Duration> {
        self.0.lock().unwrap().0.clone()
    }

    fn reason(&self) -> StopReason {
        self.0.lock().unwrap().1.unwrap()
    }
}

#[wasm_bindgen]
pub async fn test_jittered_waits_differ_and_are_never_cut_short() {
    #[retryable(max_attempts = 21, backoff(delay = "8ms", jitter = equal), listeners = journal)]
    async fn fetch(service: Service, journal: &Journal) -> io::Result<u32> {
        service.call(20)
    }
    let (journal, started) = (Journal::default(), milliseconds());
    assert_eq!(fetch(Service::default(), &journal).await.unwrap(), 21);
    let waits = journal.waits();
    assert!(waits.iter().all(|wait| (ms(4)..=ms(8)).contains(wait)) && waits.iter().any(|wait| *wait != waits[0]));
    assert!(milliseconds() - started >= waits.iter().sum::<Duration>().as_secs_f64() * 1000.0);
}

/// `run` calls this in two processes, which must not draw the same wait.
#[wasm_bindgen]
#[must_use]
pub fn first_random_wait() -> f64 {
    use retry_runtime::{BackOffPolicy, BackOffStep};
    Backoff::uniform().wait(BackOffStep::new(1, None)).as_secs_f64()
}

#[wasm_bindgen]
pub async fn test_deadlines() {
    #[retryable(max_attempts = unlimited, timeout = "150ms", attempt_timeout = "20ms", backoff(delay = 1), listeners = journal)]
    async fn hang(journal: &Journal) -> io::Result<()> {
        pending().await
    }
    let (journal, started) = (Journal::default(), milliseconds());
    assert_eq!(hang(&journal).await.unwrap_err().kind(), io::ErrorKind::TimedOut);
    assert!(
        journal.reason() == StopReason::TimedOut && journal.waits().len() <= 7 && milliseconds() - started >= 149.0
    );
}

#[wasm_bindgen]
pub async fn test_a_breaker_opens_and_closes() {
    #[retryable(max_attempts = 1, circuit_breaker = breaker)]
    async fn fetch(service: &Service, breaker: &CircuitBreaker) -> io::Result<u32> {
        sleep(ms(1)).await;
        service.call(1)
    }
    let breaker = CircuitBreaker::builder().failures(1).reset_timeout(ms(500)).build().unwrap();
    let service = Service::default();
    assert!(fetch(&service, &breaker).await.is_err());
    assert_eq!(fetch(&service, &breaker).await.unwrap_err().to_string(), RetryError::CircuitOpen.to_string());
    sleep(ms(510)).await;
    assert_eq!((fetch(&service, &breaker).await.unwrap(), breaker.state()), (2, CircuitState::Closed));
}

#[wasm_bindgen]
pub async fn test_a_template_spends_its_budget() {
    let (service, journal) = (Service::default(), Journal::default());
    let budget = RetryBudget::builder().ceiling(2).floor_per_second(1).build().unwrap();
    let builder = RetryTemplate::builder().max_attempts(50).backoff(Backoff::fixed().delay(ms(1))).budget(budget);
    let template = builder.listener(journal.clone()).build().unwrap();
    assert!(template.execute_async(|| async { service.call(u32::MAX) }).await.is_err());
    assert!(journal.reason() == StopReason::BudgetSpent && service.0.get() > 1);
}

#[wasm_bindgen]
pub async fn test_a_wait_too_long_for_set_timeout_lasts_until_it_is_stopped() {
    #[retryable(backoff(delay = delay), stop = signal)]
    async fn fetch(service: &Service, delay: Duration, signal: &StopSignal) -> io::Result<u32> {
        service.call(1)
    }
    for delay in [ms(1 << 31), ms(1 << 32), Duration::MAX] {
        let (service, signal) = (Service::default(), StopSignal::new());
        let stopper = signal.clone();
        spawn_local(async move {
            sleep(ms(20)).await;
            stopper.stop();
        });
        assert!(fetch(&service, delay, &signal).await.is_err());
    }
}

#[wasm_bindgen]
pub async fn test_a_loop_with_no_delay_lets_timers_fire() {
    #[retryable(max_attempts = 100_000, backoff(delay = 0))]
    async fn spin(done: &Cell<bool>) -> Result<(), ()> {
        done.get().then_some(()).ok_or(())
    }
    let done = Rc::new(Cell::new(false));
    let setter = Rc::clone(&done);
    spawn_local(async move {
        sleep(ms(5)).await;
        setter.set(true);
    });
    assert_eq!(spin(&done).await, Ok(()));
}

#[wasm_bindgen]
pub async fn test_a_timer_that_is_not_send() {
    #[retryable(backoff(delay = 20), sleeper = sleep)]
    async fn fetch(service: &Service) -> io::Result<u32> {
        service.call(2)
    }
    let template =
        RetryTemplate::builder().backoff(Backoff::fixed().delay(ms(20))).local_sleeper(sleep).build().unwrap();
    let (service, started) = (Service::default(), milliseconds());
    assert_eq!(fetch(&service).await.unwrap(), 3);
    assert_eq!(template.execute_async(|| async { service.call(5) }).await.unwrap(), 6);
    assert!(milliseconds() - started >= 70.0);
}

#[wasm_bindgen]
pub fn test_sync_code_retries_at_once_or_not_at_all() {
    #[retryable(backoff(delay = 0), timeout = "1m")]
    fn parse(service: &Service) -> io::Result<u32> {
        service.call(2)
    }
    assert_eq!(parse(&Service::default()).unwrap(), 3);
    let (service, journal) = (Service::default(), Journal::default());
    let template = RetryTemplate::builder().backoff(Backoff::fixed()).listener(journal.clone()).build().unwrap();
    assert_eq!(template.execute(|| service.call(1)).unwrap_err().kind(), io::ErrorKind::ConnectionReset);
    assert_eq!((journal.reason(), service.0.get()), (StopReason::Refused, 1));
}

#[wasm_bindgen]
pub fn test_a_date_in_retry_after() {
    assert_eq!(parse_retry_after("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
    assert!(parse_retry_after("Fri, 31 Dec 9999 23:59:59 GMT").unwrap() > Duration::from_hours(7000 * 365 * 24));
}

#[wasm_bindgen]
pub async fn test_a_hedge_wins() {
    #[retryable(hedge(after = "20ms"))]
    async fn hangs_at_first(service: &Service) -> io::Result<u32> {
        match service.call(1) {
            Ok(calls) => Ok(calls),
            Err(_) => pending().await,
        }
    }
    let started = milliseconds();
    assert_eq!(hangs_at_first(&Service::default()).await.unwrap(), 2);
    assert!(milliseconds() - started >= 19.0);
}

#[wasm_bindgen]
pub async fn test_three_guarded_layers_make_three_calls() {
    #[retryable(guard_nested = true, backoff(delay = 1))]
    async fn layer(service: &Service, depth: u8) -> io::Result<u32> {
        if depth == 0 { service.call(100) } else { Box::pin(layer(service, depth - 1)).await }
    }
    let service = Service::default();
    assert!(layer(&service, 2).await.is_err());
    assert_eq!(service.0.get(), 3);
}

//! Each library as its documentation would have it written.

use std::{sync::LazyLock, time::Duration};

use backon::{BlockingRetryable, ConstantBuilder, ExponentialBuilder, Retryable};
use failsafe::CircuitBreaker as _;
use retry_runtime::{Backoff, CircuitBreaker, RetryTemplate, retryable};

use crate::{Answer, Service};

const DELAY: Duration = Duration::from_millis(100);

/// One way to make a call.
pub struct Contender {
    pub case: &'static str,
    pub name: &'static str,
    /// Makes this many calls.
    pub run: fn(u32),
    /// The size of an async one's future.
    pub future_bytes: Option<fn() -> usize>,
}

/// What is made once, outside the calls.
pub struct Shared {
    exponential: RetryTemplate,
    immediate: RetryTemplate,
    breaker: CircuitBreaker,
    failsafe: failsafe::StateMachine<failsafe::failure_policy::ConsecutiveFailures<failsafe::backoff::Constant>, ()>,
    recloser: recloser::Recloser,
}

pub static SHARED: LazyLock<Shared> = LazyLock::new(|| Shared {
    exponential: RetryTemplate::builder().backoff(Backoff::exponential_random()).build().unwrap(),
    immediate: RetryTemplate::default(),
    breaker: CircuitBreaker::default(),
    failsafe: failsafe::Config::new()
        .failure_policy(failsafe::failure_policy::consecutive_failures(
            3,
            failsafe::backoff::constant(Duration::from_secs(20)),
        ))
        .build(),
    recloser: recloser::Recloser::default(),
});

fn plain_loop(service: &Service, delay: Duration) -> Answer {
    let mut attempt = 1;
    loop {
        match service.call() {
            Err(_) if attempt < 3 && delay.is_zero() => {}
            Err(_) if attempt < 3 => std::thread::sleep(delay * attempt),
            answer => return answer,
        }
        attempt += 1;
    }
}

async fn plain_async_loop<const SLEEPS: bool>(service: &Service) -> Answer {
    let mut attempt = 1;
    loop {
        match service.call_async().await {
            Err(_) if attempt < 3 && SLEEPS => tokio::time::sleep(DELAY * attempt).await,
            Err(_) if attempt < 3 => {}
            answer => return answer,
        }
        attempt += 1;
    }
}

macro_rules! annotated {
    ($($sync:ident $(, $async:ident)?: $options:tt;)*) => {$(
        #[retryable $options]
        fn $sync(service: &Service) -> Answer {
            service.call()
        }

        annotated!(@async $($async)? $options);
    )*};
    (@async $options:tt) => {};
    (@async $name:ident $options:tt) => {
        #[retryable $options]
        async fn $name(service: &Service) -> Answer {
            service.call_async().await
        }
    };
}

annotated! {
    exponential, exponential_async: (backoff(delay = 100, multiplier = 2, random = true));
    immediate, immediate_async: (backoff(delay = 0));
    own_breaker: (circuit_breaker(failures = 3));
}

#[retryable(circuit_breaker = breaker)]
fn shared_breaker(service: &Service, breaker: &CircuitBreaker) -> Answer {
    service.call()
}

macro_rules! contender {
    (sync $case:literal, $failures:literal, $name:literal, $call:expr) => {{
        #[inline(never)]
        fn call(service: &Service, shared: &Shared) -> bool {
            let call: fn(&Service, &Shared) -> bool = $call;
            call(service, shared)
        }
        let run = |calls| {
            let (service, shared) = (Service::failing($failures), &*SHARED);
            (0..calls).for_each(|_| assert!(call(&service, std::hint::black_box(shared))));
        };
        Contender { case: $case, name: $name, run, future_bytes: None }
    }};
    (async $case:literal, $failures:literal, $name:literal, |$service:ident, $shared:pat_param| $future:expr) => {{
        fn future<'a>($service: &'a Service, $shared: &'a Shared) -> impl Future<Output = Answer> {
            $future
        }
        let run = |calls| {
            let (service, shared) = (Service::failing($failures), &*SHARED);
            crate::runtime().block_on(async {
                for _ in 0..calls {
                    // Opaque, so that the state machine is really built and polled.
                    let future = std::pin::pin!(future(&service, shared));
                    let future: std::pin::Pin<&mut dyn Future<Output = Answer>> = future;
                    assert!(std::hint::black_box(future).await.is_ok());
                }
            });
        };
        Contender {
            case: $case,
            name: $name,
            run,
            future_bytes: Some(|| size_of_val(&future(&Service::failing(0), &SHARED))),
        }
    }};
}

macro_rules! cases {
    ($($kind:tt $case:literal, failing $failures:literal { $($name:literal => [$($call:tt)*],)* })*) => {
        vec![$($(contender!($kind $case, $failures, $name, $($call)*),)*)*]
    };
}

fn backon_exponential() -> ExponentialBuilder {
    ExponentialBuilder::default().with_min_delay(DELAY).with_max_times(2).with_jitter()
}

fn backon_immediate() -> ConstantBuilder {
    ConstantBuilder::default().with_delay(Duration::ZERO).with_max_times(2)
}

fn tokio_retry_exponential() -> impl Iterator<Item = Duration> {
    tokio_retry::strategy::ExponentialBackoff::from_millis(2).factor(50).map(tokio_retry::strategy::jitter).take(2)
}

/// The first of each case is the plain loop.
pub fn all() -> Vec<Contender> {
    cases! {
        sync "first attempt succeeds, sync", failing 0 {
            "plain loop" => [|service, _| plain_loop(service, DELAY).is_ok()],
            "attribute" => [|service, _| exponential(service).is_ok()],
            "template" => [|service, shared| shared.exponential.execute(|| service.call()).is_ok()],
            "backon" => [|service, _| (|| service.call()).retry(backon_exponential()).call().is_ok()],
            "retry" => [|service, _| retry::retry(retry::delay::Exponential::from_millis(100).map(retry::delay::jitter).take(2), || service.call()).is_ok()],
        }
        async "first attempt succeeds, async", failing 0 {
            "plain loop" => [|service, _| plain_async_loop::<true>(service)],
            "attribute" => [|service, _| exponential_async(service)],
            "template" => [|service, shared| shared.exponential.execute_async(move || service.call_async())],
            "backon" => [|service, _| (move || service.call_async()).retry(backon_exponential())],
            "tokio-retry" => [|service, _| tokio_retry::Retry::start(tokio_retry_exponential(), move || service.call_async())],
            "tryhard" => [|service, _| tryhard::retry_fn(move || service.call_async()).retries(2).exponential_backoff(DELAY)],
        }
        sync "fail, fail, succeed, sync", failing 2 {
            "plain loop" => [|service, _| plain_loop(service, Duration::ZERO).is_ok()],
            "attribute" => [|service, _| immediate(service).is_ok()],
            "template" => [|service, shared| shared.immediate.execute(|| service.call()).is_ok()],
            "backon" => [|service, _| (|| service.call()).retry(backon_immediate()).call().is_ok()],
            "retry" => [|service, _| retry::retry(retry::delay::NoDelay.take(2), || service.call()).is_ok()],
        }
        async "fail, fail, succeed, async", failing 2 {
            "plain loop" => [|service, _| plain_async_loop::<false>(service)],
            "attribute" => [|service, _| immediate_async(service)],
            "template" => [|service, shared| shared.immediate.execute_async(move || service.call_async())],
            "backon" => [|service, _| (move || service.call_async()).retry(backon_immediate())],
            "tokio-retry" => [|service, _| tokio_retry::Retry::start([Duration::ZERO; 2], move || service.call_async())],
            "tryhard" => [|service, _| tryhard::retry_fn(move || service.call_async()).retries(2).no_backoff()],
        }
        sync "closed breaker, success", failing 0 {
            "plain loop" => [|service, _| plain_loop(service, DELAY).is_ok()],
            "attribute" => [|service, _| own_breaker(service).is_ok()],
            "attribute, shared breaker" => [|service, shared| shared_breaker(service, &shared.breaker).is_ok()],
            "failsafe" => [|service, shared| shared.failsafe.call(|| service.call()).is_ok()],
            "recloser" => [|service, shared| shared.recloser.call(|| service.call()).is_ok()],
        }
    }
}

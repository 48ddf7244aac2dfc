//! Each library as its documentation would have it written.

use std::{hint::black_box, sync::LazyLock, time::Duration};

use backon::{BlockingRetryable, ConstantBuilder, ExponentialBuilder, Retryable};
use failsafe::CircuitBreaker as _;
use retry_runtime::{Backoff, CircuitBreaker, RetryTemplate, enable_retry, retryable, retrying};

use crate::{Answer, Busy, Service, comparison::Contender, hedging};

const DELAY: Duration = Duration::from_millis(100);

/// What is made once, outside the calls.
pub struct Shared {
    exponential: RetryTemplate,
    immediate: RetryTemplate,
    with_predicate: RetryTemplate<Busy>,
    with_timeout: RetryTemplate,
    breaker: CircuitBreaker,
    failsafe: failsafe::StateMachine<failsafe::failure_policy::ConsecutiveFailures<failsafe::backoff::Constant>, ()>,
    recloser: recloser::Recloser,
}

pub static SHARED: LazyLock<Shared> = LazyLock::new(|| Shared {
    exponential: RetryTemplate::builder().backoff(Backoff::exponential_random()).build().unwrap(),
    immediate: RetryTemplate::default(),
    with_predicate: RetryTemplate::for_errors().when(|error| *error == Busy).build().unwrap(),
    with_timeout: RetryTemplate::builder().timeout(Duration::from_hours(1)).build().unwrap(),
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
    guarded, guarded_async: (guard_nested = true, backoff(delay = 100, multiplier = 2, random = true));
    own_breaker: (circuit_breaker(failures = 3));
}

#[inline(never)]
fn in_a_block(id: u64) -> Answer {
    retrying!(backoff(delay = 100, multiplier = 2, random = true), || look_up(id))
}

#[allow(clippy::manual_async_fn, reason = "an `async fn` would wrap the block's future in another")]
fn in_an_async_block(service: &Service) -> impl Future<Output = Answer> {
    retrying!(backoff(delay = 100, multiplier = 2, random = true), async move || service.call_async().await)
}

#[enable_retry(backoff(delay = 100, multiplier = 2, random = true))]
impl Service {
    #[inline(never)]
    #[retryable]
    fn by_defaults(id: u64) -> Answer {
        look_up(id)
    }

    #[retryable]
    async fn by_defaults_async(&self) -> Answer {
        self.call_async().await
    }
}

#[retryable(circuit_breaker = breaker)]
fn shared_breaker(service: &Service, breaker: &CircuitBreaker) -> Answer {
    service.call()
}

/// An operation whose argument is a number, and must be kept for the next attempt.
#[inline(never)]
fn look_up(id: u64) -> Answer {
    u32::try_from(black_box(id)).map_err(|_| Busy)
}

#[inline(never)]
fn plain_loop_by_id(id: u64) -> Answer {
    let mut attempt = 1;
    loop {
        match look_up(id) {
            Err(_) if attempt < 3 => std::thread::sleep(DELAY * attempt),
            answer => return answer,
        }
        attempt += 1;
    }
}

#[inline(never)]
#[retryable(backoff(delay = 100, multiplier = 2, random = true))]
fn exponential_by_id(id: u64) -> Answer {
    look_up(id)
}

#[inline(never)]
#[retryable(circuit_breaker(failures = 5))]
fn own_breaker_by_id(id: u64) -> Answer {
    look_up(id)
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
            (0..calls).for_each(|_| assert!(call(&service, black_box(shared))));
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
                    assert!(black_box(future).await.is_ok());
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
    let mut all = cases! {
        sync "first attempt succeeds, sync", failing 0 {
            "plain loop" => [|service, _| plain_loop(service, DELAY).is_ok()],
            "attribute" => [|service, _| exponential(service).is_ok()],
            "`guard_nested`" => [|service, _| guarded(service).is_ok()],
            "template" => [|service, shared| shared.exponential.execute(|| service.call()).is_ok()],
            "backon" => [|service, _| (|| service.call()).retry(backon_exponential()).call().is_ok()],
            "retry" => [|service, _| retry::retry(retry::delay::Exponential::from_millis(100).map(retry::delay::jitter).take(2), || service.call()).is_ok()],
        }
        async "first attempt succeeds, async", failing 0 {
            "plain loop" => [|service, _| plain_async_loop::<true>(service)],
            "attribute" => [|service, _| exponential_async(service)],
            "`retrying!`" => [|service, _| in_an_async_block(service)],
            "block defaults" => [|service, _| service.by_defaults_async()],
            "`guard_nested`" => [|service, _| guarded_async(service)],
            "template" => [|service, shared| shared.exponential.execute_async(move || service.call_async())],
            "backon" => [|service, _| (move || service.call_async()).retry(backon_exponential())],
            "tokio-retry" => [|service, _| tokio_retry::Retry::start(tokio_retry_exponential(), move || service.call_async())],
            "tryhard" => [|service, _| tryhard::retry_fn(move || service.call_async()).retries(2).exponential_backoff(DELAY)],
        }
        sync "fail, fail, succeed, sync", failing 2 {
            "plain loop" => [|service, _| plain_loop(service, Duration::ZERO).is_ok()],
            "attribute" => [|service, _| immediate(service).is_ok()],
            "template" => [|service, shared| shared.immediate.execute(|| service.call()).is_ok()],
            "template with `when`" => [|service, shared| shared.with_predicate.execute(|| service.call()).is_ok()],
            "template with `timeout`" => [|service, shared| shared.with_timeout.execute(|| service.call()).is_ok()],
            "backon" => [|service, _| (|| service.call()).retry(backon_immediate()).call().is_ok()],
            "retry" => [|service, _| retry::retry(retry::delay::NoDelay.take(2), || service.call()).is_ok()],
        }
        async "fail, fail, succeed, async", failing 2 {
            "plain loop" => [|service, _| plain_async_loop::<false>(service)],
            "attribute" => [|service, _| immediate_async(service)],
            "template" => [|service, shared| shared.immediate.execute_async(move || service.call_async())],
            "template with `when`" => [|service, shared| shared.with_predicate.execute_async(move || service.call_async())],
            "template with `timeout`" => [|service, shared| shared.with_timeout.execute_async(move || service.call_async())],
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
        sync "success of `fn f(id: u64)`, not inlined", failing 0 {
            "plain loop" => [|_, _| plain_loop_by_id(black_box(7)).is_ok()],
            "attribute" => [|_, _| exponential_by_id(black_box(7)).is_ok()],
            "`retrying!`" => [|_, _| in_a_block(black_box(7)).is_ok()],
            "block defaults" => [|_, _| Service::by_defaults(black_box(7)).is_ok()],
            "closed breaker" => [|_, _| own_breaker_by_id(black_box(7)).is_ok()],
        }
    };
    all.extend(hedging::all());
    all
}

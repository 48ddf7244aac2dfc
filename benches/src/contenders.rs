//! Each library as its documentation would have it written, in twenty functions that share their types.
//!
//! With only one function, the compiler would inline all that it calls, which it does not in a real service.

use std::{hint::black_box, pin::Pin, sync::LazyLock, time::Duration};

use backon::{BlockingRetryable, ExponentialBuilder, Retryable};
use failsafe::CircuitBreaker as _;
use retry_runtime::{Backoff, CircuitBreaker, RetryTemplate, retryable};

use crate::{Answer, Busy, Service, comparison::Contender};

const DELAY: Duration = Duration::from_millis(100);
/// The first delay of the calls that really wait.
const SHORT: Duration = Duration::from_micros(1);

/// What is made once, outside the calls.
pub struct Shared {
    template: RetryTemplate<Busy>,
    breaker: CircuitBreaker,
    failsafe: failsafe::StateMachine<failsafe::failure_policy::ConsecutiveFailures<failsafe::backoff::Constant>, ()>,
    recloser: recloser::Recloser,
}

static SHARED: LazyLock<Shared> = LazyLock::new(|| Shared {
    template: RetryTemplate::for_errors().when(is_busy).backoff(Backoff::exponential().delay(SHORT)).build().unwrap(),
    breaker: CircuitBreaker::default(),
    failsafe: failsafe::Config::new()
        .failure_policy(failsafe::failure_policy::consecutive_failures(
            3,
            failsafe::backoff::constant(Duration::from_secs(20)),
        ))
        .build(),
    recloser: recloser::Recloser::default(),
});

fn is_busy(error: &Busy) -> bool {
    *error == Busy
}

/// A loop by hand. `$sleep` is the statement that waits for `$wait`.
macro_rules! by_hand {
    ($attempt:expr, $first:expr, |$wait:ident| $sleep:expr) => {{
        let mut attempt = 1;
        loop {
            match $attempt {
                Err(error) if attempt < 3 && is_busy(&error) => {}
                answer => break answer,
            }
            let $wait = $first * attempt;
            $sleep;
            attempt += 1;
        }
    }};
}

/// Calls `$make!` for each of twenty numbers. Each function has its own as `ID`, so that the linker cannot merge them.
macro_rules! twenty {
    ($make:ident $arguments:tt) => {
        twenty!($make $arguments: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19)
    };
    ($make:ident $arguments:tt: $($id:literal)*) => {
        [$($make!($id, $arguments)),*]
    };
}

macro_rules! sync_function {
    ($id:literal, ($(#[$attribute:meta])? |$service:ident, $shared:ident| $body:expr)) => {{
        const ID: u32 = $id;
        $(#[$attribute])?
        fn function($service: &Service, #[allow(unused_variables)] $shared: &Shared) -> Answer {
            $body
        }
        function as fn(&Service, &Shared) -> Answer
    }};
}

/// Makes the future on the stack, and polls it through `dyn`, so that its state machine is really built.
type Poller = fn(&Service, &Shared, &mut dyn FnMut(Pin<&mut dyn Future<Output = Answer>>));

macro_rules! async_function {
    ($id:literal, ($(#[$attribute:meta])? |$service:ident, $shared:ident| $body:expr)) => {{
        const ID: u32 = $id;
        $(#[$attribute])?
        async fn function($service: &Service, #[allow(unused_variables)] $shared: &Shared) -> Answer {
            $body
        }
        (|service, shared, poll| poll(std::pin::pin!(function(service, shared)))) as Poller
    }};
}

fn run_sync(functions: &[fn(&Service, &Shared) -> Answer], failures: u32, calls: u32) {
    let (service, shared) = (Service::failing(failures), &*SHARED);
    for function in black_box(functions).iter().cycle().take(calls as usize) {
        assert!(function(&service, shared).is_ok());
    }
}

fn run_async(functions: &[Poller], failures: u32, calls: u32) {
    // Its other thread drives the timers, while this one polls.
    static RUNTIME: LazyLock<tokio::runtime::Runtime> =
        LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap());
    let (service, shared, _inside) = (Service::failing(failures), &*SHARED, RUNTIME.enter());
    for function in black_box(functions).iter().cycle().take(calls as usize) {
        function(&service, shared, &mut |future| assert!(futures_lite::future::block_on(future).is_ok()));
    }
}

fn future_bytes(function: Poller) -> usize {
    let mut bytes = 0;
    function(&Service::failing(0), &SHARED, &mut |future| bytes = size_of_val(&*future));
    bytes
}

macro_rules! contender {
    (sync $case:literal, $failures:literal, $name:literal, $function:tt) => {
        Contender {
            case: $case,
            name: $name,
            run: |calls| run_sync(&twenty!(sync_function $function), $failures, calls),
            future_bytes: None,
        }
    };
    (async $case:literal, $failures:literal, $name:literal, $function:tt) => {
        Contender {
            case: $case,
            name: $name,
            run: |calls| run_async(&twenty!(async_function $function), $failures, calls),
            future_bytes: Some(|| future_bytes(async_function!(0, $function))),
        }
    };
}

macro_rules! cases {
    ($($kind:tt $case:literal, failing $failures:literal { $($name:literal => $function:tt,)* })*) => {
        vec![$($(contender!($kind $case, $failures, $name, $function),)*)*]
    };
}

fn backon_from(delay: Duration) -> ExponentialBuilder {
    ExponentialBuilder::default().with_min_delay(delay).with_max_times(2)
}

fn tokio_retry_exponential() -> impl Iterator<Item = Duration> {
    tokio_retry::strategy::ExponentialBackoff::from_millis(2).factor(50).map(tokio_retry::strategy::jitter).take(2)
}

/// The first of each case is the plain loop.
#[allow(clippy::too_many_lines, reason = "it is a table")]
pub fn all() -> Vec<Contender> {
    cases! {
        sync "first success, sync", failing 0 {
            "plain loop" => (|service, shared| by_hand!(service.call(ID), DELAY, |wait| std::thread::sleep(wait))),
            "attribute" => (#[retryable(backoff(delay = 100, multiplier = 2, random = true))] |service, shared| service.call(ID)),
            "backon" => (|service, shared| (|| service.call(ID)).retry(backon_from(DELAY).with_jitter()).call()),
            "retry" => (|service, shared| {
                let delays = retry::delay::Exponential::from_millis(100).map(retry::delay::jitter).take(2);
                retry::retry(delays, || service.call(ID)).map_err(|error| error.error)
            }),
        }
        async "first success, async", failing 0 {
            "plain loop" => (|service, shared| by_hand!(service.call_async(ID).await, DELAY, |wait| tokio::time::sleep(wait).await)),
            "attribute" => (#[retryable(backoff(delay = 100, multiplier = 2, random = true))] |service, shared| service.call_async(ID).await),
            "backon" => (|service, shared| (|| service.call_async(ID)).retry(backon_from(DELAY).with_jitter()).await),
            "tokio-retry" => (|service, shared| tokio_retry::Retry::start(tokio_retry_exponential(), || service.call_async(ID)).await),
            "tryhard" => (|service, shared| tryhard::retry_fn(|| service.call_async(ID)).retries(2).exponential_backoff(DELAY).await),
        }
        sync "fail, fail, succeed, sync", failing 2 {
            "plain loop" => (|service, shared| by_hand!(service.call(ID), SHORT, |wait| std::thread::sleep(wait))),
            "attribute" => (#[retryable(when = is_busy, backoff(delay = "1us", multiplier = 2))] |service, shared| service.call(ID)),
            "template" => (|service, shared| shared.template.execute(|| service.call(ID))),
            "backon" => (|service, shared| (|| service.call(ID)).retry(backon_from(SHORT)).when(is_busy).call()),
        }
        async "fail, fail, succeed, async", failing 2 {
            "plain loop" => (|service, shared| by_hand!(service.call_async(ID).await, SHORT, |wait| tokio::time::sleep(wait).await)),
            "attribute" => (#[retryable(when = is_busy, backoff(delay = "1us", multiplier = 2))] |service, shared| service.call_async(ID).await),
            "template" => (|service, shared| shared.template.execute_async(|| service.call_async(ID)).await),
            "backon" => (|service, shared| (|| service.call_async(ID)).retry(backon_from(SHORT)).when(is_busy).await),
        }
        sync "closed breaker, success", failing 0 {
            "plain loop" => (|service, shared| by_hand!(service.call(ID), DELAY, |wait| std::thread::sleep(wait))),
            "attribute" => (#[retryable(circuit_breaker = shared.breaker)] |service, shared| service.call(ID)),
            "failsafe" => (|service, shared| shared.failsafe.call(|| service.call(ID)).map_err(|_| Busy)),
            "recloser" => (|service, shared| shared.recloser.call(|| service.call(ID)).map_err(|_| Busy)),
        }
    }
}

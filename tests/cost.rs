//! What a call does not do. The counting allocator gives these a program of their own.

use std::{
    io,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker},
    time::Duration,
};

use allocation_counter::measure;
use retry_runtime::{
    Backoff, CircuitBreaker, CircuitState, RetryError, RetryTemplate, Sleep, Sleeper, recover, retryable, retrying,
    test_util::VirtualClock,
};

type Outcome = Result<u32, Fault>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Busy,
    Refused,
}

impl From<RetryError> for Fault {
    fn from(_: RetryError) -> Self {
        Self::Refused
    }
}

/// Counts how often it is asked for the time or a timer.
#[derive(Clone, Default)]
struct WatchedClock(Arc<AtomicU32>);

impl Sleeper for WatchedClock {
    fn sleep(&self, _: Duration) -> Sleep {
        self.0.fetch_add(1, Relaxed);
        Box::pin(async {})
    }

    fn now(&self) -> Duration {
        self.0.fetch_add(1, Relaxed);
        Duration::ZERO
    }
}

fn at_once(call: impl Future<Output = Outcome>) -> Outcome {
    let Poll::Ready(outcome) = pin!(call).poll(&mut Context::from_waker(Waker::noop())) else { panic!("it waited") };
    outcome
}

#[retryable(include = Fault::Busy, backoff(multiplier = 2, random = true), sleeper = clock, recover = pass_on)]
fn blocking(outcome: Outcome, clock: &WatchedClock) -> Outcome {
    outcome
}

#[retryable(include = Fault::Busy, backoff(multiplier = 2, random = true), sleeper = clock, recover = pass_on)]
async fn awaited(outcome: Outcome, clock: &WatchedClock) -> Outcome {
    outcome
}

#[recover]
fn pass_on(error: Fault) -> Outcome {
    Err(error)
}

#[retryable(circuit_breaker = breaker, backoff(jitter = full), sleeper = clock)]
fn guarded(outcome: Outcome, clock: &WatchedClock, breaker: &CircuitBreaker) -> Outcome {
    outcome
}

/// Gives `test` each way to make a call, with the clock that it would read.
fn each_way(test: impl Fn(&str, &dyn Fn(Outcome) -> Outcome, &WatchedClock)) {
    let clock = WatchedClock::default();
    let breaker = CircuitBreaker::builder().failures(100).build().unwrap();
    let template =
        RetryTemplate::builder().backoff(Backoff::exponential_random()).sleeper(clock.clone()).build().unwrap();
    test("sync", &|outcome| blocking(outcome, &clock), &clock);
    test("async", &|outcome| at_once(awaited(outcome, &clock)), &clock);
    test(
        "block",
        &|outcome| retrying!(backoff(delays = [1, 2]), sleeper = clock, before_retry = |_| (), || outcome),
        &clock,
    );
    test("closed breaker", &|outcome| guarded(outcome, &clock, &breaker), &clock);
    test("sync template", &|outcome| template.execute(|| outcome), &clock);
    test("async template", &|outcome| at_once(template.execute_async(|| async { outcome })), &clock);
}

#[test]
fn a_first_success_allocates_nothing_and_reads_no_clock() {
    each_way(|way, call, clock| {
        let cost = |outcome| {
            let allocations = measure(|| assert_eq!(call(outcome), outcome)).count_total;
            (allocations, clock.0.swap(0, Relaxed))
        };
        assert_eq!(cost(Ok(1)), (0, 0), "{way}");
        let (allocations, readings) = cost(Err(Fault::Busy));
        assert!(allocations > 0 && readings > 0, "{way}: the counters see a call that fails");
    });
}

#[test]
fn a_first_success_draws_no_random_number() {
    let waits_after = |earlier: &dyn Fn(&WatchedClock)| {
        let (clock, unused) = (VirtualClock::with_seed(7), WatchedClock::default());
        clock.run(|| {
            earlier(&unused);
            assert_eq!(blocking(Err(Fault::Busy), &unused), Err(Fault::Busy));
        });
        clock.waits().pop()
    };
    let untouched = waits_after(&|_| ());
    assert_eq!(waits_after(&|clock| assert_eq!(blocking(Ok(1), clock), at_once(awaited(Ok(1), clock)))), untouched);
    assert_ne!(waits_after(&|clock| assert!(blocking(Err(Fault::Busy), clock).is_err())), untouched);
}

#[test]
fn a_breakers_memory_does_not_grow_with_its_traffic() {
    #[retryable(circuit_breaker = breaker, max_attempts = 1)]
    fn call(outcome: Outcome, breaker: &CircuitBreaker) -> Outcome {
        outcome
    }
    let window = CircuitBreaker::builder().open_timeout(Duration::from_millis(100));
    for builder in [window.clone().failures(60), window.failure_rate(0.9)] {
        let (breaker, clock) = (builder.build().unwrap(), VirtualClock::new());
        let traffic = |calls| {
            for outcome in [Ok(1), Err(Fault::Busy)].into_iter().cycle().take(calls) {
                clock.advance(Duration::from_millis(1));
                assert_eq!(call(outcome, &breaker), outcome);
            }
        };
        clock.run(|| {
            traffic(1000);
            assert_eq!(measure(|| traffic(50_000)).bytes_current, 0);
            assert_eq!(breaker.state(), CircuitState::Closed);
        });
    }
}

#[test]
fn many_stateful_keys_stay_within_the_tables_bound() {
    #[retryable(stateful(key = key), backoff(delay = 0))]
    fn deliver(key: u32) -> io::Result<()> {
        Err(io::ErrorKind::TimedOut.into())
    }
    let used = measure(|| (0..200_000).for_each(|key| assert!(deliver(key).is_err())));
    // The table holds 10,000 keys. All of them would take over 20 MiB.
    assert!((1 << 20..8 << 20).contains(&used.bytes_max), "{used:?}");
}

#[test]
fn a_chain_of_scopes_leaves_its_thread_nothing_for_each_link() {
    let mut scope = retry_runtime::RetryScope::current();
    let used = measure(|| (0..5000).for_each(|_| scope = scope.run(retry_runtime::RetryScope::current)));
    assert!(used.bytes_current < 10_000, "{used:?}");
}

#[test]
fn the_breakers_of_many_keys_stay_within_the_tables_bound() {
    #[retryable(circuit_breaker(per = key, failures = 1, capacity = 1000), max_attempts = 1)]
    fn call(key: u32) -> Outcome {
        if key & 1 == 0 { Ok(key) } else { Err(Fault::Busy) }
    }
    let used = measure(|| (0..50_000).for_each(|key| assert_ne!(call(key), Err(Fault::Refused))));
    // All of them would take over 10 MiB.
    assert!((100 << 10..1 << 20).contains(&used.bytes_max), "{used:?}");
}

#[test]
fn a_future_has_no_room_for_a_result_beside_its_running_body() {
    const LARGE: usize = 4000;
    #[retryable(template = template)]
    async fn large(template: &RetryTemplate) -> Result<[u8; LARGE], ()> {
        let buffer = [0; LARGE];
        std::future::ready(()).await;
        Ok(buffer)
    }
    let size = size_of_val(&large(&RetryTemplate::default()));
    assert!((LARGE..2 * LARGE).contains(&size), "{size}");
}

#[test]
fn calls_that_wait_at_a_throttle_take_memory_in_proportion() {
    #[retryable(throttle = throttle)]
    async fn hang(throttle: &retry_runtime::Throttle) -> Outcome {
        std::future::pending().await
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let _entered = runtime.enter();
    let [few, many] = [1000_u64, 100_000].map(|count| {
        let throttle = retry_runtime::Throttle::builder().max_concurrent(1).build().unwrap();
        let used = measure(|| {
            let mut calls: Vec<_> = (0..count).map(|_| Box::pin(hang(&throttle))).collect();
            assert!(
                calls.iter_mut().all(|call| call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending())
            );
        });
        used.bytes_max / count
    });
    assert!(many <= few + few / 4 && many < 2000, "{few} and {many} bytes for each call");
}

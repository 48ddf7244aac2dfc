//! The clock for users' tests.

use retry_runtime::{RetryError, Sleeper, retryable, test_util::VirtualClock};

use crate::support::{Fault, Flaky, secs};

#[retryable(backoff(delay = "1h", multiplier = 2, max_delay = "1d", random = true))]
fn patient(service: &Flaky) -> Result<u32, Fault> {
    service.call()
}

#[test]
fn hours_of_backoff_pass_at_once_and_are_recorded() {
    let clock = VirtualClock::new();
    assert_eq!(clock.run(|| patient(&Flaky::failing(2))), Ok(3));
    assert!(clock.waits()[0] >= secs(3600) && clock.waits()[1] >= secs(7200));
    assert_eq!(clock.elapsed(), clock.waits().iter().sum());
}

#[test]
fn a_seed_decides_the_random_waits() {
    let waits = |seed| {
        let clock = VirtualClock::with_seed(seed);
        assert!(clock.run(|| patient(&Flaky::down())).is_err());
        clock.waits()
    };
    assert_eq!(waits(1), waits(1));
    assert_ne!(waits(1), waits(2));
}

#[test]
fn clocks_share_no_breaker_store_or_key() {
    #[retryable(max_attempts = 1, circuit_breaker(failures = 1))]
    fn guarded() -> Result<(), Fault> {
        Err(Fault::Busy)
    }
    #[retryable(idempotent(key = 1, fingerprint = None), repeatable = true)]
    fn once(value: u8) -> Result<u8, Fault> {
        Ok(value)
    }
    #[retryable(max_attempts = 1, stateful(key = 1))]
    fn counted() -> Result<(), Fault> {
        Err(Fault::Busy)
    }
    for value in [1, 2] {
        VirtualClock::new().run(|| {
            assert_eq!([guarded(), guarded()], [Err(Fault::Busy), Err(RetryError::CircuitOpen.into())]);
            assert_eq!([once(value), once(9)], [Ok(value), Ok(value)]);
            assert_eq!(counted(), Err(Fault::Busy));
        });
    }
}

#[test]
fn the_scope_ends_and_nests() {
    let (outer, inner) = (VirtualClock::new(), VirtualClock::new());
    outer.run(|| {
        assert!(inner.run(|| patient(&Flaky::failing(1))).is_ok());
        assert!(patient(&Flaky::failing(2)).is_ok());
    });
    assert_eq!((outer.waits().len(), inner.waits().len()), (2, 1));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn it_follows_a_future_across_threads_and_times_out_a_slow_attempt() {
    #[retryable(attempt_timeout = "1m", backoff(delay = "10s"), context = ctx)]
    async fn slow(clock: VirtualClock) -> Result<u32, Fault> {
        clock.sleep(secs(if ctx.attempt() < 3 { 90 } else { 30 })).await;
        Ok(ctx.attempt())
    }
    let clock = VirtualClock::new();
    assert_eq!(tokio::spawn(clock.run_async(slow(clock.clone()))).await.unwrap(), Ok(3));
    assert_eq!((clock.elapsed(), clock.waits()), (secs(170), vec![secs(10); 2]));
}

#[tokio::test]
async fn concurrent_waits_overlap() {
    #[retryable(backoff(delay = secs(delay)))]
    async fn fail(delay: u64) -> Result<(), ()> {
        Err(())
    }
    let clock = VirtualClock::new();
    assert_eq!(clock.run_async(async { tokio::join!(fail(10), fail(3)) }).await, (Err(()), Err(())));
    assert_eq!(clock.elapsed(), secs(20));
}

#[tokio::test]
async fn sync_code_waits_inside_an_async_test() {
    #[retryable(attempt_timeout = "1s", max_attempts = 1)]
    async fn around(service: &Flaky) -> Result<u32, Fault> {
        tokio::task::yield_now().await;
        patient(service)
    }
    #[retryable(sleeper = clock)]
    fn on_its_sleeper(service: &Flaky, clock: &VirtualClock) -> Result<u32, Fault> {
        service.call()
    }
    let clock = VirtualClock::new();
    assert_eq!((on_its_sleeper(&Flaky::failing(2), &clock), clock.elapsed()), (Ok(3), secs(2)));
    assert_eq!(clock.run(|| patient(&Flaky::failing(2))), Ok(3));
    assert_eq!(clock.run_async(around(&Flaky::failing(2))).await, Ok(3));
}

//! What becomes of a key under `in_doubt`, for each way that its call can end.

use std::{
    future::pending,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use retry_runtime::{
    CircuitBreaker, RetryError, RetryScope, RetryTemplate, StopSignal, StoreError, Throttle,
    idempotency::{Idempotency, IdempotencyStore, MemoryStore, Settlement, Swap, Swapped},
    matcher, retryable, retrying,
    test_util::VirtualClock,
};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use crate::{
    logs::logged,
    support::{Charges, IN_DOUBT, IN_PROGRESS, LEASE, PayError, Plugged, Store},
};

const MOMENT: Duration = Duration::from_millis(200);

#[retryable(backoff(delay = 0), idempotent(key = key, store = store, name = "pay", lease = LEASE, fingerprint = None), in_doubt = not(PayError::Declined))]
pub async fn pay(store: &Store, key: &str, body: impl AsyncFn() -> Result<u32, PayError>) -> Result<u32, PayError> {
    body().await
}

#[retryable(backoff(delay = 0), idempotent(key = key, store = store, name = "pay", lease = LEASE, fingerprint = None), in_doubt = not(PayError::Declined))]
fn pay_blocking(store: &Store, key: &str, body: impl Fn() -> Result<u32, PayError>) -> Result<u32, PayError> {
    body()
}

pub async fn pay_now(store: &Store, key: &str, receipt: u32) -> Result<u32, PayError> {
    pay(store, key, async || Ok(receipt)).await
}

/// Drops `call` once it has given the signal.
async fn drop_at(signal: &Notify, call: impl Future) {
    tokio::select! {
        _ = call => panic!("the call has ended by itself"),
        () = signal.notified() => {}
    }
}

pub async fn an_attempt_that_is_cut_off_panics_or_is_dropped_leaves_its_key_in_doubt(store: Store) {
    let (charges, started) = (Charges::default(), Notify::new());
    let hang = async || -> Result<u32, PayError> { (charges.make(), started.notify_one(), pending().await).2 };
    drop_at(&started, pay(&store, "dropped", hang)).await;

    let settings = Idempotency::builder("pay").store(store.clone()).build().unwrap();
    let template = RetryTemplate::for_errors().in_doubt(matcher!(PayError => [])).build().unwrap();
    let call = template.call().idempotent(settings.request("dropped in a template"), PayError::from);
    drop_at(&started, call.execute_async(|_| hang())).await;

    let cut_off = retrying!(
        attempt_timeout = "50ms",
        idempotent(key = "cut off", store = store, fingerprint = None, name = "pay"),
        in_doubt = [],
        async || hang().await
    );
    assert_eq!(cut_off.await, Err(RetryError::AttemptTimedOut.into()));
    assert!(catch_unwind(AssertUnwindSafe(|| pay_blocking(&store, "panicked", || panic!("in the body")))).is_err());
    assert!(
        catch_unwind(AssertUnwindSafe(|| smol::block_on(pay(&store, "panicked in async", async || panic!())))).is_err()
    );
    let unforeseen = || Err((charges.make(), PayError::Timeout).1);
    assert_eq!(pay_blocking(&store, "unforeseen", unforeseen), Err(PayError::Timeout));
    assert_eq!(charges.count(), 4, "none is retried");

    store.flush_async().await.unwrap();
    for wait in [Duration::ZERO, LEASE + MOMENT] {
        sleep(wait).await;
        for key in ["dropped", "dropped in a template", "cut off", "panicked", "panicked in async", "unforeseen"] {
            assert_eq!(pay_now(&store, key, 1).await, Err(IN_DOUBT), "{key}");
            assert_eq!(pay_blocking(&store, key, || Ok(1)), Err(IN_DOUBT), "{key}");
        }
    }
}

pub async fn a_call_that_ends_between_attempts_frees_its_key_at_once(store: Store) {
    let (failed, stop) = (Notify::new(), StopSignal::new());
    let declined = || Err::<u32, _>(PayError::Declined);
    let waiting = retrying!(
        backoff(delay = "1h"),
        idempotent(key = "dropped", fingerprint = None, store = store, name = "pay"),
        in_doubt = [],
        async || {
            failed.notify_one();
            declined()
        }
    );
    drop_at(&failed, waiting).await;

    let stopped = retrying!(
        stop = stop,
        idempotent(key = "stopped", fingerprint = None, store = store, name = "pay"),
        in_doubt = [],
        || {
            stop.stop();
            declined()
        }
    );
    let hooked = retrying!(
        before_retry = |_| Err(PayError::Timeout),
        idempotent(key = "hooked", store = store, fingerprint = None, name = "pay"),
        in_doubt = PayError::Timeout,
        || declined()
    );
    let breaker = CircuitBreaker::builder().failures(1).build().unwrap();
    let behind_breaker = |key: &str| {
        retrying!(
            circuit_breaker = breaker,
            idempotent(key = key, store = store, fingerprint = None, name = "pay"),
            in_doubt = [],
            || { declined() }
        )
    };
    assert_eq!([stopped, hooked, behind_breaker("opened")], [declined(), Err(PayError::Timeout), declined()]);
    assert_eq!(behind_breaker("refused"), Err(RetryError::CircuitOpen.into()));
    let throttle = Throttle::default();
    let behind_throttle = |key: &str| {
        retrying!(
            throttle = throttle,
            retry_after = |_| Some(std::time::Duration::from_secs(50)),
            timeout = "30s",
            idempotent(key = key, store = store, fingerprint = None, name = "pay"),
            in_doubt = [],
            || declined()
        )
    };
    assert_eq!([behind_throttle("paused"), behind_throttle("late")], [declined(), Err(RetryError::Throttled.into())]);

    store.flush_async().await.unwrap();
    for key in ["dropped", "stopped", "hooked", "opened", "refused", "paused", "late"] {
        assert_eq!(pay_now(&store, key, 1).await, Ok(1), "{key}");
    }
}

pub async fn a_lease_that_runs_out_is_a_doubt_until_its_holder_knows_better(store: Store) {
    let outlive = async |key: &str, settlement: Option<Option<u32>>, ending: Result<u32, PayError>| {
        let (plugged, attempts) = (Plugged::new(&store), Charges::default());
        let result = pay(&plugged.erased(), key, async || {
            attempts.make();
            plugged.backend.set_down(true);
            let from_outside = || RetryScope::detached().run_async(pay_now(&store, key, 2));
            assert_eq!(from_outside().await, Err(IN_PROGRESS));
            sleep(LEASE + MOMENT).await;
            assert_eq!(from_outside().await, Err(IN_DOUBT));
            assert!(store.keys_in_doubt_async("pay").await.unwrap().iter().any(|doubt| doubt.key() == key));
            match settlement {
                Some(Some(receipt)) => assert_eq!(store.settle_as_done("pay", key, &receipt), Ok(Settlement::Made)),
                Some(None) => assert_eq!(store.settle_as_failed("pay", key), Ok(Settlement::Made)),
                None => {}
            }
            plugged.backend.set_down(false);
            ending.clone()
        })
        .await;
        assert_eq!((result, attempts.count()), (ending, 1), "{key}");
        pay_now(&store, key, 3).await
    };
    let later_calls = tokio::join!(
        outlive("succeeds", None, Ok(1)),
        outlive("succeeds though settled as failed", Some(None), Ok(1)),
        outlive("succeeds with another result", Some(Some(2)), Ok(1)),
        outlive("fails", None, Err(PayError::Declined)),
        outlive("fails though settled as done", Some(Some(2)), Err(PayError::Declined)),
        outlive("acts though settled as failed", Some(None), Err(PayError::Timeout)),
    );
    assert_eq!(later_calls, (Ok(1), Ok(1), Ok(1), Ok(3), Ok(2), Err(IN_DOUBT)));
}

pub async fn a_renewal_whose_reply_is_lost_costs_neither_the_lease_nor_the_save(store: Store) {
    /// Makes every swap, and loses every other reply.
    struct Lossy(Arc<dyn IdempotencyStore>, Charges);
    impl IdempotencyStore for Lossy {
        fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
            let swapped = self.0.swap(swap)?;
            if swapped == Swapped::Done && self.1.make().is_multiple_of(2) {
                Err(StoreError::new("lost"))
            } else {
                Ok(swapped)
            }
        }
    }
    let lossy = Store::users(Lossy(Arc::clone(&store.backend), Charges::default()));
    let slow = pay(&lossy, "order", async || {
        sleep(LEASE * 2).await;
        assert_eq!(pay_now(&store, "order", 2).await, Err(IN_PROGRESS));
        Ok(1)
    });
    assert_eq!([slow.await, pay_now(&store, "order", 2).await], [Ok(1), Ok(1)]);
}

pub async fn a_doubt_inside_is_the_callers_too_and_a_call_in_progress_is_not(store: Store) {
    /// Its own `in_doubt` lists nothing, and the inner error does not even reach it.
    #[retryable(backoff(delay = 0), idempotent(key = key, store = store, name = "checkout", fingerprint = None), in_doubt = [])]
    async fn checkout(store: &Store, key: &str, runs: &Charges, is_done: bool) -> Result<u32, PayError> {
        runs.make();
        let _ignored = pay(store, key, async || Err(PayError::Timeout)).await;
        if is_done { Ok(7) } else { Err(PayError::Declined) }
    }
    let runs = Charges::default();
    assert_eq!(checkout(&store, "lost", &runs, false).await, Err(PayError::Declined));
    assert_eq!((checkout(&store, "lost", &runs, true).await, runs.count()), (Err(IN_DOUBT), 1));

    assert_eq!(checkout(&store, "done all the same", &runs, true).await, Ok(7));
    assert_eq!((checkout(&store, "done all the same", &runs, false).await, runs.count()), (Ok(7), 2));

    let (started, go) = (Notify::new(), Notify::new());
    let holder = pay(&store, "held", async || (started.notify_one(), go.notified().await, Ok(1)).2);
    let other = async {
        started.notified().await;
        assert_eq!((checkout(&store, "held", &runs, false).await, runs.count()), (Err(PayError::Declined), 3));
        go.notify_one();
    };
    timeout(Duration::from_mins(1), async { tokio::join!(holder, other) }).await.unwrap().0.unwrap();
    assert_eq!(checkout(&store, "held", &runs, true).await, Ok(7));
}

#[test]
fn a_doubt_outlasts_a_weekend_and_any_ttl() {
    let (store, clock) = (Store::ours(MemoryStore::new()), VirtualClock::new());
    assert_eq!(clock.run(|| pay_blocking(&store, "order", || Err(PayError::Timeout))), Err(PayError::Timeout));
    let fifty_years = Duration::from_hours(24 * 365 * 50);
    clock.advance(fifty_years);
    assert_eq!(clock.run(|| pay_blocking(&store, "order", || Ok(1))), Err(IN_DOUBT));
    let age = clock.run(|| store.keys_in_doubt("pay")).unwrap()[0].age();
    assert!(age.abs_diff(fifty_years) < Duration::from_mins(1), "{age:?}");
}

#[test]
fn each_doubt_is_an_error_in_the_log_and_is_counted_and_each_refusal_has_its_own_reason() {
    #[retryable(label = "pay", idempotent(key = order, store = store, name = "pay", fingerprint = cents), in_doubt = PayError::Timeout)]
    fn pay(store: &MemoryStore, order: &str, cents: u32) -> Result<(), PayError> {
        assert_eq!(pay(store, order, cents), Err(IN_PROGRESS));
        Err(PayError::Timeout)
    }
    let (store, recorder) = (MemoryStore::new(), DebuggingRecorder::new());
    let log = logged(|| {
        metrics::with_local_recorder(&recorder, || drop([1, 1, 2].map(|cents| pay(&store, "secret", cents))));
    });
    let reasons: Vec<_> = log.iter().filter_map(|line| line.split_once("reason=\"")?.1.split('"').next()).collect();
    assert_eq!(reasons, ["in_progress", "in_doubt", "in_doubt", "key_reused"]);
    let errors: Vec<_> = log.iter().filter(|line| line.starts_with("ERROR")).collect();
    assert_eq!(
        errors,
        [r#"ERROR retry: an idempotency key is in doubt name="pay" cause="an attempt's outcome is unknown""#]
    );
    assert!(!log.concat().contains("secret"));
    let figures = recorder.snapshotter().snapshot().into_vec();
    let (.., count) = figures.iter().find(|(key, ..)| key.key().name() == "retry_doubts_total").unwrap();
    assert_eq!(count, &DebugValue::Counter(1));
}

#[test]
fn a_success_after_another_settlement_is_logged_and_counted_as_a_fault_and_after_the_same_one_is_not() {
    // The save is made on the store's own thread, which only a global recorder and a global subscriber see.
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::ERROR).with_writer(log.reopen().unwrap());
    tracing::subscriber::set_global_default(subscriber.finish()).unwrap();
    let recorder = DebuggingRecorder::new();
    let figures = recorder.snapshotter();
    recorder.install().unwrap();
    let store = Store::ours(MemoryStore::new());
    for (name, settled_with) in
        [("settled rightly", Some(1)), ("settled wrongly", Some(2)), ("settled as failed", None)]
    {
        let plugged = Plugged::new(&store);
        let paid = retrying!(
            idempotent(key = 1, fingerprint = None, store = plugged, name = name, lease = LEASE),
            in_doubt = [],
            || {
                plugged.backend.set_down(true);
                std::thread::sleep(LEASE + MOMENT);
                let settled = settled_with.map_or_else(
                    || store.settle_as_failed(name, 1),
                    |receipt| store.settle_as_done(name, 1, &Some(receipt)),
                );
                assert_eq!(settled, Ok(Settlement::Made));
                plugged.backend.set_down(false);
                Ok::<_, PayError>(Some(1))
            }
        );
        assert_eq!(paid, Ok(Some(1)));
    }
    let warnings =
        figures.snapshot().into_vec().into_iter().filter(|(key, ..)| key.key().name() == "retry_store_warnings_total");
    let names = warnings.filter_map(|(key, ..)| Some(key.key().labels().next()?.value().to_owned()));
    let mut names: Vec<_> = names.filter(|name| name.starts_with("settled")).collect();
    names.sort();
    assert_eq!(names, ["settled as failed", "settled wrongly"]);
    let log = std::fs::read_to_string(log).unwrap();
    assert_eq!(log.matches("after its key was settled otherwise name=\"settled ").count(), 2, "{log}");
}

#[test]
fn a_refusal_inside_reaches_no_catch_all_whatever_the_error_has_become() {
    let store = Store::ours(MemoryStore::new());
    let refused = || pay_blocking(&store, "", || Ok(1)).map_err(|_| "no payment");
    let template = RetryTemplate::default();
    let through_a_layer = || template.execute(refused);
    assert_eq!(template.call().execute_or_recover(|_| through_a_layer(), |_, _| Ok(0)), Err("no payment"));
    // It is retried, and only the last attempt counts.
    let only_at_first =
        |context: retry_runtime::RetryContext| if context.attempt() == 1 { refused() } else { Err("down") };
    assert_eq!(template.call().execute_or_recover(only_at_first, |_, _| Ok(0)), Ok(0));
}

#[test]
fn a_call_that_may_have_run_under_a_key_of_its_own_leaves_its_key_in_doubt() {
    let settings = Idempotency::builder("pay").store(MemoryStore::new()).build().unwrap();
    let template =
        RetryTemplate::for_errors::<PayError>().in_doubt(retry_runtime::Matcher::from_fn(|_| false)).build().unwrap();
    let pay = |key: u32, succeeds_at: u32| {
        let call = template.call().idempotent(settings.request(key), PayError::from).may_have_run(|_| true);
        call.execute(|context| if context.attempt() == succeeds_at { Ok(key) } else { Err(PayError::Declined) })
    };
    assert_eq!([pay(1, 9), pay(1, 1), pay(2, 2)], [Err(PayError::Declined), Err(IN_DOUBT), Ok(2)]);
}

#[tokio::test]
async fn no_body_starts_on_a_lease_that_has_ended_in_the_line_of_a_throttle() {
    let (store, throttle) = (Store::ours(MemoryStore::new()), Throttle::builder().max_concurrent(1).build().unwrap());
    let plugged = Plugged::new(&store);
    let ahead = retrying!(throttle = throttle, async || {
        sleep(MOMENT).await;
        plugged.backend.set_down(true);
        sleep(LEASE + MOMENT).await;
        plugged.backend.set_down(false);
        Ok::<_, PayError>(())
    });
    let behind = retrying!(
        throttle = throttle,
        idempotent(key = 1, store = plugged, fingerprint = None, name = "pay", lease = LEASE),
        in_doubt = [],
        async || -> Result<u32, PayError> { Ok(1) }
    );
    let (_, paid) = tokio::join!(biased; ahead, behind);
    let Err(PayError::Retry(RetryError::Store(error))) = paid else { panic!("{paid:?}") };
    assert_eq!(error.kind(), retry_runtime::StoreErrorKind::LeaseLost);
}

#[test]
fn settling_frees_a_stateful_message_and_so_does_a_fallback_that_has_parked_it() {
    #[retryable(stateful(key = 1), idempotent(key = 1, store = store, name = "ship", fingerprint = None), in_doubt = PayError::Declined)]
    fn ship(store: &Store, fails: bool) -> Result<u32, PayError> {
        if fails { Err(PayError::Declined) } else { Ok(1) }
    }
    #[retryable(stateful(key = 1), recover = park)]
    fn deliver(store: &Store) -> Result<u32, PayError> {
        ship(store, false)
    }
    #[retry_runtime::recover(PayError::Retry(RetryError::InDoubt))]
    fn park() -> u32 {
        0
    }
    let store = Store::ours(MemoryStore::new());
    assert_eq!([ship(&store, true), deliver(&store)], [Err(PayError::Declined), Ok(0)]);
    assert_eq!((store.settle_as_failed("ship", 1), deliver(&store)), (Ok(Settlement::Made), Ok(1)));
}

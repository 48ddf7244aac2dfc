//! What is particular to the memory store.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use retry_runtime::{
    RetryContext, RetryListener, Sleep, Sleeper, StopReason, StopSignal, StoreErrorKind,
    idempotency::{Idempotency, IdempotencyStore, MemoryStore, Settlement, Swap, Swapped},
    recover, retryable,
    test_util::VirtualClock,
};

use crate::support::{IN_PROGRESS, PayError, Plugged, Store, WithBackend, store_error};

#[retryable(idempotent(key = key, store = store, name = "pay", ttl = "1h", lease = "1s", fingerprint = None), repeatable = true)]
fn pay(store: &MemoryStore, key: u32, body: impl Fn() -> String) -> Result<String, PayError> {
    Ok(body())
}

#[test]
fn a_full_store_refuses_new_keys_and_evicts_only_what_has_expired() {
    for store in [MemoryStore::with_limits(2, usize::MAX), MemoryStore::with_limits(usize::MAX, 2000)] {
        let clock = VirtualClock::new();
        let store_kilobyte =
            |key, letter: &str| clock.run(|| pay(&store, key, || letter.repeat(1000))).map(|text| text[..1].to_owned());
        assert_eq!([store_kilobyte(1, "a").unwrap(), store_kilobyte(2, "b").unwrap()], ["a", "b"]);
        clock.advance(Duration::from_mins(59));
        assert!(store_error(store_kilobyte(3, "c")).contains("full"));
        assert_eq!(store_kilobyte(1, "x").unwrap(), "a");
        clock.advance(Duration::from_mins(1));
        assert_eq!([store_kilobyte(3, "c").unwrap(), store_kilobyte(1, "x").unwrap()], ["c", "x"]);
    }
}

#[test]
fn a_running_claim_is_never_evicted() {
    let (store, clock) = (MemoryStore::with_limits(1, usize::MAX), VirtualClock::new());
    let slow = || {
        clock.advance(Duration::from_hours(2));
        assert!(store_error(pay(&store, 2, String::new)).contains("full"));
        assert_eq!(pay(&store, 1, String::new), Err(IN_PROGRESS));
        "kept".to_owned()
    };
    assert_eq!(clock.run(|| [pay(&store, 1, slow).unwrap(), pay(&store, 1, String::new).unwrap()]), ["kept"; 2]);
}

#[test]
fn the_default_name_keeps_functions_apart() {
    #[retryable(idempotent(key = 1, fingerprint = None), repeatable = true)]
    fn first(value: u8) -> Result<u8, PayError> {
        Ok(value)
    }
    #[retryable(idempotent(key = 1, fingerprint = None), repeatable = true, label = "the label is not the name")]
    fn second(value: u8) -> Result<u8, PayError> {
        Ok(value)
    }
    assert_eq!([first(1), second(2), first(3), second(4)], [Ok(1), Ok(2), Ok(1), Ok(2)]);
}

#[test]
fn waiting_for_a_holder_obeys_timeout_and_stop() {
    #[retryable(timeout = "2s", stop = signal, idempotent(key = 1, store = store, name = "pay", wait = "1h", fingerprint = None), repeatable = true)]
    fn wait(store: &MemoryStore, signal: &StopSignal) -> Result<String, PayError> {
        Ok(String::new())
    }
    let (store, clock, signal) = (MemoryStore::new(), VirtualClock::new(), StopSignal::new());
    let holder = || {
        assert_eq!((wait(&store, &signal), clock.elapsed()), (Err(IN_PROGRESS), Duration::from_secs(2)));
        signal.stop();
        assert_eq!((wait(&store, &signal), clock.elapsed()), (Err(IN_PROGRESS), Duration::from_secs(2)));
        String::new()
    };
    assert!(clock.run(|| pay(&store, 1, holder)).is_ok());
}

#[test]
fn the_builder_refuses_what_the_attribute_does() {
    for wrong in [
        Idempotency::builder(""),
        Idempotency::builder("pay").ttl(Duration::ZERO),
        Idempotency::builder("pay").lease(Duration::from_millis(9)),
    ] {
        assert!(wrong.clone().build().is_err(), "{wrong:?}");
    }
}

#[test]
fn each_generic_form_has_a_default_name_of_its_own() {
    #[retryable(idempotent(key = order), repeatable = true)]
    fn notify<Channel>(order: u64) -> Result<String, PayError> {
        Ok(std::any::type_name::<Channel>().to_owned())
    }
    struct Queue<Channel>(Channel);
    impl<Channel> Queue<Channel> {
        #[retryable(idempotent(key = order), repeatable = true)]
        async fn notify(order: u64) -> Result<String, PayError> {
            Ok(std::any::type_name::<Channel>().to_owned())
        }
    }
    assert_eq!([notify::<u8>(1).unwrap(), notify::<i8>(1).unwrap()], ["u8", "i8"]);
    let sent = smol::block_on(async { [Queue::<u8>::notify(1).await.unwrap(), Queue::<i8>::notify(1).await.unwrap()] });
    assert_eq!(sent, ["u8", "i8"]);
}

#[test]
fn a_caller_on_another_clock_expires_no_record() {
    #[derive(Clone)]
    struct AtZero;
    impl Sleeper for AtZero {
        fn sleep(&self, _: Duration) -> Sleep {
            Box::pin(async {})
        }
        fn now(&self) -> Duration {
            Duration::ZERO
        }
    }
    #[retryable(sleeper = AtZero, idempotent(key = 1, store = store, name = "pay"), repeatable = true)]
    fn on_its_sleeper(store: &MemoryStore) -> Result<String, PayError> {
        Ok("kept".to_owned())
    }
    let store = MemoryStore::new();
    assert!(on_its_sleeper(&store).is_ok() && VirtualClock::new().run(|| pay(&store, 2, || "kept".to_owned())).is_ok());
    assert_eq!([1, 2].map(|key| pay(&store, key, String::new).unwrap()), ["kept"; 2]);
}

#[test]
fn the_error_that_leaves_a_key_in_doubt_reaches_no_catch_all() {
    #[recover]
    fn anything() -> String {
        "queued".to_owned()
    }
    #[recover(PayError::Timeout)]
    fn timeouts() -> String {
        "to be settled".to_owned()
    }
    #[retryable(idempotent(key = 1), in_doubt = PayError::Timeout, recover = anything)]
    fn broad() -> Result<String, PayError> {
        Err(PayError::Timeout)
    }
    #[retryable(idempotent(key = 1), in_doubt = PayError::Timeout, recover = [anything, timeouts])]
    fn narrow() -> Result<String, PayError> {
        Err(PayError::Timeout)
    }
    assert_eq!([broad(), narrow()], [Err(PayError::Timeout), Ok("to be settled".to_owned())]);
}

#[test]
fn a_key_in_the_default_store_can_be_settled() {
    #[retryable(idempotent(key = 1, name = "settled by name"), in_doubt = PayError::Timeout)]
    fn pay() -> Result<u32, PayError> {
        Err(PayError::Timeout)
    }
    assert_eq!(pay(), Err(PayError::Timeout));
    let store = MemoryStore::shared();
    assert_eq!((store.settle_as_done("settled by name", 1, &7), pay()), (Ok(Settlement::Made), Ok(7)));
}

#[test]
fn listeners_and_metrics_are_told_how_a_keyed_call_ended() {
    #[derive(Default)]
    struct Reasons(Mutex<Vec<StopReason>>);
    impl RetryListener for Reasons {
        fn on_close(&self, _: &RetryContext, reason: StopReason) {
            self.0.lock().unwrap().push(reason);
        }
    }
    #[retryable(listeners = heard, idempotent(key = key, store = store, name = "pay", fingerprint = None), in_doubt = PayError::Timeout)]
    fn pay(store: &WithBackend<Plugged>, heard: &Reasons, key: u32) -> Result<u32, PayError> {
        store.backend.set_down(key == 3);
        if key == 2 { Err(PayError::Timeout) } else { Ok(key) }
    }
    let memory: Store = Store::ours(MemoryStore::new());
    let (store, heard, recorder) = (Plugged::new(&memory), Reasons::default(), DebuggingRecorder::new());
    let succeeded =
        metrics::with_local_recorder(&recorder, || [1, 1, 2, 2, 3].map(|key| pay(&store, &heard, key).is_ok()));
    assert_eq!(succeeded, [true, true, false, false, true]);
    assert_eq!(
        *heard.0.lock().unwrap(),
        [StopReason::Succeeded, StopReason::Replayed, StopReason::InDoubt, StopReason::InDoubt, StopReason::Succeeded]
    );
    let figures = recorder.snapshotter().snapshot().into_vec();
    let (key, .., count) = figures.iter().find(|(key, ..)| key.key().name() == "retry_store_failures_total").unwrap();
    let labels: Vec<_> = key.key().labels().map(|label| (label.key(), label.value())).collect();
    assert_eq!((labels, count), (vec![("name", "pay"), ("operation", "save")], &DebugValue::Counter(1)));
}

#[test]
fn records_that_are_replaced_and_deleted_at_random_last_as_long_as_their_latest_ttl() {
    const ROOM: usize = 4;
    let (store, clock) = (MemoryStore::with_limits(ROOM, usize::MAX), VirtualClock::new());
    let (mut rng, mut now, mut times_full) = (StdRng::seed_from_u64(1), 0, 0);
    // Each key's record, and the second at which it expires.
    let mut model = HashMap::<&str, ([u8; 4], u64)>::new();
    for step in 0..20_000_u32 {
        // Time mostly stands still, so that the expiries of the replaced records pile up.
        let passed = if rng.random_bool(0.002) { rng.random_range(1..100) } else { 0 };
        clock.advance(Duration::from_secs(passed));
        now += passed;
        model.retain(|_, (_, expires)| now < *expires);

        let key = ["a", "b", "c", "d", "e", "f"][rng.random_range(0..6)];
        let (record, ttl) = (rng.random_bool(0.999).then_some(step.to_be_bytes()), rng.random_range(1..100));
        let held = model.get(key).map(|(record, _)| *record);
        let (expected, replacement) = (held.as_ref().map(|held| &held[..]), record.as_ref().map(|record| &record[..]));
        let answer = clock.run(|| store.swap(&Swap::new(key, expected, replacement, Duration::from_secs(ttl))));
        if held.is_none() && record.is_some() && model.len() == ROOM {
            assert_eq!(answer.map_err(|error| error.kind()), Err(StoreErrorKind::Full), "step {step}");
            times_full += 1;
            continue;
        }
        assert_eq!(answer, Ok(Swapped::Done), "step {step}");
        model.remove(key);
        model.extend(record.map(|record| (key, (record, now + ttl))));
    }
    assert!(times_full > 100, "{times_full}");
}

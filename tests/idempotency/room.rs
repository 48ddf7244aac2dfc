//! How the memory store's room is shared, and what it says as it fills.

use std::time::Duration;

use retry_runtime::{RetryError, StoreErrorKind, idempotency::MemoryStore, retryable, test_util::VirtualClock};

use crate::logs::logged;

/// A result of 1 MiB: 256 of them fill a room.
#[retryable(idempotent(key = key, name = name, ttl = "1h", fingerprint = None), repeatable = true)]
fn report(name: &str, key: u32) -> Result<Megabyte, RetryError> {
    Ok(Megabyte(vec![0; (1 << 20) - 5]))
}

/// Bytes that are written and read in one piece, which keeps a debug build quick.
#[derive(Debug)]
struct Megabyte(Vec<u8>);

impl serde::Serialize for Megabyte {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.serialize_unit() } else { serializer.serialize_bytes(&self.0) }
    }
}

impl<'de> serde::Deserialize<'de> for Megabyte {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_bytes::ByteBuf::deserialize(deserializer).map(|bytes| Self(bytes.into_vec()))
    }
}

/// Stores reports under `name` until one is refused, and gives their number.
fn fill(name: &str, first_key: u32) -> usize {
    let is_stored = |key: &u32| match report(name, *key) {
        Err(RetryError::Store(error)) if error.kind() == StoreErrorKind::Full => false,
        other => other.map(|_| true).unwrap(),
    };
    (first_key..first_key + 300).take_while(is_stored).count()
}

#[test]
fn one_function_cannot_use_up_anothers_room_in_the_default_store() {
    let clock = VirtualClock::new();
    let log = logged(|| assert_eq!(clock.run(|| [fill("greedy", 0), fill("other", 0)]), [256, 256]));
    let warnings: Vec<_> =
        log.iter().filter_map(|line| line.strip_prefix("WARN retry: the memory store is nearly full ")).collect();
    let named: Vec<_> = warnings.iter().map(|fields| fields.split_once(" bytes=").unwrap().0).collect();
    assert_eq!(named, [r#"name="greedy" records=205"#, r#"name="other" records=205"#]);

    assert!(clock.run(|| report("greedy", 0)).is_ok(), "a full room still replays");
    clock.advance(Duration::from_hours(1));
    assert_eq!(clock.run(|| fill("greedy", 1000)), 256);
}

#[test]
fn names_that_are_made_at_run_time_share_eight_rooms() {
    let clock = VirtualClock::new();
    let fill_names =
        |names: std::ops::Range<u32>| names.take_while(|name| report(&name.to_string(), 1).is_ok()).count();
    assert!((2040..=2048).contains(&clock.run(|| fill_names(0..3000))));
    // None of those names is used again, and their room comes back all the same.
    clock.advance(Duration::from_hours(1));
    assert_eq!(clock.run(|| fill_names(3000..3500)), 500);
}

#[test]
fn a_store_warns_once_each_time_that_it_becomes_nearly_full() {
    #[retryable(idempotent(key = key, store = store, name = "pay", ttl = "1h"), repeatable = true)]
    fn pay(store: &MemoryStore, key: u32) -> Result<(), RetryError> {
        Ok(())
    }
    let (store, clock) = (MemoryStore::with_limits(100, usize::MAX), VirtualClock::new());
    let warnings =
        |keys: std::ops::Range<u32>| logged(|| clock.run(|| keys.for_each(|key| pay(&store, key).unwrap()))).len();
    assert_eq!([warnings(0..79), warnings(79..80), warnings(80..100)], [0, 1, 0]);
    clock.advance(Duration::from_hours(1));
    assert_eq!([warnings(100..179), warnings(179..200)], [0, 1]);
}

#[retryable(idempotent(key = key, store = store, name = "pay", ttl = "1h"), repeatable = true)]
fn pay_for_an_hour(store: &MemoryStore, key: u32) -> Result<u32, RetryError> {
    Ok(key)
}

#[test]
fn threads_together_fill_a_store_to_its_limit_and_no_further() {
    let store = MemoryStore::with_limits(5000, usize::MAX);
    let stored = |keys: std::ops::Range<u32>| keys.filter(|key| pay_for_an_hour(&store, *key).is_ok()).count();
    let by_threads: usize = std::thread::scope(|scope| {
        [0, 2000, 4000, 6000]
            .map(|first| scope.spawn(move || stored(first..first + 2000)))
            .map(|thread| thread.join().unwrap())
            .iter()
            .sum()
    });
    assert_eq!((by_threads, stored(8000..8010)), (5000, 0));
    assert_eq!(stored(0..8000), 5000, "each stored key still replays");
}

#[test]
fn a_full_store_takes_a_new_key_for_each_that_has_just_expired() {
    let (store, clock) = (MemoryStore::with_limits(3000, usize::MAX), VirtualClock::new());
    let is_stored = |key| clock.run(|| pay_for_an_hour(&store, key)).is_ok();
    for key in 0..3000 {
        assert!(is_stored(key));
        clock.advance(Duration::from_millis(1));
    }
    clock.advance(Duration::from_hours(1).checked_sub(Duration::from_millis(3001)).unwrap());
    assert!(!is_stored(3000));
    for key in (3000..3400).step_by(2) {
        clock.advance(Duration::from_millis(1));
        assert_eq!([is_stored(key), is_stored(key + 1)], [true, false], "{key}");
    }
}

#[test]
fn a_backlog_of_expired_records_is_freed_a_part_at_a_time() {
    const KEYS: u32 = 20_000;
    let (store, clock) = (MemoryStore::new(), VirtualClock::new());
    clock.run(|| (0..KEYS).for_each(|key| assert_eq!(pay_for_an_hour(&store, key), Ok(key))));
    clock.advance(Duration::from_hours(2));
    let freed_by_a_call =
        || -allocation_counter::measure(|| assert!(clock.run(|| pay_for_an_hour(&store, KEYS)).is_ok())).count_current;
    let freed: Vec<_> = std::iter::repeat_with(freed_by_a_call).take(100).collect();
    assert!(freed.iter().all(|freed| *freed < 3000), "{freed:?}");
    // The first of those calls has left a record of its own.
    assert!(freed.iter().sum::<i64>() + 1 >= KEYS.into(), "{freed:?}");
}

#[test]
fn a_store_is_not_full_of_records_that_have_expired_however_many_must_go_first() {
    #[retryable(idempotent(key = key, store = store, name = "text", ttl = ttl, fingerprint = None), repeatable = true)]
    fn text(store: &MemoryStore, key: u32, ttl: Duration, bytes: usize) -> Result<String, RetryError> {
        Ok("x".repeat(bytes))
    }
    let (clock, store, minute) =
        (VirtualClock::new(), MemoryStore::with_limits(1_000_000, 1 << 20), Duration::from_mins(1));
    clock.run(|| {
        (0..14_000).for_each(|key| drop(text(&store, key, minute, 1).unwrap()));
        // This one takes the store far past its limit, and expires after all the others.
        text(&store, 14_000, 2 * minute, 1_000_000).unwrap();
        assert!(text(&store, 14_001, minute, 1).is_err());
        clock.advance(Duration::from_hours(1));
        assert_eq!(text(&store, 14_001, minute, 1), Ok("x".to_owned()));
    });
}

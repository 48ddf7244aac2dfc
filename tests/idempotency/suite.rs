//! `check_store`: it passes on stores that are right, and names the fault of each that is not.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use retry_runtime::{
    StoreError,
    idempotency::{AsyncIdempotencyStore, IdempotencyStore, MemoryStore, Swap, Swapped},
    test_util::{check_store, check_store_async},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    TakesAbsentKeys,
    IgnoresTheCondition,
    DeletesWhateverIsThere,
    NeverDeletes,
    HidesTheRecord,
    ComparesAPrefix,
    FoldsCase,
    CutsLongKeys,
    KeepsRecordsAsText,
    CutsLongRecords,
    OverflowsTheTtl,
    ReadsThenWrites,
    NeverExpires,
    ExpiresEarly,
    KeepsTheFirstTtl,
    ExtendsOnRefusal,
}

struct Table {
    fault: Fault,
    rows: Mutex<HashMap<String, (Vec<u8>, Instant)>>,
}

impl Table {
    fn with(fault: Fault) -> Self {
        Self { fault, rows: Mutex::default() }
    }

    fn accepts(&self, swap: &Swap<'_>, current: Option<&[u8]>) -> bool {
        swap.accepts(current)
            || match self.fault {
                Fault::TakesAbsentKeys => current.is_none(),
                Fault::IgnoresTheCondition => current.is_some(),
                Fault::DeletesWhateverIsThere => swap.replacement().is_none(),
                Fault::ComparesAPrefix => current.is_some_and(|record| record.starts_with(swap.expected())),
                _ => false,
            }
    }
}

impl IdempotencyStore for Table {
    fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        let key = match self.fault {
            Fault::FoldsCase => swap.key().to_lowercase(),
            Fault::CutsLongKeys => swap.key().chars().take(1024).collect(),
            _ => swap.key().to_owned(),
        };
        let mut rows = self.rows.lock().unwrap();
        let live = rows
            .get(&key)
            .filter(|(_, expires)| self.fault == Fault::NeverExpires || Instant::now() < *expires)
            .cloned();
        if !self.accepts(swap, live.as_ref().map(|(record, _)| &**record)) {
            if let Some((record, _)) = live.clone().filter(|_| self.fault == Fault::ExtendsOnRefusal) {
                rows.insert(key, (record, Instant::now() + swap.ttl()));
            }
            return Ok(Swapped::Refused(
                live.map(|(record, _)| record).filter(|_| self.fault != Fault::HidesTheRecord),
            ));
        }
        if self.fault == Fault::ReadsThenWrites {
            drop(rows);
            std::thread::sleep(Duration::from_millis(1));
            rows = self.rows.lock().unwrap();
        }
        let expires = match (self.fault, live) {
            (Fault::KeepsTheFirstTtl, Some((_, expires))) => expires,
            (Fault::ExpiresEarly, _) => Instant::now() + swap.ttl() / 10,
            (Fault::OverflowsTheTtl, _) if i32::try_from(swap.ttl().as_secs()).is_err() => Instant::now(),
            _ => Instant::now() + swap.ttl(),
        };
        match (swap.replacement(), self.fault) {
            (None, Fault::NeverDeletes) => None,
            (None, _) => rows.remove(&key),
            (Some(record), Fault::KeepsRecordsAsText) => {
                rows.insert(key, (String::from_utf8_lossy(record).as_bytes().into(), expires))
            }
            (Some(record), Fault::CutsLongRecords) => {
                rows.insert(key, (record[..record.len().min(65_535)].into(), expires))
            }
            (Some(record), _) => rows.insert(key, (record.into(), expires)),
        };
        Ok(Swapped::Done)
    }
}

/// The same table, with its read and its write in two steps of an async driver.
struct TwoSteps(Table);

impl AsyncIdempotencyStore for TwoSteps {
    async fn swap_async(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        let before = self.0.rows.lock().unwrap().clone();
        smol::future::yield_now().await;
        *self.0.rows.lock().unwrap() = before;
        self.0.swap(swap)
    }
}

#[tokio::test]
async fn it_passes_on_the_memory_store_and_on_a_users_own() {
    let store = MemoryStore::new();
    assert_eq!(check_store(store.clone()), Ok(()));
    assert_eq!(check_store_async(store).await, Ok(()), "it can run again on the same store");
    assert_eq!(check_store(MemoryStore::shared()), Ok(()));
    assert_eq!(check_store(Table::with(Fault::None)), Ok(()));
}

#[cfg(feature = "redis")]
#[tokio::test]
async fn it_passes_on_redis() {
    let server = crate::redis::Server::start();
    assert_eq!(check_store(server.store()), Ok(()));
    assert_eq!(check_store_async(server.store()).await, Ok(()));
    let resp3 = retry_runtime::redis::Client::open(format!("{}?protocol=resp3", server.url())).unwrap();
    assert_eq!(check_store(retry_runtime::idempotency::RedisStore::new(resp3)), Ok(()));
}

#[test]
fn it_names_the_rule_that_a_broken_store_breaks() {
    let cases = [
        (Fault::TakesAbsentKeys, "a swap that does not accept an absent key"),
        (Fault::IgnoresTheCondition, "a refusal has the key's record"),
        (Fault::DeletesWhateverIsThere, "a deletion has the same condition"),
        (Fault::NeverDeletes, "a swap with no replacement deletes"),
        (Fault::HidesTheRecord, "a refusal has the key's record"),
        (Fault::ComparesAPrefix, "only the whole expected record"),
        (Fault::FoldsCase, "keys that differ in any byte"),
        (Fault::CutsLongKeys, "keys that differ in any byte"),
        (Fault::KeepsRecordsAsText, "a record of any bytes"),
        (Fault::CutsLongRecords, "a record of any bytes"),
        (Fault::OverflowsTheTtl, "a record can live for 100 years"),
        (Fault::ReadsThenWrites, "of the swaps that race"),
        (Fault::NeverExpires, "an expired record counts as absent"),
        (Fault::ExpiresEarly, "a record lives for its `ttl`"),
        (Fault::KeepsTheFirstTtl, "each write sets the `ttl` anew"),
        (Fault::ExtendsOnRefusal, "a refusal leaves the record's `ttl`"),
    ];
    std::thread::scope(|scope| {
        for (fault, rule) in cases {
            scope.spawn(move || {
                let verdict = check_store(Table::with(fault)).map_err(|error| error.to_string());
                let expected = format!("the store breaks the rule that {rule}");
                assert!(verdict.as_ref().is_err_and(|text| text.starts_with(&expected)), "{fault:?}: {verdict:?}");
            });
        }
    });
}

#[tokio::test]
async fn it_finds_a_race_in_an_async_store() {
    let error = check_store_async(TwoSteps(Table::with(Fault::None))).await.unwrap_err();
    assert!(error.to_string().starts_with("the store breaks the rule that of the swaps that race"), "{error}");
}

#[test]
fn it_passes_on_a_failure_of_the_store() {
    let error = check_store(MemoryStore::with_limits(0, 0)).unwrap_err();
    assert!(error.to_string().starts_with("the store failed (the memory store is full;"), "{error}");
}

#[test]
fn a_store_can_be_given_swaps_by_hand() {
    let stores: [&dyn IdempotencyStore; 2] = [&Table::with(Fault::None), &MemoryStore::new()];
    for store in stores {
        let swap = |expected, replacement| Swap::new("key", expected, replacement, Duration::from_secs(30));
        let (one, two) = (Some(&b"one"[..]), Some(&b"two"[..]));
        let answers = [swap(one, two), swap(None, one), swap(None, two), swap(one, None), swap(one, two).or_absent()];
        assert_eq!(
            answers.map(|swap| IdempotencyStore::swap(store, &swap).unwrap()),
            [
                Swapped::Refused(None),
                Swapped::Done,
                Swapped::Refused(Some(b"one".into())),
                Swapped::Done,
                Swapped::Done
            ]
        );
    }
}

//! Users' own stores that take their time, hang, or fail one kind of swap.

use std::{thread, time::Duration};

use retry_runtime::{
    StoreError,
    idempotency::{IdempotencyStore, MemoryStore, Swap, Swapped},
    retryable,
    test_util::VirtualClock,
};

use crate::support::{Charges, IN_PROGRESS, PayError, Store, store_error};

const LEASE: Duration = Duration::from_secs(2);

/// A memory store that first gives each swap to a hook, which may take its time or fail it.
struct Hooked<F>(MemoryStore, F);

impl<F: Fn(&Swap<'_>) -> Result<(), StoreError> + Send + Sync + 'static> IdempotencyStore for Hooked<F> {
    fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        (self.1)(swap)?;
        self.0.swap(swap)
    }
}

/// A store in which the swaps that `is_slow` picks take `delay`.
fn slow(records: MemoryStore, delay: Duration, is_slow: impl Fn(&Swap<'_>) -> bool + Send + Sync + 'static) -> Store {
    Store::users(Hooked(records, move |swap: &Swap<'_>| {
        thread::sleep(if is_slow(swap) { delay } else { Duration::ZERO });
        Ok(())
    }))
}

fn prompt() -> Store {
    slow(MemoryStore::new(), Duration::ZERO, |_| false)
}

fn is_save(swap: &Swap<'_>) -> bool {
    swap.replacement().is_some_and(|record| record != swap.expected())
}

#[retryable(max_attempts = 1, idempotent(key = key, store = store, name = "pay", lease = LEASE, fingerprint = None), repeatable = true)]
fn pay(store: &Store, key: &str, takes: Duration, charges: &Charges) -> Result<u32, PayError> {
    let receipt = charges.make();
    thread::sleep(takes);
    Ok(receipt)
}

/// Clicks again and again for as long as a first call lasts, and gives the number of charges.
fn charges_beside(store: &Store, body_takes: Duration) -> u32 {
    let charges = Charges::default();
    thread::scope(|scope| {
        let first = scope.spawn(|| assert_eq!(pay(store, "order", body_takes, &charges), Ok(1)));
        while !first.is_finished() {
            thread::sleep(Duration::from_millis(20));
            if charges.count() > 0 {
                let _refused = pay(store, "order", Duration::ZERO, &charges);
            }
        }
    });
    charges.count()
}

#[test]
fn a_save_that_takes_longer_than_the_lease_keeps_its_claim() {
    assert_eq!(charges_beside(&slow(MemoryStore::new(), LEASE * 3 / 2, is_save), Duration::ZERO), 1);
}

#[test]
fn one_renewal_that_hangs_does_not_lose_the_lease() {
    let renewals = Charges::default();
    let store = slow(MemoryStore::new(), LEASE * 5, move |swap| !swap.accepts(None) && renewals.make() == 1);
    assert_eq!(charges_beside(&store, LEASE * 3 / 2), 1);
}

#[test]
fn a_key_that_hangs_for_many_duplicates_costs_no_other_its_renewals_or_its_save() {
    let (records, charges) = (MemoryStore::new(), Charges::default());
    let store = slow(records.clone(), LEASE * 10, |swap| swap.key().ends_with("locked"));
    let records: Store = Store::ours(records);
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(pay(&store, "order", LEASE * 5, &charges), Ok(1)));
        while charges.count() == 0 {
            thread::yield_now();
        }
        for _ in 0..100 {
            scope.spawn(|| store_error(pay(&store, "locked", Duration::ZERO, &charges)));
        }
        // Their claims time out after 5 s, and are then released, which would hang too.
        thread::sleep(LEASE * 4);
        assert_eq!(pay(&records, "order", Duration::ZERO, &charges), Err(IN_PROGRESS));
    });
    assert_eq!(pay(&records, "order", Duration::ZERO, &charges), Ok(1));
}

#[test]
fn a_store_that_takes_renewals_and_never_the_save_is_given_up_on() {
    let fail_saves = |swap: &Swap<'_>| if is_save(swap) { Err(StoreError::new("too large")) } else { Ok(()) };
    let (store, charges): (Store, _) = (Store::users(Hooked(MemoryStore::new(), fail_saves)), Charges::default());
    assert_eq!(pay(&store, "order", Duration::ZERO, &charges), Ok(1));
    thread::sleep(LEASE);
    assert_eq!(pay(&store, "order", Duration::ZERO, &charges), Err(IN_PROGRESS));
    assert!(store.flush().is_err());
}

#[test]
fn a_wait_that_timeout_ends_is_in_progress() {
    #[retryable(timeout = "1s", idempotent(key = 1, store = store, name = "pay", wait = "1m", fingerprint = None), repeatable = true)]
    fn pay(store: &Store, is_first: bool) -> Result<(), PayError> {
        assert!(is_first);
        assert_eq!(pay(store, false), Err(IN_PROGRESS));
        Ok(())
    }
    assert_eq!(pay(&prompt(), true), Ok(()));
}

#[test]
fn a_store_around_the_memory_store_follows_the_virtual_clock() {
    let (store, clock, charges) = (prompt(), VirtualClock::new(), Charges::default());
    for receipt in 1..=20 {
        assert_eq!(clock.run(|| pay(&store, "order", Duration::ZERO, &charges)), Ok(receipt));
        clock.advance(Duration::from_hours(24));
    }
}

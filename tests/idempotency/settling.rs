//! Listing the keys in doubt, and settling them.

use std::time::Duration;

use retry_runtime::{
    StoreErrorKind,
    idempotency::{MemoryStore, Settlement},
    retrying,
};
use tokio::time::sleep;

use crate::{
    doubt::{pay, pay_now},
    format::Slot,
    support::{IN_DOUBT, PayError, Store, wrapped},
};

const MADE: Result<Settlement, retry_runtime::StoreError> = Ok(Settlement::Made);
const UNCHANGED: Result<Settlement, retry_runtime::StoreError> = Ok(Settlement::NotInDoubt);

async fn lose(store: &Store, key: &str) {
    assert_eq!(pay(store, key, async || Err(PayError::Timeout)).await, Err(PayError::Timeout));
}

async fn listed(store: &Store, name: &str) -> Vec<String> {
    store.keys_in_doubt_async(name).await.unwrap().iter().map(|doubt| doubt.key().to_owned()).collect()
}

pub async fn a_listing_has_only_the_doubts_under_its_name(store: Store) {
    let names = ["p*y", "p?y", "[p]", r"p\y", "pa", "pay:", "{p}"];
    for name in names {
        let lost = retrying!(
            idempotent(key = (name, 1), store = store, fingerprint = None, name = name),
            in_doubt = PayError::Timeout,
            async || { Err::<(), _>(PayError::Timeout) }
        );
        assert_eq!(lost.await, Err(PayError::Timeout));
    }
    lose(&store, "older").await;
    sleep(Duration::from_millis(300)).await;
    lose(&store, "newer\0*").await;
    assert_eq!(pay_now(&store, "paid", 1).await, Ok(1));
    let running = pay(&store, "running", async || {
        assert_eq!(listed(&store, "pay").await, ["older", "newer\0*"]);
        Ok(1)
    });
    assert_eq!(running.await, Ok(1));
    assert!(store.keys_in_doubt_async("pay").await.unwrap()[0].age() >= Duration::from_millis(290));

    for name in names {
        let doubts = store.keys_in_doubt(name).unwrap();
        assert_eq!(doubts.len(), 1, "{name}");
        assert_eq!(store.settle_as_failed(name, &doubts[0]), MADE, "{name}");
        assert_eq!(listed(&store, name).await, [""; 0]);
    }
    assert_eq!(store.keys_in_doubt("").unwrap_err().kind(), StoreErrorKind::InvalidKey);
}

pub async fn a_listed_key_settles_only_that_very_doubt(store: Store) {
    lose(&store, "order").await;
    let first = store.keys_in_doubt_async("pay").await.unwrap().remove(0);
    assert!(!format!("{first:?}").contains("order"));
    assert_eq!(store.settle_as_failed_async("pay", &first).await, MADE);
    assert_eq!(store.settle_as_done_async("pay", &first, &9).await, UNCHANGED, "it is settled");

    lose(&store, "order").await;
    assert_eq!(store.settle_as_failed_async("pay", &first).await, UNCHANGED, "this is another doubt");
    assert_eq!(pay_now(&store, "order", 1).await, Err(IN_DOUBT));
    let second = store.keys_in_doubt_async("pay").await.unwrap().remove(0);
    assert_eq!(store.settle_as_done_async("pay", &second, &9).await, MADE);
    assert_eq!(pay_now(&store, "order", 1).await, Ok(9));
}

pub async fn a_plain_key_corrects_a_settlement_and_nothing_that_a_call_has_written(store: Store) {
    lose(&store, "order").await;
    assert_eq!(store.settle_as_failed_async("pay", "order").await, MADE);
    for (receipt, settlement) in [(8, MADE), (9, MADE), (9, UNCHANGED)] {
        assert_eq!(store.settle_as_done_async("pay", "order", &receipt).await, settlement);
        assert_eq!(pay_now(&store, "order", 1).await, Ok(receipt));
    }
    assert_eq!(store.settle_as_failed_async("pay", "order").await, MADE);

    let settle_both_ways = async || {
        assert_eq!(store.settle_as_failed_async("pay", "order").await, UNCHANGED);
        assert_eq!(store.settle_as_done_async("pay", "order", &9).await, UNCHANGED);
    };
    assert_eq!(pay(&store, "order", async || (settle_both_ways().await, Ok(1)).1).await, Ok(1));
    settle_both_ways().await;
    assert_eq!(pay_now(&store, "order", 2).await, Ok(1));
}

#[test]
fn a_store_that_cannot_list_says_so() {
    let error = wrapped(Slot::default()).keys_in_doubt("pay").unwrap_err();
    assert_eq!(error.to_string(), "this store cannot list its keys; implement `scan` or `scan_async` for it");
}

#[tokio::test]
async fn a_store_around_one_of_ours_can_pass_the_listing_on() {
    let blocking = Store::users(MemoryStore::new());
    lose(&blocking, "order").await;
    assert_eq!(listed(&blocking, "pay").await, ["order"]);

    let memory = MemoryStore::new();
    lose(&Store::ours(memory.clone()), "order").await;
    assert_eq!(retry_runtime::idempotency::Store::from_async(memory).keys_in_doubt("pay").unwrap()[0].key(), "order");
}

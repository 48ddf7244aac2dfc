//! Keys in doubt.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
};

use retry_runtime::{
    RetryError, RetryTemplate,
    idempotency::{Idempotency, Settlement},
    retryable, retrying,
};
use retry_sqlx::SqlStore;
use tokio::{task::JoinSet, time::sleep};

use super::{Bank, Db, book};
use crate::{BankError, ms};

#[retryable(idempotent(key = key, store = store, name = name, fingerprint = None), in_doubt = not(BankError::Database), max_attempts = 1)]
async fn lose(store: &SqlStore<Db>, name: &'static str, key: &str) -> Result<i64, BankError> {
    Err(BankError::Declined)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_doubts_of_a_name_are_listed_over_many_pages_and_settled() {
    let bank = Bank::open(2).await;
    for (name, key) in [("pay", "a\0%"), ("pay", "ü"), ("pa", "y"), ("paz", "a")] {
        assert!(matches!(lose(&bank.store, name, key).await, Err(BankError::Declined)));
    }
    // Copies of one doubt, of which those with an odd number have expired.
    let copy = "insert into retry_records select $1, record, expires_at from retry_records where key = $2";
    let expire = "update retry_records set expires_at = $2 where key = $1";
    let expire = expire.replace("$2", if <Db as sqlx::Database>::NAME == "SQLite" { "0" } else { "'epoch'" });
    let mut transaction = bank.pool.begin().await.unwrap();
    for number in 0..2500 {
        let key = format!("3:pay:{number}").into_bytes();
        sqlx::query(copy).bind(&key).bind("3:pay:ü".as_bytes()).execute(&mut *transaction).await.unwrap();
        if number % 2 == 1 {
            sqlx::query(sqlx::AssertSqlSafe(expire.as_str())).bind(&key).execute(&mut *transaction).await.unwrap();
        }
    }
    transaction.commit().await.unwrap();

    let doubts = bank.store.keys_in_doubt_async("pay").await.unwrap();
    assert_eq!((doubts.len(), doubts[0].key()), (1252, "a\0%"));
    assert_eq!(bank.store.settle_as_done_async("pay", &doubts[0], &7).await, Ok(Settlement::Made));
    assert_eq!(lose(&bank.store, "pay", "a\0%").await.unwrap(), 7);
    assert_eq!(bank.store.settle_as_failed_async("pay", "ü").await, Ok(Settlement::Made));
    assert!(matches!(lose(&bank.store, "pay", "ü").await, Err(BankError::Declined)), "it has run again");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_doubt_inside_a_transaction_rolls_that_back_and_blocks_its_key() {
    fn outside_gateway(is_lost: bool) -> Result<(), BankError> {
        retrying!(in_doubt = BankError::Declined, || if is_lost { Err(BankError::Declined) } else { Ok(()) })
    }
    #[retryable(backoff(delay = 0), idempotent(key = key, store = store, name = "pay", transaction = tx, fingerprint = None))]
    async fn pay(store: &SqlStore<Db>, key: &str, is_lost: bool) -> Result<i64, BankError> {
        let receipt = book(tx, 1).await?;
        outside_gateway(is_lost).map(|()| receipt)
    }
    let bank = Bank::open(2).await;
    assert!(matches!(pay(&bank.store, "a", true).await, Err(BankError::Declined)));
    let (template, request) = (RetryTemplate::default(), Idempotency::builder("pay").build().unwrap().request("b"));
    let lost = template
        .call()
        .execute_in_transaction(&bank.store, request, BankError::from, async |_, _| outside_gateway(true));
    assert!(matches!(lost.await, Err(BankError::Declined)));

    for key in ["a", "b"] {
        assert_eq!(pay(&bank.store, key, false).await.unwrap_err().refusal(), RetryError::InDoubt);
    }
    assert_eq!((bank.store.keys_in_doubt_async("pay").await.unwrap().len(), bank.receipts().await), (2, vec![]));
    assert_eq!(bank.store.settle_as_failed_async("pay", "a").await, Ok(Settlement::Made));
    assert_eq!((pay(&bank.store, "a", false).await.unwrap(), bank.receipts().await), (1, vec![1]));

    // A settlement can be corrected either way.
    assert_eq!(bank.store.settle_as_failed_async("pay", "b").await, Ok(Settlement::Made));
    assert_eq!(bank.store.settle_as_done_async("pay", "b", &7).await, Ok(Settlement::Made));
    assert_eq!(pay(&bank.store, "b", false).await.unwrap(), 7);
    assert_eq!(bank.store.settle_as_failed_async("pay", "b").await, Ok(Settlement::Made));
    assert_eq!((pay(&bank.store, "b", false).await.unwrap(), bank.receipts().await), (1, vec![1, 1]));
}

/// How a payment goes on once its request to the gateway is on its way.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Then {
    Fails,
    FailsInSql,
    Hangs,
    Panics,
    GivesTooMuch,
    Succeeds,
}

#[retryable(attempt_timeout = "2s", backoff(delay = 0), idempotent(key = key, store = store, name = "pay", wait = "1m", transaction = tx, fingerprint = None))]
async fn charge(store: SqlStore<Db>, key: String, then: Then, charges: Arc<AtomicU32>) -> Result<String, BankError> {
    book(&mut *tx, 1).await?;
    let lost = retrying!(in_doubt = BankError::Declined, async || -> Result<(), BankError> {
        charges.fetch_add(1, SeqCst);
        sleep(ms(if then == Then::Hangs { 3_600_000 } else { 20 })).await;
        assert_ne!(then, Then::Panics);
        Err(BankError::Declined)
    });
    match (lost.await, then) {
        (_, Then::FailsInSql) => Ok(sqlx::query_scalar("select name from nowhere").fetch_one(tx).await?),
        (_, Then::GivesTooMuch) => Ok("x".repeat(1 << 20)),
        (_, Then::Succeeds) => Ok("paid".to_owned()),
        (lost, _) => lost.map(|()| String::new()),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_duplicate_gets_in_between_the_rollback_and_the_doubt() {
    let bank = Bank::open(4).await;
    let stores = [bank.store.clone(), bank.other_store().await, bank.other_store().await];
    let ends = [Then::Fails, Then::FailsInSql, Then::Panics, Then::GivesTooMuch];
    for (number, then) in ends.repeat(4).into_iter().chain([Then::Hangs]).enumerate() {
        let charges = Arc::new(AtomicU32::new(0));
        let click = |store: &SqlStore<Db>| charge(store.clone(), number.to_string(), then, Arc::clone(&charges));
        let mut clicks: JoinSet<_> = stores.iter().cycle().take(12).map(click).collect();
        while clicks.join_next().await.is_some() {}
        assert_eq!(
            (click(&bank.store).await.unwrap_err().refusal(), charges.load(SeqCst)),
            (RetryError::InDoubt, 1),
            "{then:?}"
        );
    }
    assert_eq!(bank.receipts().await, [0; 0]);
}

#[tokio::test]
async fn a_call_that_is_dropped_leaves_its_doubt_and_one_that_succeeds_does_not() {
    let (bank, charges) = (Bank::open(2).await, Arc::new(AtomicU32::new(0)));
    let click = |key: &str, then| charge(bank.store.clone(), key.to_owned(), then, Arc::clone(&charges));
    let has_charged = async |count| {
        while charges.load(SeqCst) < count {
            sleep(ms(2)).await;
        }
    };
    let (template, request) = (RetryTemplate::default(), Idempotency::builder("pay").build().unwrap().request("b"));
    let by_template = template.call().execute_in_transaction(&bank.store, request, BankError::from, async |_tx, _| {
        charges.fetch_add(1, SeqCst);
        retrying!(in_doubt = [], async || -> Result<String, BankError> { pending().await }).await
    });
    tokio::select! { _ = click("a", Then::Hangs) => unreachable!(), () = has_charged(1) => {} }
    tokio::select! { _ = by_template => unreachable!(), () = has_charged(2) => {} }
    bank.store.flush_async().await.unwrap();
    assert_eq!(bank.numbers("select count(*) from retry_records").await, [2]);
    for key in ["a", "b"] {
        assert_eq!(click(key, Then::Succeeds).await.unwrap_err().refusal(), RetryError::InDoubt);
    }
    assert_eq!([click("c", Then::Succeeds).await.unwrap(), click("c", Then::Fails).await.unwrap()], ["paid"; 2]);
    assert_eq!((charges.load(SeqCst), bank.receipts().await), (3, vec![1]));
}

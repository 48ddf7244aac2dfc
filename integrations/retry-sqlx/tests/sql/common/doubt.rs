//! Keys in doubt.

use retry_runtime::{
    RetryError, RetryTemplate,
    idempotency::{Idempotency, Settlement},
    retryable, retrying,
};
use retry_sqlx::SqlStore;

use super::{Bank, Db, book};
use crate::BankError;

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
}

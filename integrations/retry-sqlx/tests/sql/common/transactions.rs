//! `transaction = tx`.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
};

use retry_runtime::{RetryError, RetryTemplate, StoreErrorKind, idempotency::Idempotency, retryable, retrying};
use retry_sqlx::SqlStore;
use tokio::{
    sync::Notify,
    task::{JoinHandle, JoinSet},
    time::sleep,
};

use super::{Bank, Db, book};
use crate::{BankError, ms};

#[retryable(max_attempts = 1, idempotent(key = key, store = store, name = "pay", wait = ms(wait), transaction = tx, fingerprint = None))]
pub async fn pay(store: &SqlStore<Db>, key: &str, receipt: i64, wait: u64) -> Result<i64, BankError> {
    Ok(book(tx, receipt).await?)
}

/// Starts a payment of the key "a" with the receipt 1, which holds its transaction open until it is told to go on.
pub async fn holder(store: &SqlStore<Db>) -> (JoinHandle<Result<i64, BankError>>, Arc<Notify>) {
    #[retryable(idempotent(key = "a", store = store, name = "pay", transaction = tx, fingerprint = None))]
    async fn hold(store: SqlStore<Db>, started: Arc<Notify>, go_on: Arc<Notify>) -> Result<i64, BankError> {
        book(&mut *tx, 1).await?;
        started.notify_one();
        go_on.notified().await;
        Ok(1)
    }
    let (started, go_on) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let task = tokio::spawn(hold(store.clone(), Arc::clone(&started), Arc::clone(&go_on)));
    started.notified().await;
    (task, go_on)
}

#[tokio::test]
async fn each_key_runs_once_and_stays_text() {
    let bank = Bank::open(1).await;
    let other = bank.other_store().await;
    let keys = ["a", "A", "a ", "a\0", "%", "'; drop table ledger; --", "é", &"k".repeat(1024)];
    for (receipt, key) in (1..).zip(keys) {
        assert_eq!(pay(&bank.store, key, receipt, 0).await.unwrap(), receipt);
        assert_eq!(pay(&other, key, 99, 0).await.unwrap(), receipt);
    }
    assert_eq!(bank.receipts().await, (1..=8).collect::<Vec<_>>());
    let refusal = pay(&bank.store, "", 9, 0).await.unwrap_err().refusal();
    assert!(matches!(refusal, RetryError::Store(error) if error.kind() == StoreErrorKind::InvalidKey));
}

#[tokio::test]
async fn a_key_is_for_one_fingerprint_until_it_expires() {
    let bank = Bank::open(2).await;
    let pay = async |key: &str, cents: i64, ttl: u64| {
        retrying!(
            idempotent(
                key = key,
                fingerprint = cents,
                ttl = ms(ttl),
                store = bank.store,
                name = "pay",
                transaction = tx
            ),
            async || -> Result<_, BankError> {
                if cents == 0 { Err(BankError::Declined) } else { Ok(book(tx, cents).await?) }
            }
        )
        .await
    };
    pay("kept", 0, u64::MAX).await.unwrap_err();
    pay("kept", 1, u64::MAX).await.unwrap();
    assert_eq!(pay("kept", 2, 1).await.unwrap_err().refusal(), RetryError::KeyReused);
    pay("brief", 3, 1).await.unwrap();
    sleep(ms(20)).await;
    assert_eq!([pay("brief", 4, 600_000).await.unwrap(), pay("brief", 4, 1).await.unwrap()], [4, 4]);
    assert_eq!(bank.receipts().await, [1, 3, 4]);
}

#[tokio::test]
async fn each_attempt_has_a_new_transaction() {
    #[retryable(attempt_timeout = "1s", backoff(delay = 0), context = ctx, idempotent(key = "a", store = store, name = "pay", transaction = tx))]
    async fn flaky(store: &SqlStore<Db>) -> Result<i64, BankError> {
        assert_eq!(ctx.idempotency_key(), Some("a"));
        match book(tx, ctx.attempt().into()).await? {
            1 => Err(BankError::Declined),
            2 => pending().await,
            receipt => Ok(receipt),
        }
    }
    let bank = Bank::open(1).await;
    assert_eq!((flaky(&bank.store).await.unwrap(), bank.receipts().await), (3, vec![3]));
}

#[tokio::test]
async fn a_call_that_fails_panics_or_is_cancelled_leaves_nothing_and_its_key_is_free_at_once() {
    #[retryable(max_attempts = 1, idempotent(key = key, store = store, name = "pay", transaction = tx))]
    async fn fail(store: SqlStore<Db>, key: &str) -> Result<i64, BankError> {
        book(tx, 1).await?;
        assert_ne!(key, "panic");
        Err(BankError::Declined)
    }
    let bank = Bank::open(2).await;
    assert!(matches!(fail(bank.store.clone(), "error").await, Err(BankError::Declined)));
    assert_eq!(pay(&bank.other_store().await, "error", 2, 0).await.unwrap(), 2);

    assert!(tokio::spawn(fail(bank.store.clone(), "panic")).await.unwrap_err().is_panic());
    assert_eq!(pay(&bank.store, "panic", 3, 0).await.unwrap(), 3);

    let (task, _) = holder(&bank.store).await;
    task.abort();
    task.await.unwrap_err();
    assert_eq!(pay(&bank.store, "a", 4, 0).await.unwrap(), 4);
    assert_eq!(bank.receipts().await, [2, 3, 4]);
}

#[tokio::test]
async fn a_result_that_cannot_be_stored_is_rolled_back_and_not_retried() {
    let (bank, attempts) = (Bank::open(1).await, AtomicU32::new(0));
    let huge = retrying!(
        idempotent(key = "a", fingerprint = None, store = bank.store, name = "pay", transaction = tx),
        async || -> Result<_, BankError> {
            attempts.fetch_add(1, SeqCst);
            book(tx, 1).await?;
            Ok("x".repeat(1 << 20))
        }
    );
    let refusal = huge.await.unwrap_err().refusal();
    assert!(matches!(&refusal, RetryError::Store(error) if error.kind() == StoreErrorKind::InvalidRecord), "{refusal}");
    assert_eq!(
        (attempts.load(SeqCst), pay(&bank.store, "a", 2, 0).await.unwrap(), bank.receipts().await),
        (1, 2, vec![2])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn two_hundred_duplicates_on_five_connections_all_get_the_result() {
    let bank = Bank::open(5).await;
    let (holder, go_on) = holder(&bank.store).await;
    assert_eq!(pay(&bank.store, "a", 2, 0).await.unwrap_err().refusal(), RetryError::InProgress);

    let stores = [bank.store.clone(), bank.other_store().await];
    let duplicates = |wait| {
        let stores = stores.iter().cloned().cycle().take(400);
        stores.map(move |store| async move { pay(&store, "a", 2, wait).await.unwrap() }).collect::<JoinSet<_>>()
    };
    let waiting = duplicates(60_000);
    sleep(ms(500)).await;
    // The waiters have left the pool's other connections free.
    assert_eq!(bank.receipts().await, [0; 0]);
    go_on.notify_one();
    assert_eq!((holder.await.unwrap().unwrap(), waiting.join_all().await), (1, vec![1; 400]));

    // Replays do not take each other for holders.
    assert_eq!((duplicates(0).join_all().await, bank.receipts().await), (vec![1; 400], vec![1]));
}

#[tokio::test]
async fn a_template_does_the_same() {
    let bank = Bank::open(2).await;
    let (store, settings) = (bank.store.clone(), Idempotency::builder("pay").lease(ms(10)).build().unwrap());
    let by_template = tokio::spawn(async move {
        let template = RetryTemplate::default();
        let (call, last) = (template.call(), &String::from("2"));
        call.execute_in_transaction(&store, settings.request("a"), BankError::from, |mut tx, ctx| async move {
            let receipt = book(&mut tx, ctx.attempt().into()).await?;
            sleep(ms(50)).await;
            if receipt.to_string() == *last { Ok(receipt) } else { Err(BankError::Declined) }
        })
        .await
    });
    assert_eq!(by_template.await.unwrap().unwrap(), 2);
    assert_eq!((pay(&bank.store, "a", 9, 0).await.unwrap(), bank.receipts().await), (2, vec![2]));
}

#[tokio::test]
async fn the_store_may_be_a_shared_field_of_a_mutable_self() {
    struct Shop {
        store: Arc<SqlStore<Db>>,
        runs: i64,
    }
    impl Shop {
        #[retryable(when = retry_sqlx::is_transient, idempotent(key = order.as_str(), store = self.store, name = "pay", transaction = tx, fingerprint = None))]
        async fn pay(&mut self, order: String) -> anyhow::Result<(String, i64)> {
            self.runs += 1;
            Ok((order, book(tx, self.runs).await?))
        }
    }
    let bank = Bank::open(1).await;
    let mut shop = Shop { store: Arc::new(bank.store.clone()), runs: 0 };
    for _ in 0..2 {
        assert_eq!(shop.pay("a".into()).await.unwrap(), ("a".to_owned(), 1));
    }
}

#[tokio::test]
async fn a_body_that_ends_its_own_transaction_gets_no_record_and_is_not_retried() {
    #[retryable(backoff(delay = 0), idempotent(key = "a", store = store, name = "pay", transaction = tx))]
    async fn careless(store: &SqlStore<Db>) -> Result<i64, BankError> {
        book(&mut *tx, 1).await?;
        sqlx::query("rollback").execute(&mut *tx).await?;
        Ok(2)
    }
    let bank = Bank::open(1).await;
    assert!(careless(&bank.store).await.unwrap_err().refusal().to_string().contains("has ended its transaction"));
    assert_eq!((pay(&bank.store, "a", 3, 0).await.unwrap(), bank.receipts().await), (3, vec![3]));
}

#[tokio::test]
async fn a_body_cannot_commit_without_its_record() {
    #[retryable(max_attempts = 1, idempotent(key = "a", store = store, name = "pay", transaction = tx, fingerprint = None))]
    async fn careless(store: &SqlStore<Db>, script: &'static str, ignores_errors: bool) -> Result<i64, BankError> {
        book(&mut *tx, 1).await?;
        let ran = sqlx::raw_sql(script).execute(tx).await;
        Ok(if ignores_errors { 1 } else { ran.map(|_| 1)? })
    }
    let bank = Bank::open(1).await;
    for script in ["commit", "end; insert into ledger values (0, 2)"] {
        for ignores_errors in [false, true] {
            careless(&bank.store, script, ignores_errors).await.unwrap_err();
        }
    }
    careless(&bank.store, "begin; insert into ledger values (0, 2); commit", false).await.unwrap_err();
    assert_eq!((pay(&bank.store, "a", 3, 0).await.unwrap(), bank.receipts().await), (3, vec![3]));
}

#[tokio::test]
async fn waiting_is_no_attempt_and_the_waiter_runs_if_the_holder_fails() {
    #[retryable(max_attempts = 1, attempt_timeout = "1s", context = ctx, idempotent(key = "a", store = store, name = "pay", wait = "1m", transaction = tx))]
    async fn patient(store: &SqlStore<Db>) -> Result<i64, BankError> {
        Ok(book(tx, (10 + ctx.attempt()).into()).await?)
    }
    let bank = Bank::open(2).await;
    let (holder, _) = holder(&bank.store).await;
    let (receipt, ()) = tokio::join!(patient(&bank.store), async {
        sleep(ms(1500)).await;
        holder.abort();
    });
    assert_eq!((receipt.unwrap(), bank.receipts().await), (11, vec![11]));
}

#[tokio::test]
async fn flush_waits_for_a_transaction() {
    let bank = Bank::open(2).await;
    let (_holder, go_on) = holder(&bank.store).await;
    assert!(bank.store.flush_within_async(ms(50)).await.unwrap_err().to_string().contains("1 of the calls"));
    go_on.notify_one();
    bank.store.flush_async().await.unwrap();
    assert_eq!(bank.receipts().await, [1]);
}

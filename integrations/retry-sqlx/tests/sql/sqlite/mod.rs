//! SQLite, in a file.

#[path = "../common/mod.rs"]
mod common;

use retry_runtime::{retryable, retrying};
use retry_sqlx::SqlStore;
use sqlx::{ConnectOptions, Connection, SqlitePool, sqlite::SqliteConnectOptions};
use tokio::task::JoinSet;

use self::common::{
    Bank, book,
    transactions::{holder, pay},
};
use crate::{BankError, ms};

type Db = sqlx::Sqlite;

pub struct Database(tempfile::TempDir);

impl Database {
    async fn start() -> Self {
        let this = Self(tempfile::tempdir().unwrap());
        let options: SqliteConnectOptions = this.url().parse().unwrap();
        options.create_if_missing(true).pragma("journal_mode", "wal").connect().await.unwrap().close().await.unwrap();
        this
    }

    fn url(&self) -> String {
        format!("sqlite://{}", self.0.path().join("bank.db").display())
    }
}

#[tokio::test]
async fn a_busy_database_is_retried() {
    #[retryable(
        when = retry_sqlx::is_transient,
        before_retry = |_| if let Some(writer) = writer.take() { writer.commit().await.unwrap() },
        backoff(delay = 0),
        context = ctx,
        idempotent(key = "a", store = store, name = "pay", transaction = tx, fingerprint = None),
    )]
    async fn pay(store: &SqlStore<Db>, writer: &mut Option<sqlx::Transaction<'static, Db>>) -> anyhow::Result<i64> {
        Ok(book(tx, ctx.attempt().into()).await?)
    }
    let bank = Bank::open(2).await;
    let impatient = bank.database.url().parse::<SqliteConnectOptions>().unwrap().busy_timeout(ms(0));
    let store = SqlStore::new(SqlitePool::connect_with(impatient).await.unwrap());
    let mut writer = Some(bank.pool.begin_with("begin immediate").await.unwrap());
    assert_eq!(pay(&store, &mut writer).await.unwrap(), 2);
}

#[tokio::test]
async fn a_body_that_ignores_the_end_of_its_transaction_gets_no_record() {
    let bank = Bank::open(1).await;
    let careless = async || {
        retrying!(
            max_attempts = 1,
            idempotent(key = "a", store = bank.store, fingerprint = None, name = "pay", transaction = tx),
            async || -> Result<_, BankError> {
                let receipt = book(&mut *tx, 1).await?;
                sqlx::query("insert or rollback into accounts values (0, 0)").execute(tx).await.unwrap_err();
                Ok(receipt)
            }
        )
        .await
    };
    for _ in 0..2 {
        assert!(careless().await.unwrap_err().to_string().contains("has ended its transaction"));
    }
    assert_eq!((bank.receipts().await, bank.numbers("select count(*) from retry_records").await), (vec![], vec![0]));
}

#[tokio::test]
async fn after_a_rollback_of_its_own_a_body_can_write_nothing() {
    #[retryable(max_attempts = 1, idempotent(key = "a", store = store, name = "pay", transaction = tx))]
    async fn careless(store: &SqlStore<Db>) -> Result<i64, BankError> {
        sqlx::query("rollback").execute(&mut *tx).await?;
        Ok(book(tx, 1).await?)
    }
    let bank = Bank::open(1).await;
    careless(&bank.store).await.unwrap_err();
    bank.run("insert into ledger values (0, 2)").await;
    assert_eq!(bank.receipts().await, [2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_database_that_is_one_connections_alone_serves_leases() {
    #[retryable(idempotent(key = "a", store = store, name = "pay", fingerprint = None), in_doubt = [])]
    async fn pay(store: &SqlStore<Db>, receipt: i64) -> Result<i64, BankError> {
        Ok(receipt)
    }
    let pool = sqlx::pool::PoolOptions::new().max_connections(1).connect_with(SqliteConnectOptions::new());
    let store = SqlStore::new(pool.await.unwrap());
    store.migrate().await.unwrap();
    assert_eq!([pay(&store, 1).await.unwrap(), pay(&store, 2).await.unwrap()], [1, 1]);
}

#[tokio::test]
async fn another_key_queues_for_as_long_as_the_pool_would_wait() {
    let bank = Bank::open(1).await;
    let pool = sqlx::pool::PoolOptions::new().acquire_timeout(ms(1000)).connect(&bank.database.url()).await;
    let store = SqlStore::new(pool.unwrap());
    let _holding = holder(&store).await;
    assert!(matches!(pay(&store, "b", 2, 0).await, Err(BankError::Database(sqlx::Error::PoolTimedOut))));
}

#[tokio::test]
async fn a_statement_that_is_cut_off_is_rolled_back_when_it_ends() {
    #[retryable(max_attempts = 1, attempt_timeout = "50ms", idempotent(key = "a", store = store, name = "pay", transaction = tx))]
    async fn slow(store: &SqlStore<Db>) -> Result<i64, BankError> {
        const COUNT: &str =
            "with recursive n(i) as (select 1 union all select i + 1 from n where i < 1000000) select max(i) from n";
        book(&mut *tx, 1).await?;
        sqlx::query(COUNT).execute(tx).await?;
        std::future::pending().await
    }
    let bank = Bank::open(2).await;
    assert_eq!(slow(&bank.store).await.unwrap_err().refusal(), retry_runtime::RetryError::AttemptTimedOut);
    assert_eq!((pay(&bank.store, "a", 2, 0).await.unwrap(), bank.receipts().await), (2, vec![2]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_of_new_keys_shares_its_commits_and_none_is_refused() {
    #[retryable(idempotent(key = order, store = store, name = "pay"), in_doubt = [])]
    async fn pay(store: SqlStore<Db>, order: u32) -> Result<u32, BankError> {
        Ok(order)
    }
    const ORDERS: u32 = 2000;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("shop.db");
    let store = SqlStore::new(SqlitePool::connect(&format!("sqlite://{}?mode=rwc", file.display())).await.unwrap());
    store.migrate().await.unwrap();

    let calls: JoinSet<_> = (0..ORDERS).map(|order| pay(store.clone(), order)).collect();
    let refusals: Vec<_> = calls.join_all().await.into_iter().filter_map(Result::err).collect();
    assert!(refusals.is_empty(), "{} are refused: {}", refusals.len(), refusals[0]);
    store.flush_async().await.unwrap();
    // In the default journal mode, the file's header counts the commits.
    let commits = u32::from_be_bytes(std::fs::read(file).unwrap()[24..28].try_into().unwrap());
    assert!(commits < ORDERS / 2, "{commits} commits");
}

#[tokio::test(flavor = "multi_thread")]
async fn duplicates_of_one_key_share_a_turn_between_two_transactions() {
    #[retryable(idempotent(key = "b", store = store, name = "pay"), in_doubt = [])]
    async fn leased(store: SqlStore<Db>) -> Result<i64, BankError> {
        Ok(7)
    }
    #[retryable(idempotent(key = "c", store = store, name = "pay", transaction = _tx))]
    async fn endless(store: SqlStore<Db>) -> Result<i64, BankError> {
        std::future::pending().await
    }
    let bank = Bank::open(3).await;
    leased(bank.store.clone()).await.unwrap();
    bank.store.flush_async().await.unwrap();
    let (_first, go_on) = holder(&bank.store).await;
    let duplicates: JoinSet<_> = (0..20).map(|_| leased(bank.store.clone())).collect();
    let _second = tokio::spawn(endless(bank.store.clone()));
    tokio::time::sleep(ms(1000)).await;
    go_on.notify_one();
    assert!(duplicates.join_all().await.into_iter().all(|receipt| receipt.is_ok_and(|receipt| receipt == 7)));
}

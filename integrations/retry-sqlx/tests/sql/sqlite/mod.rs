//! SQLite, in a file.

#[path = "../common/mod.rs"]
mod common;

use retry_runtime::{retryable, retrying};
use retry_sqlx::SqlStore;
use sqlx::{ConnectOptions, Connection, SqlitePool, sqlite::SqliteConnectOptions};

use self::common::{Bank, book};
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
            idempotent(key = "a", store = bank.store, name = "pay", transaction = tx),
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
async fn a_body_that_commits_by_itself_fails_its_attempt_but_has_its_record() {
    #[retryable(max_attempts = 1, idempotent(key = "a", store = store, name = "pay", transaction = tx))]
    async fn careless(store: &SqlStore<Db>) -> Result<i64, BankError> {
        let receipt = book(&mut *tx, 1).await?;
        sqlx::query("commit").execute(tx).await?;
        Ok(receipt)
    }
    let bank = Bank::open(1).await;
    assert!(matches!(careless(&bank.store).await, Err(BankError::Database(_))));
    assert_eq!((careless(&bank.other_store().await).await.unwrap(), bank.receipts().await), (1, vec![1]));
}

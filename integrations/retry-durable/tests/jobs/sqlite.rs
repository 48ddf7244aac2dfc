//! SQLite, through a plain `SqlitePool::connect`.

// The database makes no difference to those that are not in `common`.
#[path = "breakers.rs"]
mod breakers;
#[path = "common/mod.rs"]
mod common;
#[path = "postponing.rs"]
mod postponing;

use retry_durable::{JobError, Jobs, retryable};
use sqlx::{PgConnection, Row, SqliteConnection, SqlitePool};

use self::common::Site;
use crate::Fault;

type Db = sqlx::Sqlite;

/// How this database takes a JSON text, and gives one.
const JSON_IN: &str = "jsonb({})";
const JSON_OUT: &str = "json";
const MINUTES_AGO: &str = "datetime('now', '-{} minutes', 'subsec')";

struct Database(tempfile::TempDir);

#[allow(clippy::unused_self, reason = "it has the methods of the other database")]
impl Database {
    async fn start() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn url(&self) -> String {
        format!("sqlite://{}?mode=rwc", self.0.path().join("jobs.db").display())
    }

    async fn restart(&self) {}
}

#[tokio::test]
async fn a_handler_for_the_other_database_is_refused() {
    #[retryable(durable(name = "book", transaction = _tx))]
    async fn book(_tx: &mut PgConnection) -> Result<(), Fault> {
        Ok(())
    }
    let jobs = Jobs::new(SqlitePool::connect("sqlite::memory:").await.unwrap());
    jobs.migrate().await.unwrap();
    jobs.enqueue(book()).await.unwrap();
    let error = jobs.worker().add(book_handler()).run_to_end().await.unwrap_err();
    assert!(matches!(&error, JobError::Misconfigured(cause) if cause.contains("of PostgreSQL")), "{error}");
}

#[tokio::test]
async fn a_body_that_ends_its_transaction_writes_nothing_and_is_retried() {
    #[retryable(durable(name = "book", transaction = tx), context = ctx)]
    async fn book(tx: &mut SqliteConnection) -> Result<(), Fault> {
        if let Some(ending) = ["commit", "rollback"].get(ctx.attempt() as usize - 1) {
            let _may_be_refused = sqlx::query(*ending).execute(&mut *tx).await;
        }
        let _fails_outside = sqlx::query("insert into ledger values ($1)").bind(ctx.attempt()).execute(tx).await;
        Ok(())
    }
    let site = Site::open().await;
    site.run([book()], book_handler()).await;
    assert_eq!((site.counts().await, site.ledger().await), ([0, 0, 1, 0, 0], vec![3]));
}

#[tokio::test]
async fn rivers_scheduler_reads_only_the_jobs_that_are_due() {
    let pool = SqlitePool::connect("sqlite::memory:").await.unwrap();
    Jobs::new(pool.clone()).migrate().await.unwrap();
    let plan = "explain query plan select id, unique_key from river_job \
        where state IN ('retryable', 'scheduled') and scheduled_at <= '2000' order by priority, scheduled_at, id limit 9";
    let step: String = sqlx::query(plan).fetch_one(&pool).await.unwrap().get("detail");
    assert!(step.contains("retry_durable_waiting (state=? AND scheduled_at<?)"), "{step}");
}

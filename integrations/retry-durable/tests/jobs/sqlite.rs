//! SQLite, through a plain `SqlitePool::connect`.

#[path = "common/mod.rs"]
mod common;

use retry_durable::{JobError, Jobs, retryable};
use sqlx::{PgConnection, Row, SqlitePool};

use crate::Fault;

type Db = sqlx::Sqlite;

/// How this database takes a JSON text, and gives one.
const JSON_IN: &str = "jsonb({})";
const JSON_OUT: &str = "json";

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
async fn rivers_scheduler_reads_only_the_jobs_that_are_due() {
    let pool = SqlitePool::connect("sqlite::memory:").await.unwrap();
    Jobs::new(pool.clone()).migrate().await.unwrap();
    let plan = "explain query plan select id, unique_key from river_job \
        where state IN ('retryable', 'scheduled') and scheduled_at <= '2000' order by priority, scheduled_at, id limit 9";
    let step: String = sqlx::query(plan).fetch_one(&pool).await.unwrap().get("detail");
    assert!(step.contains("retry_durable_waiting (state=? AND scheduled_at<?)"), "{step}");
}

//! `transaction = tx`: the job completes in the transaction that its body writes to.

use std::{ops::DerefMut, time::Duration};

use retry_sqlx::__private::{BEFORE_BODY, CommitGuard, Driver, has_ended_early};
use sqlx::{AssertSqlSafe, Executor};

use crate::database::{Backend, Pool};

/// What a job's body gets from its worker: a connection in a transaction, or with `()` nothing.
#[diagnostic::on_unimplemented(
    message = "a worker cannot pass a `&mut {Self}` as a job's transaction",
    note = "write `&mut SqliteConnection`, or `&mut PgConnection` with the feature `postgres` of retry-durable"
)]
pub trait Supplied: Sized + Send + 'static {
    type Transaction: Send;
    /// The database that it needs, by sqlx's name.
    const DATABASE: Option<&'static str>;

    /// `limit` is the attempt's.
    fn begin(pool: &Pool, limit: Duration) -> impl Future<Output = sqlx::Result<Self::Transaction>> + Send;
    fn roll_back(transaction: Self::Transaction) -> impl Future<Output = ()> + Send;
}

pub trait Connection: Supplied<Transaction: DerefMut<Target = Self>> {
    /// Whether a body that has failed has left its transaction, and so may have written outside it.
    fn has_ended_early(&mut self) -> impl Future<Output = bool> + Send;
    /// Says whether this `run` still had the job, and so has committed.
    fn complete(transaction: Self::Transaction, job: i64, run: i64) -> impl Future<Output = sqlx::Result<bool>> + Send;
}

impl Supplied for () {
    type Transaction = ();
    const DATABASE: Option<&'static str> = None;

    async fn begin(_: &Pool, _: Duration) -> sqlx::Result<()> {
        Ok(())
    }

    async fn roll_back((): ()) {}
}

pub struct Guarded<DB: sqlx::Database> {
    /// It is dropped first, so that the connection's next user can commit.
    guard: CommitGuard,
    transaction: sqlx::Transaction<'static, DB>,
}

impl<DB: sqlx::Database> std::ops::Deref for Guarded<DB> {
    type Target = DB::Connection;

    fn deref(&self) -> &DB::Connection {
        &self.transaction
    }
}

impl<DB: sqlx::Database> DerefMut for Guarded<DB> {
    fn deref_mut(&mut self) -> &mut DB::Connection {
        &mut self.transaction
    }
}

impl<DB: Backend + Driver> Guarded<DB> {
    async fn begin(pool: &Pool, statements: &str) -> sqlx::Result<Self> {
        let pool = DB::pool_in(pool).ok_or(sqlx::Error::PoolClosed)?;
        let mut transaction = pool.begin_with(AssertSqlSafe(format!("{statements}; {BEFORE_BODY}"))).await?;
        Ok(Self { guard: DB::forbid_commit(&mut transaction).await?, transaction })
    }

    async fn roll_back(self) {
        drop(self.guard);
        // A rollback waits behind a statement that is still running. That transaction can never commit, so it may end later.
        let _ends_by_itself = tokio::time::timeout(Duration::from_secs(1), self.transaction.rollback()).await;
    }
}

// The statements are text with nothing in it but integers of our own, so that each step is one round trip.

#[cfg(feature = "sqlite")]
impl Supplied for sqlx::SqliteConnection {
    type Transaction = Guarded<sqlx::Sqlite>;
    const DATABASE: Option<&'static str> = Some("SQLite");

    async fn begin(pool: &Pool, _: Duration) -> sqlx::Result<Self::Transaction> {
        Guarded::begin(pool, sqlx::Sqlite::SQL.begin).await
    }

    async fn roll_back(transaction: Self::Transaction) {
        transaction.roll_back().await;
    }
}

#[cfg(feature = "sqlite")]
impl Connection for sqlx::SqliteConnection {
    async fn has_ended_early(&mut self) -> bool {
        has_ended_early::<sqlx::Sqlite>(self).await
    }

    async fn complete(mut guarded: Self::Transaction, job: i64, run: i64) -> sqlx::Result<bool> {
        const COMPLETE: &str = "update river_job set state = 'completed', finalized_at = datetime('now', 'subsec'), \
            metadata = jsonb_set(metadata, '$.retry_ended', $2) where id = $1 and state = 'running'";
        // A body that has ended its transaction has lost the savepoint too.
        guarded.transaction.execute("release retry_body").await?;
        let Guarded { guard, mut transaction } = guarded;
        drop(guard);
        if sqlx::query(COMPLETE).bind(job).bind(run).execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        transaction.commit().await.map(|()| true)
    }
}

#[cfg(feature = "postgres")]
impl Supplied for sqlx::PgConnection {
    type Transaction = Guarded<sqlx::Postgres>;
    const DATABASE: Option<&'static str> = Some("PostgreSQL");

    /// The server ends the session of a worker that has frozen, whose locks would hold up the next attempt.
    async fn begin(pool: &Pool, limit: Duration) -> sqlx::Result<Self::Transaction> {
        let (begin, millis) =
            (sqlx::Postgres::SQL.begin, limit.as_millis().saturating_add(1000).min(i32::MAX.unsigned_abs().into()));
        let statements = format!(
            "{begin}; select set_config('idle_in_transaction_session_timeout', '{millis}', true) \
            where current_setting('idle_in_transaction_session_timeout') = '0'"
        );
        Guarded::begin(pool, &statements).await
    }

    async fn roll_back(transaction: Self::Transaction) {
        transaction.roll_back().await;
    }
}

#[cfg(feature = "postgres")]
impl Connection for sqlx::PgConnection {
    async fn has_ended_early(&mut self) -> bool {
        has_ended_early::<sqlx::Postgres>(self).await
    }

    /// From here on the transaction has the job's row, which River's own writes wait for. So it may idle only briefly.
    async fn complete(mut guarded: Self::Transaction, job: i64, run: i64) -> sqlx::Result<bool> {
        let (after_body, restore) =
            (sqlx::Postgres::SQL.after_body.unwrap_or_default(), retry_sqlx::__private::RESTORE_BODY_SETTINGS);
        let statements = format!(
            "{after_body}; set local idle_in_transaction_session_timeout = '3s'; \
            update river_job set state = 'completed', finalized_at = statement_timestamp(), \
                metadata = jsonb_set(metadata, '{{retry_ended}}', '{run}') where id = {job} and state = 'running' \
                returning id, {restore}"
        );
        let rows = guarded.transaction.fetch_all(sqlx::raw_sql(AssertSqlSafe(statements))).await?;
        if rows.last().is_none_or(|row| sqlx::Row::try_get::<i64, _>(row, "id").is_err()) {
            return Ok(false);
        }
        guarded.transaction.commit().await.map(|()| true)
    }
}

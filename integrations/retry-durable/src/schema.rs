//! The tables: River's, with a trigger and an index of our own.

use retry_runtime::retryable;

use crate::{
    database::{Pool, on_pool},
    error::JobError,
};

const SQLITE: &str = include_str!("../schema/sqlite_v1.sql");
const POSTGRES: &str = include_str!("../schema/postgres_v1.sql");

/// River takes no lock, so of the processes that migrate at once all but one fail, and then find the work done.
#[retryable(
    when = |error| !matches!(error, JobError::Database(error) if error.as_database_error().is_none()),
    max_attempts = 12,
    backoff(delay = 20, multiplier = 2, max_delay = 500, random = true),
)]
pub(crate) async fn migrate(pool: &Pool) -> Result<(), JobError> {
    let migrated = match pool {
        #[cfg(feature = "sqlite")]
        Pool::Sqlite(pool) => {
            // The mode stays with the file. In any other, a reader and a writer keep each other out.
            sqlx::query("pragma journal_mode = wal").execute(pool).await?;
            riverqueue::migrate::SqliteMigrator::new(pool.clone()).migrate_up().await
        }
        #[cfg(feature = "postgres")]
        Pool::Postgres(pool) => riverqueue::migrate::PostgresMigrator::new(pool.clone()).migrate_up().await,
    };
    migrated.map_err(|error| {
        let cause = std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default();
        JobError::Misconfigured(format!("the tables of jobs cannot be made: {error} {cause}"))
    })?;
    if !is_complete(pool).await? {
        let script = pool.pick(SQLITE, POSTGRES);
        on_pool!(pool, |pool| sqlx::raw_sql(script).execute(pool).await.map(drop))?;
    }
    Ok(())
}

/// The trigger is made last.
pub(crate) async fn is_complete(pool: &Pool) -> sqlx::Result<bool> {
    let count = pool.pick(
        "select count(*) from sqlite_schema where name = 'retry_durable_fence'",
        "select count(*) from pg_trigger where tgname = 'retry_durable_fence' and tgrelid = to_regclass('river_job')",
    );
    Ok(pool.number(count, None).await? > 0)
}

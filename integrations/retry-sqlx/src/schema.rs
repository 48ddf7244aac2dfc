//! Looking after the table: making it, and deleting what has expired.

use crate::{dialect::Dialect, store::SqlStore, swap::on_one_session, table::PURGED_AT_ONCE};

const VERSION: i64 = 1;

impl<DB: Dialect> SqlStore<DB> {
    /// Makes the tables unless they exist. Any number of processes may run it at once, and at each start.
    ///
    /// # Errors
    ///
    /// If the database fails, or its tables are of a later version than this release knows.
    pub async fn migrate(&self) -> sqlx::Result<()> {
        // Tables that exist need neither a lock nor the right to create any.
        let mut connection = self.table.pool.acquire().await?;
        if on_one_session!(&mut connection, |session| is_migrated::<DB>(session))? {
            return Ok(());
        }
        drop(connection);
        let _turn = self.table.turn().await?;
        let mut transaction = self.table.pool.begin_with(DB::SQL.begin_migration).await?;
        if !is_migrated::<DB>(&mut transaction).await? {
            DB::run_script(&mut transaction, DB::SQL.schema).await?;
        }
        transaction.commit().await
    }

    /// Deletes the records that have expired, a thousand at a time, and gives their number. A store also
    /// deletes a thousand that expired over an hour ago at each 500th new key. An expired record counts as absent whether or not it has been deleted.
    ///
    /// # Errors
    ///
    /// If the database fails. The batches before that stay deleted.
    pub async fn purge_expired(&self) -> sqlx::Result<u64> {
        let mut total = 0;
        loop {
            let deleted = self.table.purge(0).await?;
            total += deleted;
            if deleted < PURGED_AT_ONCE.into() {
                return Ok(total);
            }
        }
    }
}

async fn is_migrated<DB: Dialect>(connection: &mut DB::Connection) -> sqlx::Result<bool> {
    if DB::number(connection, DB::SQL.count_schemas).await? == 0 {
        return Ok(false);
    }
    match DB::number(connection, "select cast(coalesce(max(version), 0) as bigint) from retry_schema").await? {
        VERSION => Ok(true),
        other => {
            let message =
                format!("`retry_schema` has version {other}, and this retry-sqlx knows only version {VERSION}");
            Err(sqlx::Error::Configuration(message.into()))
        }
    }
}

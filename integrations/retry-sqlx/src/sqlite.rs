//! SQLite.

use std::sync::Arc;

use sqlx::{Connection, Sqlite, SqliteConnection, SqlitePool};

use crate::dialect::{
    Batched, CommitGuard, Dialect, Driver, OwnedSwap, Session, Statements, Value, driver_methods, statements,
};

impl Dialect for Sqlite {}

impl Driver for Sqlite {
    const HAS_ONE_WRITER: bool = true;
    const SQL: Statements = statements! {
        now: "unixepoch('subsec') * 1000",
        expiry: "cast(unixepoch('subsec') * 1000 as integer) + $3",
        is_replicated: "true",
        schema: include_str!("../schema/sqlite_v1.sql"),
        // A transaction that asked for the write lock only later could not wait for it.
        begin_migration: "begin immediate",
        count_schemas: "select count(*) from sqlite_schema where name = 'retry_schema'",
        begin: "begin immediate",
        // It needs no lifetime, since SQLite would gain nothing by an expiry that is set early.
        claim: "insert into retry_records (key, record, expires_at) values ($1, x'', 0) \
            on conflict (key) do update set record = x'' where expires_at <= unixepoch('subsec') * 1000 \
            returning 0, x''",
        after_body: None,
        undo_body: "rollback to savepoint retry_body",
        // Some errors make SQLite roll back by itself. If the body has ignored one, this finds no row.
        complete: "update retry_records set record = $2, expires_at = cast(unixepoch('subsec') * 1000 as integer) + $3 \
            where key = $1 and record = x'' and length($4) = 0",
        purge: "delete from retry_records where key in \
            (select key from retry_records where expires_at <= unixepoch('subsec') * 1000 - $2 limit $1)",
    };

    driver_methods!(lifetime: i64::from);

    /// A database in memory may be one connection's alone.
    fn is_shared(pool: &SqlitePool) -> bool {
        pool.connect_options().get_filename().is_file()
    }

    fn may_change_session(_: &SqliteConnection) -> bool {
        false
    }

    /// The hook turns each commit into a rollback, those of single statements after a rollback too.
    async fn forbid_commit(connection: &mut SqliteConnection) -> sqlx::Result<CommitGuard> {
        let guard = Arc::new(());
        let watch = Arc::downgrade(&guard);
        connection.lock_handle().await?.set_commit_hook(move || watch.strong_count() == 0);
        Ok(Some(guard))
    }

    async fn swap_all(connection: &mut SqliteConnection, swaps: &[Arc<OwnedSwap>]) -> sqlx::Result<Vec<Batched>> {
        let (mut transaction, mut answers) = (connection.begin_with(Self::SQL.begin).await?, Vec::new());
        for swap in swaps {
            answers.push(swap.try_on::<Self>(&mut transaction).await?.map_or(Batched::Locked, Batched::Answered));
        }
        transaction.commit().await.map(|()| answers)
    }

    /// There is no server to ask. The transaction ends once its statement has.
    async fn terminate(_: &SqlitePool, _: &Session, _: bool) -> sqlx::Result<()> {
        Ok(())
    }
}

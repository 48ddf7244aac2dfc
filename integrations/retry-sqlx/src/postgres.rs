//! PostgreSQL.

use std::time::Duration;

use sqlx::{ConnectOptions, Connection, PgPool, Postgres, postgres::types::PgInterval};

use crate::{
    dialect::{Dialect, Driver, Session, Statements, Value, driver_methods, statements},
    store::SqlStore,
};

/// The isolation level of the transactions that a [`SqlStore`] begins.
///
/// ```
/// use retry_sqlx::{Isolation, SqlStore};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> sqlx::Result<()> {
/// let pool = sqlx::PgPool::connect_lazy("postgres://localhost/shop")?;
/// let store = SqlStore::new(pool).with_isolation(Isolation::Serializable);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isolation {
    /// PostgreSQL's own default.
    ReadCommitted,
    /// One snapshot for the whole transaction.
    RepeatableRead,
    /// As if the transactions ran one after another. Some fail, with an error that is [transient](crate::is_transient).
    Serializable,
}

impl SqlStore<Postgres> {
    /// Sets the isolation level for `transaction = tx`. By default it is the database's.
    #[must_use]
    pub fn with_isolation(mut self, level: Isolation) -> Self {
        self.begin = match level {
            Isolation::ReadCommitted => "begin isolation level read committed",
            Isolation::RepeatableRead => "begin isolation level repeatable read",
            Isolation::Serializable => "begin isolation level serializable",
        };
        self
    }
}

impl Dialect for Postgres {}

impl Driver for Postgres {
    const HAS_ONE_WRITER: bool = false;
    const SQL: Statements = statements! {
        now: "statement_timestamp()",
        expiry: "statement_timestamp() + $3",
        schema: include_str!("../schema/postgres_v1.sql"),
        begin_migration: "begin isolation level read committed; select pg_advisory_xact_lock(hashtext('retry_schema'))",
        count_schemas: "select count(*) from pg_class where relname = 'retry_schema' and pg_table_is_visible(oid)",
        begin: "begin",
        // The primary key is what keeps two holders apart. The advisory lock only saves the second from waiting on it.
        // The transaction's number goes as bytes, since sqlx lacks its type, and casts through text are slow.
        claim: "insert into retry_records (key, record, expires_at) \
            select $1, '', statement_timestamp() + $2 \
            where pg_try_advisory_xact_lock(hashtextextended(encode($1, 'hex'), 'retry_records'::regclass::oid::bigint)) \
            on conflict (key) do update set record = '', expires_at = excluded.expires_at \
            where retry_records.expires_at <= statement_timestamp() or retry_records.record = '' \
            returning pg_backend_pid(), xid8send(pg_current_xact_id())",
        // An `update` would read the index, and under `serializable` that makes calls with other keys fail each other.
        complete: "insert into retry_records (key, record, expires_at) \
            select $1, $2, statement_timestamp() + $3 \
            where xid8send(pg_current_xact_id()) = $4 \
            on conflict (key) do update \
            set record = excluded.record, expires_at = greatest(retry_records.expires_at, excluded.expires_at)",
        purge: "delete from retry_records where key = any (array (select key from retry_records \
            where expires_at <= statement_timestamp() limit $1 for update skip locked))",
    };

    driver_methods!(lifetime: |millis: i64| PgInterval { months: 0, days: 0, microseconds: millis.saturating_mul(1000) });

    /// It takes a new connection, since the pool may have no other. Both numbers must match, so no later transaction is hit.
    async fn terminate(pool: &PgPool, (process, transaction): &Session) -> sqlx::Result<()> {
        // `backend_xid` has only the last four of the eight bytes.
        const TERMINATE: &str = "select pg_terminate_backend(pid) from pg_stat_activity \
            where pid = $1 and xidsend(backend_xid) = substring($2 from 5)";
        let mut connection = pool.connect_options().connect().await?;
        // The signal only starts the session's end, so this asks until it has gone.
        while sqlx::query(TERMINATE).bind(process).bind(transaction).fetch_optional(&mut connection).await?.is_some() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        connection.close().await
    }
}

//! PostgreSQL.

use std::{sync::Arc, time::Duration};

use retry_runtime::idempotency::Swapped;
use sqlx::{Connection, PgConnection, PgPool, Postgres, postgres::types::PgInterval};

use crate::{
    dialect::{
        Batched, CommitGuard, Dialect, Driver, OwnedSwap, Session, Statements, Value, driver_methods, statements,
    },
    lane::connect_beside,
    store::SqlStore,
};

/// Begins a transaction that cannot commit until `after_body` has run, and notes the role and the path that it began with.
///
/// A cursor `with hold` is read at the commit, and this one fails to. That needs no trigger, and so no change to the tables.
macro_rules! begin {
    ($mode:literal) => {
        concat!(
            "begin ",
            $mode,
            "; declare retry_commit_guard no scroll cursor with hold for select cast(reason as integer) ",
            "from unnest(array['the body must not commit, since its key would have no record']) as reason; ",
            "select set_config('retry.role', current_setting('role'), true), ",
            "set_config('retry.path', current_setting('search_path'), true)",
        )
    };
}

/// Two expressions that bring back the body's settings until the commit, for its deferred triggers.
macro_rules! restore_body_settings {
    () => {
        "set_config('search_path', current_setting('retry.body_path'), true), set_config('role', current_setting('retry.body_role'), true)"
    };
}

/// The same, for retry-durable.
pub const RESTORE_BODY_SETTINGS: &str = restore_body_settings!();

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
            Isolation::ReadCommitted => begin!("isolation level read committed"),
            Isolation::RepeatableRead => begin!("isolation level repeatable read"),
            Isolation::Serializable => begin!("isolation level serializable"),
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
        // A commit can be seen before a synchronous standby has it, if its wait was ended. Locking the row is a write, so the
        // reader's own commit waits until the standby has all that came before.
        is_replicated: "(current_setting('synchronous_standby_names') = '' \
            or exists (select from retry_records where key = $1 for key share))",
        schema: include_str!("../schema/postgres_v1.sql"),
        begin_migration: "begin isolation level read committed; select pg_advisory_xact_lock(hashtext('retry_schema'))",
        count_schemas: "select count(*) from pg_class where relname = 'retry_schema' and pg_table_is_visible(oid)",
        begin: begin!(""),
        // The primary key is what keeps two holders apart. The advisory lock only saves the second from waiting on it.
        // The transaction's number goes as bytes, since sqlx lacks its type, and casts through text are slow.
        claim: "insert into retry_records (key, record, expires_at) \
            select $1, '', statement_timestamp() + $2 \
            where pg_try_advisory_xact_lock(hashtextextended(encode($1, 'hex'), 'retry_records'::regclass::oid::bigint)) \
            on conflict (key) do update set record = '', expires_at = excluded.expires_at \
            where retry_records.expires_at <= statement_timestamp() or retry_records.record = '' \
            returning pg_backend_pid(), xid8send(pg_current_xact_id())",
        // The first settings are restored for the session, since a body may have set its own without `local`.
        after_body: Some("close retry_commit_guard; \
            select set_config('retry.body_role', current_setting('role'), true), \
                set_config('retry.body_path', current_setting('search_path'), true); \
            select set_config('role', current_setting('retry.role'), false), \
                set_config('search_path', current_setting('retry.path'), false)"),
        // A rollback does not open a cursor again.
        undo_body: "rollback to savepoint retry_body; close all; declare retry_commit_guard cursor for select",
        // An `update` would read the index, and under `serializable` that makes calls with other keys fail each other.
        complete: concat!("insert into retry_records (key, record, expires_at) \
            select $1, $2, statement_timestamp() + $3 \
            where xid8send(pg_current_xact_id()) = $4 \
            on conflict (key) do update \
            set record = excluded.record, expires_at = greatest(retry_records.expires_at, excluded.expires_at) \
            returning ", restore_body_settings!()),
        purge: "delete from retry_records where key = any (array (select key from retry_records \
            where expires_at <= statement_timestamp() - $2 limit $1 for update skip locked))",
    };

    driver_methods!(lifetime: |millis: i64| PgInterval { months: 0, days: 0, microseconds: millis.saturating_mul(1000) });

    fn is_shared(_: &PgPool) -> bool {
        true
    }

    fn may_change_session(connection: &PgConnection) -> bool {
        connection.cached_statements_size() == 0
    }

    async fn forbid_commit(_: &mut PgConnection) -> sqlx::Result<CommitGuard> {
        Ok(None)
    }

    async fn swap_all(connection: &mut PgConnection, swaps: &[Arc<OwnedSwap>]) -> sqlx::Result<Vec<Batched>> {
        // A locked row is passed over, so that it holds up no other. The upsert only ever updates, and always by the index.
        const SWAP_ALL: &str = "with given as ( \
                select * from unnest($1::bytea[], $2::bytea[], $3::bytea[], $4::bigint[]) \
                with ordinality as given (key, expected, record, millis, place)), \
            accepted as (select given.* from given, lateral (select from retry_records \
                where key = given.key and record = given.expected and expires_at > statement_timestamp() \
                for no key update skip locked) as locked), \
            deleted as (delete from retry_records where key = any (array (select key from accepted where record is null)) \
                and exists (select from accepted where record is null)), \
            written as (insert into retry_records (key, record, expires_at) \
                select key, record, statement_timestamp() + millis * interval '1 millisecond' from accepted where record is not null \
                on conflict (key) do update set record = excluded.record, expires_at = excluded.expires_at) \
            select accepted.place is not null, (select record from retry_records where accepted.place is null \
                and key = given.key and length(record) > 0 and expires_at > statement_timestamp()) \
            from given left join accepted using (place) order by place";
        let rows: Vec<(bool, Option<Vec<u8>>)> = sqlx::query_as(SWAP_ALL)
            .bind(swaps.iter().map(|swap| swap.key.as_bytes()).collect::<Vec<_>>())
            .bind(swaps.iter().map(|swap| swap.expected.as_slice()).collect::<Vec<_>>())
            .bind(swaps.iter().map(|swap| swap.replacement.as_deref()).collect::<Vec<_>>())
            .bind(swaps.iter().map(|swap| swap.millis).collect::<Vec<_>>())
            .fetch_all(connection)
            .await?;
        let answer = |(swap, (is_made, current)): (&Arc<OwnedSwap>, (_, Option<_>))| {
            let unanswered = if current.is_some() { Batched::Locked } else { Batched::Absent };
            if is_made { Some(Swapped::Done) } else { swap.answer_if_unmade(current) }
                .map_or(unanswered, Batched::Answered)
        };
        Ok(swaps.iter().zip(rows).map(answer).collect())
    }

    /// It takes a new connection, since the pool may have no other. Both numbers must match, so no later transaction is hit.
    ///
    /// A session that is running its `COMMIT` is left alone. Ending its wait for a standby would not undo the commit.
    async fn terminate(pool: &PgPool, (process, transaction): &Session, has_sent_commit: bool) -> sqlx::Result<()> {
        // `backend_xid` has only the last four of the eight bytes.
        const TERMINATE: &str = "select pg_terminate_backend(pid) from pg_stat_activity \
            where pid = $1 and xidsend(backend_xid) = substring($2 from 5) and (not $3 or state like 'idle in transaction%')";
        let mut connection = connect_beside(pool).await?;
        // The signal only starts the session's end, so this asks until it has gone. A transaction sees the sessions only once.
        loop {
            let mut asking = connection.begin().await?;
            let query = sqlx::query(TERMINATE).bind(process).bind(transaction).bind(has_sent_commit);
            let has_gone = query.fetch_optional(&mut *asking).await?.is_none();
            asking.commit().await?;
            if has_gone {
                return connection.close().await;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

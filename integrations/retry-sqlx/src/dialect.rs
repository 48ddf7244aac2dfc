//! What differs between the databases. Each statement is a constant, and keys and records are only ever bound to it.

use std::sync::Arc;

use retry_runtime::idempotency::Swapped;
use sqlx::{Database, Pool};

/// A database that a [`SqlStore`](crate::SqlStore) can use: `Postgres` or `Sqlite`, each under its feature. This trait
/// is sealed.
pub trait Dialect: Database + Driver {}

/// One parameter of a statement.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Bytes(&'a [u8]),
    Number(i64),
    /// A record's lifetime.
    Millis(i64),
}

/// A swap that can be handed to another task.
#[derive(Clone)]
pub struct OwnedSwap {
    pub(crate) key: String,
    pub(crate) expected: Vec<u8>,
    pub(crate) accepts_absent: bool,
    pub(crate) replacement: Option<Vec<u8>>,
    pub(crate) millis: i64,
}

/// What a batch has made of one swap.
#[derive(Clone)]
pub enum Batched {
    Answered(Swapped),
    /// Another statement has its row, as when a save crosses a renewal.
    Locked,
    /// Its row has to be inserted, which could wait behind a transaction.
    Absent,
}

/// While this lives, a body cannot commit its transaction.
pub type CommitGuard = Option<Arc<()>>;

/// The statements, whose parameters are the key, a record, its lifetime, and the record that is expected.
pub struct Statements {
    pub(crate) schema: &'static str,
    /// Begins a transaction in which no other process migrates.
    pub(crate) begin_migration: &'static str,
    /// Counts the tables named `retry_schema`.
    pub(crate) count_schemas: &'static str,
    pub begin: &'static str,
    /// Takes the key and a lifetime. If the key is free, writes an empty record under it and gives a row: a [`Session`].
    pub(crate) claim: &'static str,
    /// Undoes what the body has done to the session, as far as `complete` needs that, and lets the transaction commit.
    pub after_body: Option<&'static str>,
    /// Undoes the body's writes, and `after_body` too if that has run.
    pub(crate) undo_body: &'static str,
    /// Replaces that empty record, if the transaction is still the one that the fourth parameter names.
    pub(crate) complete: &'static str,
    pub(crate) read: &'static str,
    /// Gives the keys between its first two parameters in order, each with the start of its record and whether that is live.
    /// The third is how many bytes of each record, and the fourth how many keys.
    pub(crate) scan: &'static str,
    pub(crate) write_if_absent_or_expected: &'static str,
    pub(crate) write_if_expected: &'static str,
    /// Its second parameter is the record that is expected.
    pub(crate) delete_if_expected: &'static str,
    /// Deletes as many records as its first parameter says, of those that expired longer ago than its second.
    pub(crate) purge: &'static str,
}

/// Makes the statements that differ only in how they say "now" and "`$3` after now".
///
/// An empty record counts as absent. It is a claim that a body has committed by itself, which version 0.1 let it do.
macro_rules! statements {
    (now: $now:literal, expiry: $expiry:literal, is_replicated: $is_replicated:literal, $($name:ident: $own:expr,)*) => {
        $crate::dialect::Statements {
            read: concat!("select record from retry_records where key = $1 and length(record) > 0 and expires_at > ", $now, " and ", $is_replicated),
            scan: concat!(
                "select key, substr(record, 1, $3), expires_at > ", $now,
                " from retry_records where key > $1 and key < $2 order by key limit $4",
            ),
            write_if_absent_or_expected: concat!(
                "insert into retry_records (key, record, expires_at) values ($1, $2, ", $expiry, ") ",
                "on conflict (key) do update set record = excluded.record, expires_at = excluded.expires_at ",
                "where retry_records.record = $4 or length(retry_records.record) = 0 or retry_records.expires_at <= ", $now,
            ),
            write_if_expected: concat!(
                "update retry_records set record = $2, expires_at = ", $expiry,
                " where key = $1 and record = $4 and length(record) > 0 and expires_at > ", $now,
            ),
            delete_if_expected: concat!(
                "delete from retry_records where key = $1 and record = $2 and length(record) > 0 and expires_at > ", $now,
            ),
            $($name: $own,)*
        }
    };
}
pub(crate) use statements;

/// Which of the server's sessions has a transaction open, and the bytes that name that transaction.
pub type Session = (i32, Vec<u8>);

/// A key, the start of its record, and whether that has yet to expire.
pub type ScannedRow = (Vec<u8>, Option<Vec<u8>>, bool);

/// The few ways in which the store calls sqlx. Code that is generic over the database would need a dozen bounds for each.
#[doc(hidden)]
pub trait Driver: Database {
    const SQL: Statements;
    /// Whether only one transaction can write at a time.
    const HAS_ONE_WRITER: bool;

    /// Whether a connection from outside `pool` reaches the same database.
    fn is_shared(pool: &Pool<Self>) -> bool;

    /// Whether a pooler could give the next statement's two exchanges to different sessions.
    fn may_change_session(connection: &Self::Connection) -> bool;

    /// Keeps the body from committing, unless `begin` has seen to that.
    fn forbid_commit(connection: &mut Self::Connection) -> impl Future<Output = sqlx::Result<CommitGuard>> + Send;

    /// Makes swaps in one commit. Their keys differ, unless there is one writer.
    fn swap_all(
        connection: &mut Self::Connection,
        swaps: &[Arc<OwnedSwap>],
    ) -> impl Future<Output = sqlx::Result<Vec<Batched>>> + Send;

    /// Gives the number of rows that have changed.
    fn change(
        connection: &mut Self::Connection,
        sql: &'static str,
        values: &[Value<'_>],
    ) -> impl Future<Output = sqlx::Result<u64>> + Send;

    fn read(connection: &mut Self::Connection, key: &str)
    -> impl Future<Output = sqlx::Result<Option<Vec<u8>>>> + Send;

    fn scan(
        connection: &mut Self::Connection,
        between: [&[u8]; 2],
        record_bytes: i32,
        limit: i64,
    ) -> impl Future<Output = sqlx::Result<Vec<ScannedRow>>> + Send;

    fn claim(
        connection: &mut Self::Connection,
        key: &str,
        millis: i64,
    ) -> impl Future<Output = sqlx::Result<Option<Session>>> + Send;

    fn number(connection: &mut Self::Connection, sql: &'static str) -> impl Future<Output = sqlx::Result<i64>> + Send;

    fn run_script(
        connection: &mut Self::Connection,
        sql: &'static str,
    ) -> impl Future<Output = sqlx::Result<()>> + Send;

    /// Ends a transaction whose own connection does not answer.
    fn terminate(
        pool: &Pool<Self>,
        session: &Session,
        has_sent_commit: bool,
    ) -> impl Future<Output = sqlx::Result<()>> + Send;
}

/// The methods of [`Driver`] that read the same for every database.
///
/// `lifetime` makes the database's own value from milliseconds.
macro_rules! driver_methods {
    (lifetime: $lifetime:expr) => {
        async fn change(
            connection: &mut Self::Connection,
            sql: &'static str,
            values: &[Value<'_>],
        ) -> sqlx::Result<u64> {
            let query = values.iter().fold(sqlx::query(sql), |query, value| match *value {
                Value::Bytes(bytes) => query.bind(bytes),
                Value::Number(number) => query.bind(number),
                Value::Millis(millis) => query.bind($lifetime(millis)),
            });
            Ok(query.execute(connection).await?.rows_affected())
        }

        async fn read(connection: &mut Self::Connection, key: &str) -> sqlx::Result<Option<Vec<u8>>> {
            Ok(sqlx::query_scalar(Self::SQL.read).bind(key.as_bytes()).fetch_all(connection).await?.pop())
        }

        async fn scan(
            connection: &mut Self::Connection,
            [after, before]: [&[u8]; 2],
            record_bytes: i32,
            limit: i64,
        ) -> sqlx::Result<Vec<$crate::dialect::ScannedRow>> {
            let scan = sqlx::query_as(Self::SQL.scan).bind(after).bind(before).bind(record_bytes).bind(limit);
            scan.fetch_all(connection).await
        }

        async fn claim(connection: &mut Self::Connection, key: &str, millis: i64) -> sqlx::Result<Option<Session>> {
            // `fetch_optional` would leave the statement unfinished, and could miss an error at its end.
            let claim = sqlx::query_as(Self::SQL.claim).bind(key.as_bytes()).bind($lifetime(millis));
            Ok(claim.fetch_all(connection).await?.pop())
        }

        async fn number(connection: &mut Self::Connection, sql: &'static str) -> sqlx::Result<i64> {
            sqlx::query_scalar(sql).fetch_one(connection).await
        }

        async fn run_script(connection: &mut Self::Connection, sql: &'static str) -> sqlx::Result<()> {
            sqlx::Executor::execute(connection, sqlx::raw_sql(sql)).await.map(drop)
        }
    };
}
pub(crate) use driver_methods;

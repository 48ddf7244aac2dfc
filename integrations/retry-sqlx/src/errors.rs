//! Which of sqlx's errors are worth a retry, and what they are to a store.

use std::{error::Error, io, iter};

use retry_runtime::{AsError, RetryError, StoreError, StoreErrorKind, idempotency::is_under_transaction};
use sqlx::error::DatabaseError;

/// No more causes than this are read, in case they form a circle.
const MAX_DEPTH: usize = 32;
pub(crate) const READ_ONLY: &str = "25006";

/// Whether `error` may pass, and a retry cannot write twice.
///
/// That is so of a serialization failure, a deadlock, a busy or read-only database, and a connection that could not be made. A
/// connection that is [lost](is_connection_lost) may have committed first, so it counts only under `transaction = tx`, where the
/// next attempt finds out.
///
/// It takes any error with sqlx's among its causes, `anyhow::Error` and `Box<dyn Error>` included. Any `io::Error` of the
/// network counts, since `#[error(transparent)]` shows no more of sqlx's.
///
/// ```
/// use retry_runtime::retryable;
///
/// #[retryable(when = retry_sqlx::is_transient, backoff(delay = "20ms", multiplier = 2, jitter = full))]
/// async fn answer(pool: &sqlx::SqlitePool) -> sqlx::Result<i64> {
///     sqlx::query_scalar("select 42").fetch_one(pool).await
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> sqlx::Result<()> {
/// assert_eq!(answer(&sqlx::SqlitePool::connect("sqlite::memory:").await?).await?, 42);
/// assert!(!retry_sqlx::is_transient(&sqlx::Error::RowNotFound));
/// # Ok(())
/// # }
/// ```
pub fn is_transient<Shape>(error: &(impl AsError<Shape> + ?Sized)) -> bool {
    match trouble_in(error.error_with_causes()) {
        Trouble::Conflict | Trouble::NoConnection => true,
        Trouble::LostConnection => is_under_transaction(),
        Trouble::Lasting => false,
    }
}

/// Whether the connection has failed, or could not be made. What was sent may have committed, so this is for reads.
///
/// ```
/// use retry_runtime::retryable;
/// use retry_sqlx::{is_connection_lost, is_transient};
///
/// #[retryable(when = |error| is_transient(error) || is_connection_lost(error))]
/// async fn balance(pool: &sqlx::PgPool, account: i64) -> sqlx::Result<i64> {
///     sqlx::query_scalar("select cents from accounts where id = $1").bind(account).fetch_one(pool).await
/// }
///
/// let reset = sqlx::Error::Io(std::io::ErrorKind::ConnectionReset.into());
/// assert!(is_connection_lost(&reset) && !is_transient(&reset));
/// ```
pub fn is_connection_lost<Shape>(error: &(impl AsError<Shape> + ?Sized)) -> bool {
    matches!(trouble_in(error.error_with_causes()), Trouble::NoConnection | Trouble::LostConnection)
}

#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    /// The database has turned the statement down, for now.
    Conflict,
    /// The statement has not reached a session that could run it.
    NoConnection,
    /// The statement may have run.
    LostConnection,
    Lasting,
}

fn trouble_in(error: &(dyn Error + 'static)) -> Trouble {
    let causes = iter::successors(Some(error), |&cause| cause.source());
    causes.take(MAX_DEPTH).find_map(trouble_of_cause).unwrap_or(Trouble::Lasting)
}

/// `#[error(transparent)]` hides a `sqlx::Error` and shows only its source, so those are known here too.
fn trouble_of_cause(cause: &(dyn Error + 'static)) -> Option<Trouble> {
    if let Some(error) = cause.downcast_ref::<sqlx::Error>() {
        return match error {
            // A server that has shut down has removed its Unix socket, and one whose backlog is full says `EAGAIN`.
            sqlx::Error::Io(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::WouldBlock) => {
                Some(Trouble::NoConnection)
            }
            sqlx::Error::Database(_) | sqlx::Error::Io(_) => None,
            sqlx::Error::PoolTimedOut => Some(Trouble::NoConnection),
            _ => Some(Trouble::Lasting),
        };
    }
    if let Some(error) = cause.downcast_ref::<Box<dyn DatabaseError>>() {
        return Some(trouble_of_reply(&**error));
    }
    if let Some(error) = cause.downcast_ref::<io::Error>() {
        return Some(trouble_of_network(error));
    }
    matches!(cause.downcast_ref(), Some(RetryError::AttemptTimedOut)).then_some(Trouble::LostConnection)
}

fn trouble_of_network(error: &io::Error) -> Trouble {
    use io::ErrorKind as Kind;
    match error.kind() {
        Kind::ConnectionRefused | Kind::AddrNotAvailable | Kind::WouldBlock => Trouble::NoConnection,
        Kind::ConnectionReset
        | Kind::ConnectionAborted
        | Kind::BrokenPipe
        | Kind::UnexpectedEof
        | Kind::TimedOut
        | Kind::HostUnreachable
        | Kind::NetworkUnreachable
        | Kind::NetworkDown => Trouble::LostConnection,
        // std gives a failed DNS lookup no kind of its own.
        _ if error.to_string().starts_with("failed to lookup address") => Trouble::NoConnection,
        _ => Trouble::Lasting,
    }
}

/// PostgreSQL's codes have five characters, and SQLite's are shorter numbers.
fn trouble_of_reply(error: &dyn DatabaseError) -> Trouble {
    let code = error.code().unwrap_or_default();
    match &*code {
        _ if matches!(sqlite_code(&code), Some(5 | 6)) => Trouble::Conflict,
        // A serialization failure, a deadlock, a lock's timeout, and a server that a failover has left read-only.
        "40001" | "40P01" | "55P03" | READ_ONLY => Trouble::Conflict,
        // Too many connections, a server that starts, a refused connection, and one that has been closed for being idle.
        "53300" | "57P03" | "08001" | "08004" | "25P03" | "57P05" => Trouble::NoConnection,
        "57P01" | "57P02" | "08000" | "08003" | "08006" | "08007" => Trouble::LostConnection,
        "08P01" => trouble_of_pooler(error.message()),
        _ => Trouble::Lasting,
    }
}

/// PgBouncer has this one code for all its errors, and PostgreSQL has it for a wrong number of parameters.
fn trouble_of_pooler(message: &str) -> Trouble {
    const NO_SERVER: [&str; 5] = [
        "no more connections",
        "query_wait_timeout",
        "client_login_timeout",
        "cannot connect",
        "login has been failing",
    ];
    const LOST_SERVER: [&str; 5] =
        ["server conn crashed", "server shutting down", "query timeout", "idle transaction timeout", "connect failed"];
    match [NO_SERVER, LOST_SERVER].map(|texts| texts.iter().any(|text| message.contains(text))) {
        [true, _] => Trouble::NoConnection,
        [_, true] => Trouble::LostConnection,
        _ => Trouble::Lasting,
    }
}

/// The low byte is the primary code.
fn sqlite_code(code: &str) -> Option<u32> {
    code.parse::<u32>().ok().filter(|_| code.len() < 5).map(|code| code & 0xff)
}

pub(crate) fn has_code(error: &sqlx::Error, expected: &str) -> bool {
    error.as_database_error().and_then(DatabaseError::code).is_some_and(|code| code == expected)
}

pub(crate) fn is_serialization_failure(error: &sqlx::Error) -> bool {
    has_code(error, "40001")
}

/// Whether the database has turned a statement down. A session that it ends may have committed just before.
pub(crate) fn is_refusal(error: &sqlx::Error) -> bool {
    let ends_session = |code: &str| code.len() == 5 && (code.starts_with("57P") || code.starts_with("08"));
    error.as_database_error().and_then(DatabaseError::code).is_some_and(|code| !ends_session(&code))
}

fn kind_of(error: &dyn DatabaseError) -> StoreErrorKind {
    let code = error.code().unwrap_or_default();
    match (&*code, sqlite_code(&code)) {
        _ if trouble_of_reply(error) != Trouble::Lasting => StoreErrorKind::Unavailable,
        ("53100", _) | (_, Some(13)) => StoreErrorKind::Full,
        ("28000" | "28P01" | "42501", _) | (_, Some(3 | 8)) => StoreErrorKind::Denied,
        ("3D000" | "42P01", _) => StoreErrorKind::Misconfigured,
        _ if error.message().starts_with("no such table") => StoreErrorKind::Misconfigured,
        _ => StoreErrorKind::Other,
    }
}

/// It keeps only text, since the details of a server's error can quote a key.
#[allow(clippy::needless_pass_by_value, reason = "it is for `map_err`")]
pub(crate) fn store_error(error: sqlx::Error) -> StoreError {
    let (kind, message) = match &error {
        sqlx::Error::Database(error) => (kind_of(&**error), error.message().to_owned()),
        sqlx::Error::Io(_) | sqlx::Error::PoolClosed => (StoreErrorKind::Unavailable, error.to_string()),
        sqlx::Error::PoolTimedOut => (StoreErrorKind::Overloaded, error.to_string()),
        _ => (StoreErrorKind::Other, error.to_string()),
    };
    StoreError::new(advice_on_missing_table(&error).unwrap_or(message)).with_kind(kind)
}

/// The same error, but that a missing `retry_records` says what to do.
pub(crate) fn with_advice(error: sqlx::Error) -> sqlx::Error {
    advice_on_missing_table(&error).map_or(error, |advice| sqlx::Error::Configuration(advice.into()))
}

fn advice_on_missing_table(error: &sqlx::Error) -> Option<String> {
    let error = error.as_database_error().filter(|error| kind_of(*error) == StoreErrorKind::Misconfigured)?;
    error.message().contains("retry_records").then(|| format!("{}; call `migrate` first", error.message()))
}

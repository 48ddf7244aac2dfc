//! Which of sqlx's errors are worth a retry, and what they are to a store.

use std::{error::Error, io, iter};

use retry_runtime::{AsError, RetryError, StoreError, StoreErrorKind};
use sqlx::error::DatabaseError;

/// No more causes than this are read, in case they form a circle.
const MAX_DEPTH: usize = 32;

/// Whether `error` comes from a serialization failure, a deadlock, a busy database, or a connection that has failed.
///
/// It takes any error with sqlx's among its causes, `anyhow::Error` and `Box<dyn Error>` included. Any `io::Error` of the
/// network counts, since `#[error(transparent)]` shows no more of sqlx's. A connection can fail
/// after its `COMMIT` has happened, so retry a write on this only under `transaction = tx`, or if it is safe to repeat.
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
    iter::successors(Some(error.error_with_causes()), |&cause| cause.source()).take(MAX_DEPTH).find_map(verdict)
        == Some(true)
}

/// `#[error(transparent)]` hides a `sqlx::Error` and shows only its source, so those are known here too.
fn verdict(cause: &(dyn Error + 'static)) -> Option<bool> {
    if let Some(error) = cause.downcast_ref::<sqlx::Error>() {
        return match error {
            // A server that has shut down has removed its Unix socket.
            sqlx::Error::Io(error) if error.kind() == io::ErrorKind::NotFound => Some(true),
            sqlx::Error::Database(_) | sqlx::Error::Io(_) => None,
            other => Some(matches!(other, sqlx::Error::PoolTimedOut)),
        };
    }
    if let Some(error) = cause.downcast_ref::<Box<dyn DatabaseError>>() {
        return Some(kind_of(&**error) == StoreErrorKind::Unavailable);
    }
    if let Some(error) = cause.downcast_ref::<io::Error>() {
        return Some(is_of_the_network(error));
    }
    matches!(cause.downcast_ref(), Some(RetryError::AttemptTimedOut)).then_some(true)
}

fn is_of_the_network(error: &io::Error) -> bool {
    use io::ErrorKind as Kind;
    matches!(
        error.kind(),
        Kind::ConnectionRefused
            | Kind::ConnectionReset
            | Kind::ConnectionAborted
            | Kind::BrokenPipe
            | Kind::UnexpectedEof
            | Kind::TimedOut
            | Kind::HostUnreachable
            | Kind::NetworkUnreachable
    )
}

pub(crate) fn is_serialization_failure(error: &sqlx::Error) -> bool {
    error.as_database_error().and_then(DatabaseError::code).is_some_and(|code| code == "40001")
}

/// Whether the database has turned a statement down. A session that it ends may have committed just before.
pub(crate) fn is_refusal(error: &sqlx::Error) -> bool {
    let ends_session = |code: &str| code.len() == 5 && (code.starts_with("57P") || code.starts_with("08"));
    error.as_database_error().and_then(DatabaseError::code).is_some_and(|code| !ends_session(&code))
}

/// `Unavailable` is what may pass by itself. PostgreSQL's codes have five characters, and SQLite's are shorter numbers.
fn kind_of(error: &dyn DatabaseError) -> StoreErrorKind {
    let code = error.code().unwrap_or_default();
    if code.len() < 5 {
        // The low byte is the primary code.
        return match code.parse::<u32>().map(|code| code & 0xff) {
            Ok(5 | 6) => StoreErrorKind::Unavailable,
            Ok(13) => StoreErrorKind::Full,
            Ok(3 | 8) => StoreErrorKind::Denied,
            _ if error.message().starts_with("no such table") => StoreErrorKind::Misconfigured,
            _ => StoreErrorKind::Other,
        };
    }
    match &*code {
        // A serialization failure, a deadlock, a lock's timeout, too many connections, and a server that stops or starts;
        // then a connection that has failed, and one that has been closed for being idle.
        "40001" | "40P01" | "55P03" | "53300" | "57P01" | "57P02" | "57P03" | "08000" | "08001" | "08003" | "08004"
        | "08006" | "08007" | "25P03" | "57P05" => StoreErrorKind::Unavailable,
        "53100" => StoreErrorKind::Full,
        "28000" | "28P01" | "42501" => StoreErrorKind::Denied,
        "3D000" | "42P01" => StoreErrorKind::Misconfigured,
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

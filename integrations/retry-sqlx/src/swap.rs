//! A compare-and-swap on one connection.

use std::time::Duration;

use retry_runtime::idempotency::{Swap, Swapped};

use crate::{
    dialect::{
        Dialect, OwnedSwap,
        Value::{Bytes, Millis},
    },
    errors::{READ_ONLY, has_code},
};

impl From<&Swap<'_>> for OwnedSwap {
    fn from(swap: &Swap<'_>) -> Self {
        Self {
            key: swap.key().to_owned(),
            expected: swap.expected().to_vec(),
            accepts_absent: swap.accepts(None),
            replacement: swap.replacement().map(<[u8]>::to_vec),
            millis: millis(swap.ttl()),
        }
    }
}

impl OwnedSwap {
    /// Gives `None` if the record has changed between the write and the read that explains its refusal.
    pub(crate) async fn try_on<DB: Dialect>(&self, connection: &mut DB::Connection) -> sqlx::Result<Option<Swapped>> {
        let (key, expected) = (Bytes(self.key.as_bytes()), Bytes(&self.expected));
        let changed = if let Some(record) = &self.replacement {
            let sql = if self.accepts_absent { DB::SQL.write_if_absent_or_expected } else { DB::SQL.write_if_expected };
            DB::change(connection, sql, &[key, Bytes(record), Millis(self.millis), expected]).await?
        } else {
            DB::change(connection, DB::SQL.delete_if_expected, &[key, expected]).await?
        };
        if changed > 0 {
            return Ok(Some(Swapped::Done));
        }
        Ok(self.answer_if_unmade(DB::read(connection, &self.key).await?))
    }

    /// The answer to a swap that has changed nothing, unless `current` would have let it.
    pub(crate) fn answer_if_unmade(&self, current: Option<Vec<u8>>) -> Option<Swapped> {
        match current {
            Some(record) => (record != self.expected).then_some(Swapped::Refused(Some(record))),
            None if self.accepts_absent => self.replacement.is_none().then_some(Swapped::Done),
            None => Some(Swapped::Refused(None)),
        }
    }
}

/// It is rounded up, so that no record ends early.
pub(crate) fn millis(ttl: Duration) -> i64 {
    ttl.as_micros().div_ceil(1000).try_into().unwrap_or(i64::MAX)
}

/// Gives the result of `$statements`, which run on one session of the server's, and ends that session if it is read-only.
///
/// sqlx prepares a statement that it has not cached in an exchange of its own. A pooler may pick another session for the next
/// exchange, unless both are in a transaction. This is a macro since the future of an async closure cannot be required to be `Send`.
macro_rules! on_one_session {
    ($pooled:expr, |$connection:ident| $statements:expr) => {{
        let outer: &mut DB::Connection = $pooled;
        let result = if DB::may_change_session(outer) {
            async {
                let mut transaction = sqlx::Connection::begin(&mut *outer).await?;
                let $connection = &mut *transaction;
                let value = $statements.await?;
                transaction.commit().await.map(|()| value)
            }
            .await
        } else {
            let $connection = &mut *outer;
            $statements.await
        };
        $crate::swap::leave_if_read_only::<DB>(outer, result.as_ref().err()).await;
        result
    }};
}
pub(crate) use on_one_session;

/// A failover can leave a session on a server that takes no writes, where a new one would reach the primary. Says whether it had.
pub(crate) async fn leave_if_read_only<DB: Dialect>(
    connection: &mut DB::Connection,
    error: Option<&sqlx::Error>,
) -> bool {
    // The session is ended on the server, so that a pooler drops its own connection too.
    const LEAVE: &str =
        "rollback; select pg_terminate_backend(pg_backend_pid()) where current_setting('transaction_read_only')::bool";
    let is_read_only = error.is_some_and(|error| has_code(error, READ_ONLY));
    if is_read_only {
        let _ends_in_an_error = DB::run_script(connection, LEAVE).await;
    }
    is_read_only
}

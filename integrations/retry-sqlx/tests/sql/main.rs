//! retry-sqlx. The files in `common/` are compiled once for each database, and PostgreSQL's need the feature `test-server`.

#![allow(clippy::duplicate_mod, reason = "one suite runs against both databases")]

mod own_store;
#[cfg(feature = "test-server")]
mod postgres;
mod sqlite;

use std::time::Duration;

use retry_runtime::RetryError;

#[derive(Debug, thiserror::Error)]
enum BankError {
    #[error("declined")]
    Declined,
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    #[error("{0}")]
    Retry(#[from] RetryError),
}

impl BankError {
    #[track_caller]
    fn refusal(self) -> RetryError {
        if let Self::Retry(error) = self { error } else { panic!("{self:?} is not the runtime's") }
    }
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

//! retry-durable. The files in `common/` are compiled once for each database, and PostgreSQL's need the feature `test-server`.

#![allow(clippy::duplicate_mod, reason = "one suite runs against both databases")]
#![allow(clippy::unused_async, reason = "a durable function is async whether or not it awaits")]

#[path = "../../../../tests/support/listening.rs"]
mod listening;
#[cfg(feature = "test-server")]
mod postgres;
mod sqlite;

use std::time::Duration;

use retry_durable::RetryError;

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("busy")]
    Busy,
    #[error("slow down")]
    SlowDown,
    #[error("refused by https://api.example/?token=secret")]
    Refused,
    #[error("no answer")]
    NoAnswer,
    #[error("{0}")]
    Database(#[from] sqlx::Error),
    #[error("{0}")]
    Retry(#[from] RetryError),
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Waits for something that is sure to come, and fails the test if it has not after three minutes.
async fn eventually(what: &str, mut has_come: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !has_come().await {
            tokio::time::sleep(ms(50)).await;
        }
    };
    tokio::time::timeout(ms(180_000), waiting).await.unwrap_or_else(|_| panic!("still waiting until {what}"));
}

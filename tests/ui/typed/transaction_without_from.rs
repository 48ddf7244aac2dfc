use retry_runtime::{RetryError, retryable};
use retry_sqlx::SqlStore;

#[retryable(idempotent(key = order, store = store, name = "payment", transaction = tx))]
async fn pay(store: &SqlStore<sqlx::Sqlite>, order: u64) -> Result<u64, RetryError> {
    let _ = tx;
    Ok(order)
}

fn main() {}

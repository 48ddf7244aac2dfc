use retry_runtime::{
    StoreError,
    idempotency::{AsyncIdempotencyStore, Swap, Swapped},
    retryable,
};

pub struct Unwrapped;

impl AsyncIdempotencyStore for Unwrapped {
    async fn swap_async(&self, _: &Swap<'_>) -> Result<Swapped, StoreError> {
        Ok(Swapped::Done)
    }
}

#[retryable(idempotent(key = order, store = table, name = "pay"), repeatable = true)]
pub async fn pay(table: &Unwrapped, order: u32) -> std::io::Result<()> {
    Ok(())
}

#[retryable(idempotent(key = order, store = "redis://127.0.0.1", name = "pay"), repeatable = true)]
pub fn refund(order: u32) -> std::io::Result<()> {
    Ok(())
}

fn main() {}

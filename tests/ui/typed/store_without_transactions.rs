use retry_runtime::{idempotency::MemoryStore, retryable};

#[retryable(idempotent(key = 1, store = store, name = "pay", transaction = _tx))]
async fn pay(store: &MemoryStore) -> std::io::Result<()> {
    Ok(())
}

fn main() {}

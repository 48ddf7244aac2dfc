use retry_runtime::retryable;

#[retryable(stateful(key = 1), idempotent(key = 1, transaction = tx))]
fn sync() -> std::io::Result<()> {
    tx.execute()
}

#[retryable(in_doubt = (), idempotent(key = 1, store = store, name = "pay", lease = "5s", transaction = tx))]
async fn leased(store: ()) -> std::io::Result<()> {
    tx.execute()
}

fn main() {}

use retry_runtime::retryable;

#[retryable(stateful(), idempotent(ttl = 0, lease = "1ms"), repeatable = true)]
fn no_keys() -> Result<(), ()> {
    Ok(())
}

#[retryable(stateful(key = 1), timeout = 5000, budget = BUDGET)]
fn stateful() -> Result<(), ()> {
    Ok(())
}

#[retryable(idempotent(key = 1, store = STORE), repeatable = true, until = |_| true)]
fn idempotent() -> Result<(), ()> {
    Ok(())
}

fn main() {}

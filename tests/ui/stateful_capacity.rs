use retry_runtime::retryable;

#[retryable(stateful(key = 1, capacity = 0))]
fn empty() -> std::io::Result<()> {
    Ok(())
}

#[retryable(capacity = 100)]
fn misplaced() -> std::io::Result<()> {
    Ok(())
}

fn main() {}

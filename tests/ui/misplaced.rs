use retry_runtime::retryable;

#[retryable(delay = 1000, failures = 3, key = 1)]
fn outside() -> Result<(), ()> {
    Ok(())
}

#[retryable(backoff(max_attempts = 3))]
fn inside() -> Result<(), ()> {
    Ok(())
}

fn main() {}

use retry_runtime::retryable;

#[retryable(backoff(delay = -5, max_delay = -5, multiplier = -2, jitter = -0.5))]
fn negative() -> Result<(), ()> {
    Ok(())
}

fn main() {}

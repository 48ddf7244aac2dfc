use retry_runtime::retryable;

#[retryable(backoff(delay = 2000, max_delay = 1000))]
fn below_delay() -> Result<(), ()> {
    Ok(())
}

#[retryable(backoff(max_delay = 500))]
fn below_the_default() -> Result<(), ()> {
    Ok(())
}

fn main() {}

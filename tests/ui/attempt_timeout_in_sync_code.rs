use retry_runtime::retryable;

#[retryable(attempt_timeout = 500)]
fn blocking() -> Result<(), ()> {
    Ok(())
}

fn main() {}

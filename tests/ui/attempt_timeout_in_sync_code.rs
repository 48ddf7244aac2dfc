use retry_runtime::retryable;

#[retryable(attempt_timeout = "500ms")]
fn blocking() -> Result<(), ()> {
    Ok(())
}

fn main() {}

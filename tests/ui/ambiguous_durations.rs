use retry_runtime::retryable;

#[retryable(timeout = "1 5s", backoff(delay = "18446744073709551615s 1000ms", reset_after = "1month"))]
fn refused() -> Result<(), ()> {
    Ok(())
}

#[retryable(timeout = "9S", backoff(delay = "500MS"))]
fn accepted() -> Result<(), ()> {
    Ok(())
}

fn main() {}

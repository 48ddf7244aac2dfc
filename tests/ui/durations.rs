use retry_runtime::retryable;

#[retryable(backoff(delay = "5 parsecs"))]
fn bad_unit() -> Result<(), ()> {
    Ok(())
}

#[retryable(timeout = "5M")]
fn months() -> Result<(), ()> {
    Ok(())
}

#[retryable(backoff(delay = 500ms))]
fn unquoted() -> Result<(), ()> {
    Ok(())
}

#[retryable(backoff(delay = 1.5))]
fn fraction() -> Result<(), ()> {
    Ok(())
}

#[retryable(backoff(delay = 18446744073709551616))]
fn too_large() -> Result<(), ()> {
    Ok(())
}

#[retryable(timeout = 0, backoff(reset_after = 0))]
fn zero() -> Result<(), ()> {
    Ok(())
}

fn main() {}

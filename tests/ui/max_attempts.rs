use retry_runtime::retryable;

#[retryable(max_attempts = 0)]
fn zero() -> Result<(), ()> {
    Ok(())
}

#[retryable(max_attempts = -1)]
fn negative() -> Result<(), ()> {
    Ok(())
}

#[retryable(max_attempts = 4294967296)]
fn too_large() -> Result<(), ()> {
    Ok(())
}

#[retryable(max_attempts = "3")]
fn quoted() -> Result<(), ()> {
    Ok(())
}

#[retryable(max_retries = 3)]
fn retries() -> Result<(), ()> {
    Ok(())
}

fn main() {}

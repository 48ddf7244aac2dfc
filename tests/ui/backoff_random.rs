use retry_runtime::retryable;

#[retryable(backoff(delay = 100, random = true))]
fn fixed() -> Result<(), ()> {
    Ok(())
}

#[retryable(backoff(multiplier = 1, random = true))]
fn flat() -> Result<(), ()> {
    Ok(())
}

#[retryable(backoff(multiplier = 2, random = true, jitter = full))]
fn both() -> Result<(), ()> {
    Ok(())
}

#[retryable(backoff(jitter = 1.5))]
fn too_wide() -> Result<(), ()> {
    Ok(())
}

#[retryable(backoff(jitter = "lots"))]
fn unknown() -> Result<(), ()> {
    Ok(())
}

#[retryable(backoff(multiplier = 2, jitter = decorrelated))]
fn decorrelated() -> Result<(), ()> {
    Ok(())
}

fn main() {}

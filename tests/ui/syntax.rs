use retry_runtime::retryable;

#[retryable(backoff = 1000)]
fn assigned() -> Result<(), ()> {
    Ok(())
}

#[retryable(max_attempts(3))]
fn called() -> Result<(), ()> {
    Ok(())
}

#[retryable(stateful)]
fn bare() -> Result<(), ()> {
    Ok(())
}

#[retryable(max_attempts = 3 timeout = "5ms")]
fn no_comma() -> Result<(), ()> {
    Ok(())
}

#[retryable(3)]
fn no_key() -> Result<(), ()> {
    Ok(())
}

#[retryable(include = [])]
fn empty_list() -> Result<(), ()> {
    Ok(())
}

#[retryable(exclude = +)]
fn no_matcher() -> Result<(), ()> {
    Ok(())
}

fn main() {}

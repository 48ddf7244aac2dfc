use retry_runtime::retryable;

#[retryable(max_attempts = 2, max_attempts = 3, backoff(delay = 1, delay = 2))]
fn twice() -> Result<(), ()> {
    Ok(())
}

#[retryable(include = Error, value = Error)]
fn synonyms() -> Result<(), ()> {
    Ok(())
}

fn main() {}

use retry_runtime::retryable;

#[retryable(maxAttempts = 3, retryFor = Error, noRetryFor = Error, exceptionExpression = "x")]
fn java() -> Result<(), ()> {
    Ok(())
}

#[retryable(exclued = Error, backoff(multipler = 2, maxDelay = 5000))]
fn typo() -> Result<(), ()> {
    Ok(())
}

#[retryable(colour = 3, backoff(colour = 3))]
fn unknown() -> Result<(), ()> {
    Ok(())
}

fn main() {}

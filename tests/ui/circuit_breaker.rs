use retry_runtime::retryable;

#[retryable(circuit_breaker(failures = 0, min_calls = 5, open_timeout = 0))]
fn counts() -> Result<(), ()> {
    Ok(())
}

#[retryable(circuit_breaker(failure_rate = 50, failures = 3))]
fn rates() -> Result<(), ()> {
    Ok(())
}

fn main() {}

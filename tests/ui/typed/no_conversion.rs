use retry_runtime::retryable;

#[derive(Debug, thiserror::Error)]
#[error("declined")]
pub struct Declined;

#[retryable(circuit_breaker(failures = 3))]
pub fn pay() -> Result<(), Declined> {
    Err(Declined)
}

fn main() {}

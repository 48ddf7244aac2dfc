use retry_runtime::retryable;

#[retryable(max_attempts = attempts, backoff(delay = seconds))]
pub fn pay(attempts: f32, seconds: f64) -> Result<(), ()> {
    Err(())
}

fn main() {}

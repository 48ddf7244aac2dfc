use retry_runtime::{Throttle, retryable};

#[derive(Debug)]
struct Busy;

#[retryable(throttle = throttle)]
fn load(throttle: &Throttle) -> Result<(), Busy> {
    Ok(())
}

fn main() {}

use retry_runtime::retryable;

#[retryable(backoff(multiplier = 0.5))]
fn shrinks() -> Result<(), ()> {
    Ok(())
}

#[retryable(backoff(multiplier = f64::NAN))]
fn not_a_number() -> Result<(), ()> {
    Ok(())
}

#[retryable(backoff(multiplier = 1e999))]
fn infinite() -> Result<(), ()> {
    Ok(())
}

#[retryable(backoff(delay = 100, max_delay = 100, multiplier = 2))]
fn no_room() -> Result<(), ()> {
    Ok(())
}

#[retryable(backoff(delay = 0, multiplier = 2))]
fn from_zero() -> Result<(), ()> {
    Ok(())
}

#[retryable(backoff(delay = "1m", multiplier = 2))]
fn over_the_cap() -> Result<(), ()> {
    Ok(())
}

fn main() {}

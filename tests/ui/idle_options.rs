use retry_runtime::retryable;

#[retryable(retry_after_ok = |_| None, not_recoverable = Error, map_error = |_| ())]
fn idle() -> Result<(), ()> {
    Ok(())
}

#[retryable(max_retry_after = "1m")]
fn no_hint() -> Result<(), ()> {
    Ok(())
}

fn main() {}

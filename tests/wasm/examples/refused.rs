//! What cannot wait on this target. `refused.txt` has the errors with the `wasm` feature, and `refused_without_wasm.txt`
//! has them without.

use retry_runtime::retryable;

#[retryable]
pub fn blocks() -> Result<(), ()> {
    Ok(())
}

#[retryable(backoff(delay = 0), retry_after = |()| None, sleeper = gloo_timers::future::sleep)]
pub fn blocks_for_a_hint() -> Result<(), ()> {
    Ok(())
}

#[retryable]
pub async fn waits() -> Result<(), ()> {
    Ok(())
}

#[retryable(backoff(delay = 0), timeout = "1s")]
pub fn reads_the_clock() -> Result<(), ()> {
    Ok(())
}

#[retryable(backoff(delay = 0))]
pub fn needs_nothing() -> Result<(), ()> {
    Ok(())
}

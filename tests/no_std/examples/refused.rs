//! What needs `std`. `refused.txt` has the errors.

#![no_std]
#![allow(unused_variables, reason = "the bodies are replaced by errors")]

use retry_runtime::retryable;

#[retryable]
pub fn no_timer() -> Result<(), ()> {
    Ok(())
}

#[retryable(timeout = "5ms", attempt_timeout = "5ms", context = ctx, listeners = all, circuit_breaker(failures = 2), budget = all)]
pub async fn needs_a_clock(all: u8) -> Result<(), ()> {
    Ok(())
}

#[retryable(stateful(key = 1), backoff(reset_after = 5), stop = all, template = all)]
pub fn needs_a_lock(all: u8) -> Result<(), ()> {
    Ok(())
}

#[retryable(idempotent(key = 1), repeatable = true)]
pub fn needs_a_store() -> Result<(), ()> {
    Ok(())
}

#[retryable(hedge(), guard_nested = true)]
pub async fn needs_a_timer_and_a_thread_local() -> Result<(), ()> {
    Ok(())
}

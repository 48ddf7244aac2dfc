use std::{fmt::Display, io};

use retry_runtime::{recover, retryable};

#[retryable]
pub fn given_away(name: impl Into<String>) -> Result<String, ()> {
    Ok(name.into())
}

#[retryable]
pub fn returned<N: Display>(name: N) -> Result<N, ()> {
    Ok(name)
}

#[retryable(circuit_breaker(failures = 2))]
pub fn error<E>(fail: fn() -> E) -> Result<(), E> {
    Err(fail())
}

#[retryable(max_attempts = count, timeout = time)]
pub fn numbers<N, D>(count: N, time: D) -> Result<(), ()> {
    Ok(())
}

#[retryable(idempotent(key = 1, store = store, name = "stored", fingerprint = None), repeatable = true)]
pub fn stored<S, T>(store: S, make: fn() -> T) -> io::Result<T> {
    Ok(make())
}

#[retryable(include = M)]
pub fn matched<M>() -> Result<(), String> {
    Ok(())
}

#[retryable(recover = fallback)]
pub fn recovered<T>(_value: T) -> Result<(), ()> {
    Ok(())
}

#[recover]
fn fallback(_error: (), _value: u8) {}

fn main() {}

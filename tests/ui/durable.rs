#![allow(unused)]
use retry_durable::retryable;
use std::io;

#[retryable(durable(name = "unstated"))]
async fn unstated() -> io::Result<()> {
    Ok(())
}

#[retryable(durable(key = order), repeatable = true)]
async fn nameless(order: u64) -> io::Result<()> {
    Ok(())
}

#[retryable(durable(name = "shapes"), repeatable = true)]
fn shapes(document: &str) -> io::Result<usize> {
    Ok(document.len())
}

#[retryable(durable(name = "book", transaction = tx))]
async fn book(order: u64) -> io::Result<()> {
    Ok(())
}

#[retryable(durable(name = "refused"), repeatable = true, hedge(), before_retry = |_| ())]
async fn refused() -> io::Result<()> {
    Ok(())
}

#[retryable(durable(name = "a"), repeatable = true, until = |()| true, stop = STOP, budget = BUDGET, sleeper = TIMER)]
async fn refused_too() -> io::Result<()> {
    Ok(())
}

#[retryable(durable(name = "b"), repeatable = true, keep = [order], stateful(key = order), map_error = io::Error::other)]
async fn refused_as_well(mut order: u64) -> io::Result<()> {
    Ok(())
}

#[retryable(durable(name = "c"), repeatable = true, idempotent(key = order), on_give_up = |error, _| error, guard_nested = true)]
async fn refused_last(order: u64) -> io::Result<()> {
    Ok(())
}

fn main() {}

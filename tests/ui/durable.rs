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

fn main() {}

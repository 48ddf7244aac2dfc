use retry_runtime::retryable;
use std::io;

async fn refresh() {}

#[retryable(before_retry = |_| refresh())]
async fn not_awaited() -> io::Result<()> {
    Ok(())
}

#[retryable(before_retry = |_| "7".parse::<u8>().map(drop))]
fn another_error() -> io::Result<()> {
    Ok(())
}

#[retryable(on_give_up = |error, ctx| format!("{error} after {}", ctx.attempt()))]
fn another_type() -> io::Result<()> {
    Ok(())
}

#[retryable(backoff = std::time::Duration::ZERO)]
fn no_policy() -> io::Result<()> {
    Ok(())
}

fn main() {}

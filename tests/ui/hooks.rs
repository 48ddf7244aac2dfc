use retry_runtime::{recover, retryable};

#[retryable(before_retry = || (), on_give_up = |error| error)]
fn wrong_parameters() -> Result<(), ()> {
    Ok(())
}

#[retryable(before_retry = |_| refresh().await)]
fn sync() -> Result<(), ()> {
    Ok(())
}

#[retryable(on_give_up = |error, _| refresh().await)]
async fn waits_to_give_up() -> Result<(), ()> {
    Ok(())
}

#[recover(ctx = context)]
pub fn fallback() {}

fn main() {}

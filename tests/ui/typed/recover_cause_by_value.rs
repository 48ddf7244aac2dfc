use retry_runtime::{recover, retryable};

#[derive(Debug, thiserror::Error)]
#[error("declined")]
pub struct Declined;

#[retryable(recover = park)]
pub fn pay(_order: u32) -> anyhow::Result<String> {
    Err(Declined.into())
}

#[recover]
fn park(_: Declined) -> String {
    String::new()
}

fn main() {}

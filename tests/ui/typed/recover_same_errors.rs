use retry_runtime::{recover, retryable};

#[derive(Debug, thiserror::Error)]
#[error("declined")]
pub struct Declined;

#[retryable(recover = [park, alert])]
pub fn pay(_order: u32) -> Result<String, Declined> {
    Err(Declined.into())
}

#[recover]
fn park(_: Declined) -> String {
    String::new()
}

#[recover]
fn alert(_: &Declined, _order: u32) -> String {
    String::new()
}

fn main() {}

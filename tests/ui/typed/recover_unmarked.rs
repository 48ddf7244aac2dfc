use retry_runtime::retryable;

#[derive(Debug, thiserror::Error)]
#[error("declined")]
pub struct Declined;

#[retryable(recover = park)]
pub fn pay(_order: u32) -> Result<String, Declined> {
    Err(Declined.into())
}

fn park(_: Declined) -> String {
    String::new()
}

pub struct Bank;

impl Bank {
    #[retryable(recover = Self::park)]
    pub fn pay(&self) -> Result<(), Declined> {
        Err(Declined)
    }

    pub fn park(&self) {}
}

fn main() {}

use retry_runtime::{enable_retry, recover, retryable};

#[derive(Debug)]
pub struct Down;

pub struct Client;

#[enable_retry]
impl Client {
    #[retryable]
    pub fn save(&self) -> Result<(), Down> {
        Err(Down)
    }

    #[recover]
    pub fn ignore(&self) {}
}

impl Client {
    #[retryable(recover = Self::ignore)]
    pub fn ping(&self) -> Result<(), Down> {
        Err(Down)
    }
}

fn main() {}

use retry_runtime::{enable_retry, recover, retryable};

pub struct Alone;

impl Alone {
    #[retryable(recover = park)]
    pub fn pay(&self) -> Result<(), String> {
        Ok(())
    }

    #[recover]
    fn park(&self) {}
}

pub struct InBlock;

#[enable_retry]
impl InBlock {
    #[retryable(recover = park)]
    pub fn pay(&self) -> Result<(), String> {
        Ok(())
    }

    #[recover]
    fn park(&self) {}
}

fn main() {}

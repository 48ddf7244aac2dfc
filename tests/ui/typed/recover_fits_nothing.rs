use retry_runtime::{enable_retry, recover, retryable};

pub struct Bank;

#[enable_retry]
impl Bank {
    #[retryable]
    pub fn pay(&self) -> std::io::Result<String> {
        Ok(String::new())
    }

    #[retryable]
    pub fn refund(&self) -> std::io::Result<bool> {
        Ok(true)
    }

    #[recover]
    fn park(&self, _: std::io::Error) -> u64 {
        0
    }
}

fn main() {}

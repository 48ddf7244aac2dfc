use retry_runtime::{enable_retry, recover, retryable};

#[async_trait::async_trait]
trait Gateway {
    async fn pay(&self) -> Result<(), ()>;
}

struct Bank;

#[async_trait::async_trait]
#[enable_retry]
impl Gateway for Bank {
    #[retryable]
    async fn pay(&self) -> Result<(), ()> {
        Ok(())
    }

    #[recover]
    async fn park(&self) {}
}

#[enable_retry]
impl Bank {
    #[cfg_attr(not(test), retryable)]
    fn refund(&self) -> Result<(), ()> {
        Ok(())
    }
}

fn main() {}

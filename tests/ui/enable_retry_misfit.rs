use retry_runtime::{enable_retry, recover, retryable};

pub struct Payments;

#[enable_retry]
impl Payments {
    #[retryable]
    pub fn pay(&self, _order: u32) -> Result<(), ()> {
        Ok(())
    }

    #[recover]
    pub async fn later(&self) {}

    #[recover]
    pub fn changing(&mut self) {}

    #[recover]
    pub fn greedy(&self, _: (), _order: u32, _note: String) {}
}

#[enable_retry(max_attempts = 3)]
pub mod alone {
    #[retry_runtime::recover]
    pub fn fallback() {}
}

fn main() {}

use retry_runtime::{recover, retryable};

pub struct Bank;

impl Bank {
    #[retryable(recover = Self::park)]
    pub fn pay(&self) -> Result<(), ()> {
        Err(())
    }

    #[recover]
    fn park(&mut self) {}
}

fn main() {}

use retry_runtime::{enable_retry, retryable, retrying};

#[retryable(hedge())]
fn sync() -> Result<(), ()> {
    Ok(())
}

#[retryable(hedge(max = 1, extra_load = 5, delay = 20), guard_nested = "yes")]
async fn values() -> Result<(), ()> {
    Ok(())
}

#[retryable(hedge(), max_attempts = 1, keep = [buffer], in_doubt = ())]
async fn conflicts(buffer: Vec<u8>) -> Result<usize, ()> {
    Ok(buffer.len())
}

#[retryable(hedge(), stateful(key = 1), idempotent(key = 1), repeatable = true)]
async fn keyed() -> Result<(), ()> {
    Ok(())
}

#[retryable(hedge)]
async fn bare() -> Result<(), ()> {
    Ok(())
}

struct Client;

#[enable_retry(hedge())]
impl Client {
    #[retryable]
    async fn inherits(&self) -> Result<(), ()> {
        Ok(())
    }
}

impl Client {
    #[retryable(hedge())]
    async fn exclusive(&mut self, buffer: &mut Vec<u8>) -> Result<usize, ()> {
        Ok(buffer.len())
    }

    #[retryable(hedge())]
    async fn moved(self) -> Result<Self, ()> {
        Ok(self)
    }
}

fn main() {
    let _: Result<(), ()> = retrying!(hedge(), || Ok(()));
}

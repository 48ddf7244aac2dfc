use retry_runtime::{retryable, retrying};

async fn blocks() -> Result<u8, ()> {
    retrying!(max_attempts = 3)?;
    retrying!(max_attempts = 3, { work() }).await?;
    retrying!(|| work(), max_attempts = 3)?;
    retrying!(|error, ctx| work())?;
    retrying!(move || work())?;
    retrying!(|| -> Option<u8> { None })?;
    retrying!(keep = [buffer], async || work()).await?;
    retrying!(attempt_timeout = "5ms", || work())?;
    retrying!(idempotent(key = 1, fingerprint = None), repeatable = true, || work())
}

fn main() {
    #[retryable(max_attempts = 3)]
    let _rows = blocks();
}

use retry_runtime::retrying;

async fn count() -> Result<u32, ()> {
    let mut attempts = 0;
    retrying!(hedge(), async || -> Result<u32, ()> {
        attempts += 1;
        Ok(attempts)
    })
    .await
}

fn main() {}

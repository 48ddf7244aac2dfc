use retry_runtime::retryable;

#[retryable]
pub async fn count() -> Result<u32, ()> {
    Ok("three")
}

fn main() {}

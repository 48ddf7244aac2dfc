use retry_runtime::retryable;

#[retryable]
fn nothing() {}

#[retryable]
async fn number() -> u32 {
    1
}

#[retryable]
fn maybe() -> Option<u32> {
    None
}

fn main() {}

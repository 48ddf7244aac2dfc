use retry_runtime::retryable;

#[retryable]
const fn fixed() -> Result<(), ()> {
    Ok(())
}

fn main() {}

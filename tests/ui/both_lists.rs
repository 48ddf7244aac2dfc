use retry_runtime::retryable;

#[retryable(include = [std::io::Error, std::fmt::Error], exclude = std::io::Error)]
fn both() -> Result<(), ()> {
    Ok(())
}

fn main() {}

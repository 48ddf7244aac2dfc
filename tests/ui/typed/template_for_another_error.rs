use retry_runtime::{RetryTemplate, recover, retryable};
use std::io;

#[retryable(template = template)]
fn sync(template: &RetryTemplate<io::Error>) -> Result<(), String> {
    Ok(())
}

#[recover]
fn fallback() {}

#[retryable(template = template, recover = fallback, circuit_breaker = None)]
async fn asynchronous(template: &RetryTemplate<io::Error>) -> Result<(), String> {
    Ok(())
}

type Parsed = Result<u8, std::num::ParseIntError>;

#[retryable(template = template)]
fn aliased(template: &RetryTemplate<io::Error>) -> Parsed {
    "7".parse()
}

fn main() {
    let template = RetryTemplate::for_errors::<io::Error>().build().unwrap();
    let _ = template.execute(|| "7".parse::<u8>());
    let _ = retry_runtime::retrying!(template = template, || "7".parse::<u8>());
}

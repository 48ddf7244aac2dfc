use retry_runtime::retryable;

#[retryable(maxAttempts = 5, backoff(delay = "2s", max_delay = 500))]
fn load() -> std::io::Result<String> {
    std::fs::read_to_string("prices.csv")
}

fn main() {}

use retry_runtime::retryable;

trait Source {
    #[retryable]
    fn next(&self) -> Result<(), ()>;
}

fn main() {}

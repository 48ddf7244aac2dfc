use retry_runtime::retryable;

pub type Answer = Option<u8>;

#[retryable]
pub fn ask() -> Answer {
    None
}

fn main() {}

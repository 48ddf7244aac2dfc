use retry_runtime::retryable;

pub struct Receipt;

#[retryable(idempotent(key = order), repeatable = true)]
pub fn pay(order: u32) -> std::io::Result<Receipt> {
    Ok(Receipt)
}

fn main() {}

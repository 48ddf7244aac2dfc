#[again::retryable(crate = again, idempotent(key = order), repeatable = true)]
fn pay(order: u32) -> std::io::Result<u32> {
    Ok(order)
}

fn main() {
    drop(pay(1));
}

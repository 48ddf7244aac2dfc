use retry_runtime::retryable;

pub struct Order;

#[retryable]
pub fn pay(order: Order) -> Result<(), ()> {
    drop(order);
    Err(())
}

fn main() {}

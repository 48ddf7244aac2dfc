use retry_runtime::retryable;

pub struct Card;

pub struct Order {
    card: Card,
}

#[retryable]
pub fn pay(order: Order) -> Result<Card, ()> {
    Ok(order.card)
}

fn main() {}

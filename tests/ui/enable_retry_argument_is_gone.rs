use retry_runtime::enable_retry;

pub struct Order {
    pub id: u32,
    pub cents: u32,
}

#[enable_retry]
pub mod shop {
    use retry_runtime::{recover, retryable};

    use super::Order;

    #[retryable]
    pub fn destructured(Order { id, .. }: Order) -> Result<u32, ()> {
        Ok(id)
    }

    #[retryable]
    pub fn replaced(order: Order) -> impl Future<Output = Result<u32, ()>> {
        let order = Order { id: 0, ..order };
        async move { Ok(order.id) }
    }

    #[recover]
    pub fn park(_: (), order: Order) -> u32 {
        order.cents
    }
}

fn main() {}

//! A payment whose answer is lost: its key is in doubt until the shop has asked the bank, and has settled it.

use std::sync::Mutex;

use retry_runtime::{
    RetryError,
    idempotency::{MemoryStore, Settlement},
    retryable,
};

#[derive(Debug, PartialEq, thiserror::Error)]
enum PayError {
    #[error("the bank did not answer")]
    BankTimeout,
    #[error("{0}")]
    Retry(#[from] RetryError),
}

struct Shop {
    store: MemoryStore,
    /// The bank's ledger: the order of each charge.
    charges: Mutex<Vec<u64>>,
}

impl Shop {
    /// The bank takes the money, but its answer is lost.
    #[retryable(idempotent(key = order, store = self.store, name = "payment", in_doubt = PayError::BankTimeout))]
    fn pay(&self, order: u64) -> Result<String, PayError> {
        self.charges.lock().unwrap().push(order);
        Err(PayError::BankTimeout)
    }

    /// Asks the bank what became of an order in doubt.
    fn reconcile(&self, order: u64) -> anyhow::Result<Settlement> {
        let position = self.charges.lock().unwrap().iter().position(|charged| *charged == order);
        Ok(match position {
            Some(index) => self.store.settle_as_done("payment", order, &format!("receipt {}", index + 1))?,
            None => self.store.settle_as_failed("payment", order)?,
        })
    }
}

fn run() -> anyhow::Result<(Vec<Result<String, PayError>>, usize)> {
    let shop = Shop { store: MemoryStore::new(), charges: Mutex::default() };
    let mut answers = vec![shop.pay(7), shop.pay(7)];
    println!("two clicks: {answers:?}");
    println!("settlement with the bank: {:?}", shop.reconcile(7)?);
    answers.push(shop.pay(7));
    println!("a third click: {:?}", answers[2]);
    Ok((answers, shop.charges.lock().unwrap().len()))
}

fn main() -> anyhow::Result<()> {
    run().map(drop)
}

#[test]
fn the_order_is_charged_once() {
    let answers = vec![Err(PayError::BankTimeout), Err(RetryError::InDoubt.into()), Ok("receipt 1".to_owned())];
    assert_eq!(run().unwrap(), (answers, 1));
}

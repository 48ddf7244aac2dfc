//! Version 1 of the record format. Every later release must read `records_v1.tsv` as it stands.

use std::sync::Mutex;

use retry_runtime::{
    RetryError, StoreError,
    idempotency::{IdempotencyStore, Swap, Swapped},
    retryable,
};
use serde::{Deserialize, Serialize};

use crate::support::{IN_PROGRESS, PayError, WithBackend, store_error, wrapped};

/// A store for one key, which shows its bytes.
#[derive(Default)]
pub struct Slot {
    key: Mutex<String>,
    pub record: Mutex<Option<Vec<u8>>>,
}

impl IdempotencyStore for Slot {
    fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
        swap.key().clone_into(&mut self.key.lock().unwrap());
        let mut record = self.record.lock().unwrap();
        if !swap.accepts(record.as_deref()) {
            return Ok(Swapped::Refused(record.clone()));
        }
        *record = swap.replacement().map(<[u8]>::to_vec);
        Ok(Swapped::Done)
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Receipt {
    id: String,
    cents: u32,
}

fn receipt() -> Receipt {
    Receipt { id: "r-1".to_owned(), cents: 1999 }
}

#[retryable(idempotent(key = ("shop:1", 7), store = slot, name = "payment", fingerprint = cents, in_doubt = PayError::Timeout))]
fn pay(slot: &WithBackend<Slot>, cents: u32, body: fn() -> Result<Receipt, PayError>) -> Result<Receipt, PayError> {
    body()
}

fn fixture(name: &str) -> Vec<u8> {
    let line = include_str!("records_v1.tsv").lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('\t'));
    hex::decode(line.unwrap().replace(' ', "")).unwrap()
}

fn holding(name: &str) -> WithBackend<Slot> {
    wrapped(Slot { record: Mutex::new(Some(fixture(name))), ..Slot::default() })
}

#[test]
fn each_state_is_read() {
    let replay = |slot: &WithBackend<Slot>, cents| pay(slot, cents, || panic!("the body ran"));
    assert_eq!(replay(&holding("done"), 1999), Ok(receipt()));
    assert_eq!(replay(&holding("done"), 2000), Err(RetryError::KeyReused.into()));
    assert_eq!(replay(&holding("done without a fingerprint"), 2000), Ok(receipt()));
    assert_eq!(replay(&holding("running"), 1999), Err(IN_PROGRESS));
    assert_eq!(store_error(replay(&holding("unstorable"), 1999)), "this key has succeeded, but it was too long");
    let in_doubt = holding("in doubt");
    assert_eq!(replay(&in_doubt, 1999), Err(RetryError::InDoubt.into()));
    assert_eq!(
        in_doubt.settle_as_done("payment", ("shop:1", 7), &receipt()),
        Ok(retry_runtime::idempotency::Settlement::Made)
    );
    assert_eq!(*in_doubt.backend.record.lock().unwrap(), Some(fixture("done")));
}

#[test]
fn the_same_bytes_are_written_under_the_same_key() {
    let endings: [(_, fn() -> _); 2] = [("done", || Ok(receipt())), ("in doubt", || Err(PayError::Timeout))];
    for (name, body) in endings {
        let slot = wrapped(Slot::default());
        assert_eq!(pay(&slot, 1999, body), body());
        let (mut written, expected) = (slot.backend.record.lock().unwrap().take().unwrap(), fixture(name));
        // The owner's token is random.
        assert_ne!(written[2..18], [0; 16]);
        written[2..18].copy_from_slice(&expected[2..18]);
        assert_eq!((slot.backend.key.lock().unwrap().as_str(), written), (r"7:payment:shop\:1:7", expected));
    }
}

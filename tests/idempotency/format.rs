//! The record formats. Every later release must read `records_v1.tsv` and `records_v3.tsv` as they stand.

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

#[retryable(idempotent(key = ("shop:1", 7), store = slot, name = "payment", fingerprint = cents), in_doubt = PayError::Timeout)]
fn pay(slot: &WithBackend<Slot>, cents: u32, body: fn() -> Result<Receipt, PayError>) -> Result<Receipt, PayError> {
    body()
}

fn fixture(name: &str) -> Vec<u8> {
    let mut lines = include_str!("records_v1.tsv").lines().chain(include_str!("records_v3.tsv").lines());
    let line = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix('\t'));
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
    assert_eq!(*in_doubt.backend.record.lock().unwrap(), Some(fixture("settled as done")));
    assert_eq!(replay(&in_doubt, 1999), Ok(receipt()));
}

#[test]
fn each_state_of_format_3_is_read() {
    let replay = |name, cents| pay(&holding(name), cents, || panic!("the body ran"));
    assert_eq!(replay("claim until the year 3000", 1999), Err(IN_PROGRESS));
    for doubt in ["claim until 2020", "doubt since 2020", "doubt of a transaction since 2020"] {
        assert_eq!(replay(doubt, 1999), Err(RetryError::InDoubt.into()), "{doubt}");
        assert_eq!(replay(doubt, 2000), Err(RetryError::KeyReused.into()), "{doubt}");
    }
    assert_eq!(replay("settled as done", 1999), Ok(receipt()));
    assert_eq!(pay(&holding("settled as failed"), 2000, || Ok(receipt())), Ok(receipt()));
    assert_eq!(look_up(&holding("done with tags"), || panic!("the body ran")), Ok((Some(None), Some(7))));
}

type Nested = (Option<Option<u8>>, Option<u8>);

#[retryable(idempotent(key = 1, store = slot, name = "look up", fingerprint = None), repeatable = true)]
fn look_up(slot: &WithBackend<Slot>, body: fn() -> Nested) -> Result<Nested, PayError> {
    Ok(body())
}

/// The record with the fixtures' token in place of its random one.
fn written_to(slot: &WithBackend<Slot>) -> Vec<u8> {
    let mut written = slot.backend.record.lock().unwrap().clone().unwrap();
    assert_ne!(written[2..18], [0; 16]);
    written[2..18].copy_from_slice(&fixture("done")[2..18]);
    written
}

#[test]
fn a_release_that_knows_only_formats_1_and_2_can_read_no_claim_or_doubt_and_so_runs_neither() {
    let slot = wrapped(Slot::default());
    let ending = retry_runtime::retrying!(
        idempotent(key = ("shop:1", 7), store = slot, name = "payment", fingerprint = 1999),
        in_doubt = PayError::Timeout,
        || {
            assert_eq!(written_to(&slot)[..59], fixture("claim until 2020")[..59]);
            Err::<(), _>(PayError::Timeout)
        }
    );
    assert_eq!(ending, Err(PayError::Timeout));
    assert_eq!(written_to(&slot)[..59], fixture("doubt since 2020")[..59]);
    assert_eq!(written_to(&slot)[0], 3);
}

#[tokio::test]
async fn a_settlement_is_the_same_bytes_blocking_or_async() {
    let (key, [blocking, not_blocking]) = (("shop:1", 7), ["doubt since 2020", "claim until 2020"].map(holding));
    let _ = blocking.settle_as_done("payment", key, &receipt()).unwrap();
    let _ = not_blocking.settle_as_done_async("payment", key, &receipt()).await.unwrap();
    assert_eq!([written_to(&blocking), written_to(&not_blocking)], ["settled as done"; 2].map(fixture));
    let _ = blocking.settle_as_failed("payment", key).unwrap();
    let _ = not_blocking.settle_as_failed_async("payment", key).await.unwrap();
    assert_eq!([written_to(&blocking), written_to(&not_blocking)], ["settled as failed"; 2].map(fixture));
}

#[test]
fn the_same_bytes_are_written_under_the_same_key() {
    let slot = wrapped(Slot::default());
    assert_eq!(pay(&slot, 1999, || Ok(receipt())), Ok(receipt()));
    assert_eq!(written_to(&slot), fixture("done"));
    assert_eq!(*slot.backend.key.lock().unwrap(), r"7:payment:shop\:1:7");

    let slot = wrapped(Slot::default());
    assert!(look_up(&slot, || (Some(None), Some(7))).is_ok());
    assert_eq!(written_to(&slot), fixture("done with tags"));
}

//! Results that come back from JSON and not from CBOR. Every later release must read `records_v2.tsv` as it stands.

use std::{
    collections::{HashMap, HashSet},
    fmt::Debug,
    net::{IpAddr, Ipv4Addr},
};

use retry_runtime::{
    idempotency::{MemoryStore, Settlement},
    retryable,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::{
    format::Slot,
    logs::logged,
    support::{PayError, WithBackend, store_error, wrapped},
};

const LOCALHOST: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Tagged<T> {
    Paid { value: T },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Flattened<T> {
    #[serde(flatten)]
    inner: T,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Field<T> {
    value: T,
}

#[retryable(idempotent(key = "order", store = slot, name = "pay", fingerprint = None), repeatable = true)]
fn keep<T: Clone + Serialize + DeserializeOwned>(slot: &WithBackend<Slot>, value: Option<&T>) -> Result<T, PayError> {
    Ok(value.expect("a replay does not run the body").clone())
}

/// What a second call gets of `value`, and the first byte of the record.
fn replayed<T: Clone + Debug + Serialize + DeserializeOwned>(value: &T) -> (Result<T, PayError>, u8) {
    let slot = wrapped(Slot::default());
    keep(&slot, Some(value)).unwrap();
    let format = slot.backend.record.lock().unwrap().as_ref().unwrap()[0];
    (keep(&slot, None), format)
}

#[track_caller]
fn assert_replayed<T: Clone + Debug + PartialEq + Serialize + DeserializeOwned>(value: T, format: u8) {
    assert_eq!(replayed(&value), (Ok(value), format));
}

#[test]
fn they_are_replayed() {
    assert_replayed(Tagged::Paid { value: LOCALHOST }, b'J');
    assert_replayed(Tagged::Paid { value: () }, b'J');
    assert_replayed(Flattened { inner: Field { value: LOCALHOST } }, b'J');
    assert_replayed(Flattened { inner: Field { value: () } }, b'J');
    assert_replayed(
        Tagged::Paid { value: (LOCALHOST, 0.1 + 0.2, 2.225_073_858_507_201e-308, (0..50).collect::<HashSet<_>>()) },
        b'J',
    );

    let (raw, format) = replayed(&RawValue::from_string(r#"{"id":  1.50}"#.to_owned()).unwrap());
    assert_eq!((raw.unwrap().get(), format), (r#"{"id":  1.50}"#, b'J'));
}

#[test]
fn so_are_those_that_cbor_would_turn_into_another_value() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Peer {
        Address(IpAddr),
        Other(serde_json::Value),
    }
    assert_replayed(Peer::Address(LOCALHOST), b'J');
    assert_replayed(Flattened { inner: Some(Field { value: LOCALHOST }) }, b'J');
}

#[test]
fn what_format_1_can_hold_is_still_written_in_it() {
    assert_replayed(LOCALHOST, 1);
    assert_replayed(Tagged::Paid { value: "text".to_owned() }, 1);
    assert_replayed(Flattened { inner: (0..50).map(|key| (key.to_string(), key)).collect::<HashMap<_, _>>() }, 1);
    assert_replayed((0..50).collect::<HashSet<_>>(), 1);
    assert_replayed(HashMap::from([((1, 2), f64::INFINITY)]), 1);
}

#[test]
fn the_stored_bytes_are_as_in_the_fixture() {
    let line = include_str!("records_v2.tsv").lines().find_map(|line| line.strip_prefix("done\t"));
    let (fixture, value) = (hex::decode(line.unwrap().replace(' ', "")).unwrap(), Tagged::Paid { value: LOCALHOST });
    let slot = wrapped(Slot::default());
    keep(&slot, Some(&value)).unwrap();
    let mut written = slot.backend.record.lock().unwrap().replace(fixture.clone()).unwrap();
    // The owner's token is random.
    written[2..18].copy_from_slice(&fixture[2..18]);
    assert_eq!((written, keep(&slot, None)), (fixture, Ok(value)));
}

#[test]
fn a_result_that_cannot_be_replayed_is_reported_when_it_is_saved() {
    // Neither encoding brings this back: JSON would replay the infinity as `None`.
    let (slot, value) = (wrapped(Slot::default()), Tagged::Paid { value: (LOCALHOST, Some(f64::INFINITY)) });
    let log = logged(|| assert_eq!(keep(&slot, Some(&value)), Ok(value.clone())));
    let cause = store_error(keep::<Tagged<(IpAddr, Option<f64>)>>(&slot, None));
    assert!(cause.starts_with("the stored result cannot be read as `idempotency::json::Tagged<"), "{cause}");
    assert_eq!(
        log,
        [format!(r#"ERROR retry: idempotency store failed name="pay" operation="encode" error="{cause}""#)]
    );
}

#[tokio::test]
async fn a_key_in_doubt_can_be_settled_with_one() {
    #[retryable(idempotent(key = 1, store = store, name = "pay"), in_doubt = PayError::Timeout)]
    async fn pay(store: &MemoryStore) -> Result<Tagged<IpAddr>, PayError> {
        Err(PayError::Timeout)
    }
    let (store, receipt) = (MemoryStore::new(), Tagged::Paid { value: LOCALHOST });
    assert_eq!(pay(&store).await, Err(PayError::Timeout));
    let unreplayable = Tagged::Paid { value: (LOCALHOST, Some(f64::NAN)) };
    assert_eq!(store.settle_as_done_async("pay", 1, &unreplayable).await, Ok(Settlement::Made));
    assert!(store_error(pay(&store).await).starts_with("the stored result cannot be read as"));
    assert_eq!(store.settle_as_done_async("pay", 1, &receipt).await, Ok(Settlement::Made));
    assert_eq!(pay(&store).await, Ok(receipt));
}

#[test]
fn json_brings_back_127_levels() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Nested {
        List(Vec<Nested>),
        Address(IpAddr),
    }
    let nested = |depth| (0..depth).fold(Nested::Address(LOCALHOST), |inner, _| Nested::List(vec![inner]));
    assert_replayed(nested(127), b'J');
    assert!(replayed(&nested(128)).0.is_err());
}

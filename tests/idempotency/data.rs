//! Results, keys and fingerprints.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Debug,
};

use retry_runtime::{RetryError, retryable};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::support::{PayError, Store, store_error};

#[retryable(idempotent(key = key, store = store, name = name, fingerprint = None), repeatable = true)]
async fn keep<T: Clone + Serialize + DeserializeOwned>(
    store: &Store,
    name: &str,
    key: &str,
    value: Option<T>,
) -> Result<T, PayError> {
    Ok(value.expect("a replay does not run the body"))
}

/// What a second call gets of `value`.
async fn replayed<T: Clone + Debug + Serialize + DeserializeOwned>(
    store: &Store,
    key: &str,
    value: T,
) -> Result<T, PayError> {
    keep(store, "data", key, Some(value)).await.unwrap();
    keep(store, "data", key, None).await
}

pub async fn values_come_back_whole(store: Store) {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Receipt {
        Paid { cents: u128, refund: i128, by_place: BTreeMap<(i8, String), Option<char>> },
        Free,
    }
    let floats = vec![f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -0.0, 0.1 + 0.2, f64::MIN_POSITIVE, 5e-324, f64::MAX];
    let bits = |floats: &[f64]| floats.iter().map(|float| float.to_bits()).collect::<Vec<_>>();
    assert_eq!(bits(&replayed(&store, "floats", floats.clone()).await.unwrap()), bits(&floats));
    let by_place = BTreeMap::from([((-1, "α".to_owned()), Some('€')), ((2, String::new()), None)]);
    let receipts = [Receipt::Paid { cents: u128::MAX, refund: i128::MIN, by_place }, Receipt::Free];
    assert_eq!(replayed(&store, "receipts", receipts.clone()).await, Ok(receipts));
    assert_eq!(replayed(&store, "unit", ()).await, Ok(()));
    // A JSON key is read as a `str`, which must fit the decoder's buffer whole.
    let long_key = serde_json::json!({ "x".repeat(5000): 1 });
    assert_eq!(replayed(&store, "long", long_key.clone()).await, Ok(long_key));
}

pub async fn keys_stay_distinct_text(store: Store) {
    #[retryable(idempotent(key = (first, second), store = store, name = "pair", fingerprint = None), repeatable = true)]
    async fn pair(store: &Store, first: &str, second: &str, value: usize) -> Result<usize, PayError> {
        Ok(value)
    }
    let texts = [
        ("a:b", "c"),
        ("a", "b:c"),
        ("a\\", ":c"),
        ("a", "{c}"),
        ("a", "c"),
        ("a", "C"),
        ("a", "c\n"),
        ("a", "c\r\nFLUSHALL\r\n"),
        ("a", "c\0"),
        ("a", "c*"),
        ("名", "é"),
        ("名", "e\u{301}"),
        ("1:a", "c"),
    ];
    for offset in [0, 100] {
        for (index, (first, second)) in texts.into_iter().enumerate() {
            assert_eq!(
                keep(&store, first, second, Some(index + offset)).await,
                Ok(index),
                "name {first:?}, key {second:?}"
            );
            assert_eq!(pair(&store, first, second, index + offset).await, Ok(index), "({first:?}, {second:?})");
        }
    }
}

pub async fn limits_on_keys_and_results(store: Store) {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Nested(Vec<Nested>);

    assert_eq!(replayed(&store, &"k".repeat(1024), 1).await, Ok(1));
    assert_eq!(store_error(keep::<u8>(&store, "data", &"k".repeat(1025), None).await), "the key is over 1024 bytes");
    assert_eq!(keep(&store, &"n".repeat(256), "key", Some(1)).await, Ok(1));
    assert_eq!(store_error(keep::<u8>(&store, &"n".repeat(257), "key", None).await), "the name must be 1 to 256 bytes");

    // CBOR puts five bytes before a long string.
    let longest = "r".repeat((1 << 20) - 5);
    assert!(replayed(&store, "longest", longest.clone()).await == Ok(longest.clone()));
    assert_eq!(
        store_error(replayed(&store, "too long", longest + "r").await),
        "this key has succeeded, but the result is over 1048576 bytes"
    );

    let nested = |depth| (1..depth).fold(Nested(Vec::new()), |inner, _| Nested(vec![inner]));
    assert!(replayed(&store, "deep", nested(256)).await == Ok(nested(256)));
    assert_eq!(
        store_error(replayed(&store, "too deep", nested(257)).await),
        "the stored result is nested more than 256 deep"
    );
}

pub async fn equal_fingerprints_compare_equal(store: Store) {
    #[retryable(idempotent(key = "order", store = store, name = "basket", fingerprint = (&items, discount)), repeatable = true)]
    async fn order(store: &Store, items: HashMap<u32, u32>, discount: f64) -> Result<(), PayError> {
        Ok(())
    }
    // Each map has an order of its own.
    let items = |count| (0..count).map(|item| (item, 1)).collect();
    assert_eq!([order(&store, items(50), 0.0).await, order(&store, items(50), -0.0).await], [Ok(()), Ok(())]);
    assert_eq!(order(&store, items(49), 0.0).await, Err(RetryError::KeyReused.into()));
}

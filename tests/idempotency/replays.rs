//! A replay equals the first result, and unequal requests have unequal fingerprints.

#![allow(clippy::option_option, reason = "it is what is tested")]

use std::{collections::BTreeMap, fmt::Debug, net::IpAddr};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use retry_runtime::{RetryError, idempotency::MemoryStore, retryable};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::support::{PayError, store_error};

#[retryable(idempotent(key = 1, store = store, name = "keep", fingerprint = None), in_doubt = PayError::Timeout)]
fn keep<T: Clone + Serialize + DeserializeOwned>(store: &MemoryStore, value: Option<&T>) -> Result<T, PayError> {
    value.cloned().ok_or(PayError::Timeout)
}

/// Both as a body's result and as an operator's.
#[track_caller]
fn assert_replayed<T: Clone + Debug + PartialEq + Serialize + DeserializeOwned>(value: &T) {
    let (saved, settled) = (MemoryStore::new(), MemoryStore::new());
    assert_eq!(keep(&saved, Some(value)).as_ref(), Ok(value));
    assert_eq!(keep::<T>(&settled, None), Err(PayError::Timeout));
    let _ = settled.settle_as_done("keep", 1, value).unwrap();
    assert_eq!([keep(&saved, None).as_ref(), keep(&settled, None).as_ref()], [Ok(value); 2]);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Unit;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Wrapper(Option<u8>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Tree {
    Leaf,
    Wide(i128, u128),
    Maybe(Option<Box<Option<Tree>>>),
    Fields { unit: Option<Unit>, wrapper: Option<Wrapper>, address: IpAddr, letter: char, share: f32 },
    List(Vec<Tree>),
    Table(BTreeMap<Option<Option<u8>>, Tree>),
}

fn tree(rng: &mut StdRng, depth: u32) -> Tree {
    let nested = [None, Some(None), Some(Some(1))];
    match rng.random_range(0..if depth == 0 { 3 } else { 7 }) {
        0 => Tree::Leaf,
        1 => Tree::Wide(
            rng.random::<i128>() >> rng.random_range(0..128),
            rng.random::<u128>() >> rng.random_range(0..128),
        ),
        2 => Tree::Fields {
            unit: rng.random_bool(0.5).then_some(Unit),
            wrapper: nested[rng.random_range(0..3)].map(Wrapper),
            address: IpAddr::from(rng.random::<[u8; 4]>()),
            letter: rng.random(),
            share: rng.random(),
        },
        3 | 4 => Tree::Maybe(nested[rng.random_range(0..3)].map(|inner| Box::new(inner.map(|_| tree(rng, depth - 1))))),
        5 => Tree::List((0..rng.random_range(0..3)).map(|_| tree(rng, depth - 1)).collect()),
        _ => Tree::Table(
            nested.into_iter().skip(rng.random_range(0..3)).map(|key| (key, tree(rng, depth - 1))).collect(),
        ),
    }
}

#[test]
fn some_of_a_null_is_not_none() {
    assert_replayed(&Some(None::<String>));
    assert_replayed(&Some(Some(None::<u8>)));
    assert_replayed(&Some(Value::Null));
    assert_replayed(&Some(()));
    assert_replayed(&None::<Option<u8>>);
    assert_replayed(&(Some(Value::Null), Some(json!({ "a": [null, 1.5, -2, "b"] }))));
}

#[test]
fn random_values_come_back_whole_and_are_told_apart_by_their_fingerprints() {
    #[retryable(idempotent(key = 1, store = store, name = "patch", fingerprint = request), repeatable = true)]
    fn patch(store: &MemoryStore, request: &Tree) -> Result<(), RetryError> {
        Ok(())
    }
    let mut rng = StdRng::seed_from_u64(1);
    for round in 0..300 {
        let (value, other, store) = (tree(&mut rng, round % 4), tree(&mut rng, round % 4), MemoryStore::new());
        assert_replayed(&value);
        let expected = if value == other { Ok(()) } else { Err(RetryError::KeyReused) };
        assert_eq!([patch(&store, &value), patch(&store, &value), patch(&store, &other)], [Ok(()), Ok(()), expected]);
    }
    let store = MemoryStore::new();
    assert_eq!(patch(&store, &Tree::Maybe(None)), Ok(()));
    assert_eq!(patch(&store, &Tree::Maybe(Some(Box::new(None)))), Err(RetryError::KeyReused));
}

#[test]
fn a_result_that_would_come_back_as_another_is_an_error_and_does_not_run_again() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Receipt {
        #[serde(skip_deserializing)]
        cents: u32,
    }
    let (store, receipt) = (MemoryStore::new(), Receipt { cents: 1999 });
    assert_eq!(keep(&store, Some(&receipt)).as_ref(), Ok(&receipt));
    assert!(store_error(keep(&store, Some(&receipt))).ends_with("it would be read back as another value"));
}

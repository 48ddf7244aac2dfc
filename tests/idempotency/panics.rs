//! Users' code that panics after the body has had its effect.

use std::fmt;

use retry_runtime::{RetryContext, RetryError, RetryListener, retryable};
use serde::{Deserialize, Serialize};

use crate::support::{PayError, Store, store_error};

struct Panics;

impl RetryListener for Panics {
    fn on_success(&self, _: &RetryContext) {
        panic!("in on_success");
    }

    fn on_error(&self, _: &RetryContext, _: &dyn fmt::Display) {
        panic!("in on_error");
    }
}

#[retryable(idempotent(key = key, store = store, name = "pay", wait = "20s"), repeatable = true)]
async fn replay(store: &Store, key: &str) -> Result<u32, PayError> {
    panic!("the body ran")
}

pub async fn a_listener_that_panics_loses_no_outcome(store: Store) {
    #[retryable(listeners = Panics, idempotent(key = key, store = store, name = "pay", fingerprint = None), in_doubt = PayError::Timeout)]
    async fn pay_async(store: Store, key: &str, outcome: Result<u32, PayError>) -> Result<u32, PayError> {
        outcome
    }
    #[retryable(listeners = Panics, idempotent(key = key, store = store, name = "pay", fingerprint = None), in_doubt = PayError::Timeout)]
    fn pay(store: &Store, key: &str, outcome: Result<u32, PayError>) -> Result<u32, PayError> {
        outcome
    }
    for (keys, outcome, later) in
        [(["a", "b"], Ok(1), Ok(1)), (["c", "d"], Err(PayError::Timeout), Err(RetryError::InDoubt.into()))]
    {
        assert!(tokio::spawn(pay_async(store.clone(), keys[0], outcome.clone())).await.unwrap_err().is_panic());
        assert!(std::thread::scope(|scope| scope.spawn(|| pay(&store, keys[1], outcome)).join()).is_err());
        assert_eq!([replay(&store, keys[0]).await, replay(&store, keys[1]).await], [later.clone(), later]);
    }
}

pub async fn serde_code_that_panics_does_not_free_the_key(store: Store) {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Receipt(#[serde(serialize_with = "explode")] ());
    #[allow(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
    fn explode<S: serde::Serializer>((): &(), _: S) -> Result<S::Ok, S::Error> {
        panic!("in Serialize")
    }
    #[retryable(idempotent(key = "order", store = store, name = "pay"), repeatable = true)]
    async fn pay(store: &Store) -> Result<Receipt, PayError> {
        Ok(Receipt(()))
    }
    assert_eq!(pay(&store).await, Ok(Receipt(())));
    assert_eq!(
        store_error(pay(&store).await),
        "this key has succeeded, but the result cannot be stored: its `Serialize` or `Deserialize` panicked"
    );
}

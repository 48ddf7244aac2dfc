//! The store without `transaction`, as one like the others.

use std::sync::Arc;

use axum::{Router, routing::post};
use http::Request;
use retry_http::IdempotencyLayer;
use retry_runtime::{RetryError, StoreErrorKind, retryable, test_util::check_store_async};
use retry_sqlx::SqlStore;
use tokio::{
    sync::{Barrier, Notify},
    task::JoinSet,
};
use tower::ServiceExt;

use super::{Bank, Db, transactions::pay};
use crate::BankError;

#[retryable(idempotent(key = key, store = store, name = "pay", fingerprint = None), repeatable = true)]
async fn pay_under_lease(store: SqlStore<Db>, key: &str, gate: Option<&[Notify; 2]>) -> Result<i64, BankError> {
    if let Some([started, go_on]) = gate {
        started.notify_one();
        go_on.notified().await;
    }
    Ok(7)
}

#[tokio::test(flavor = "multi_thread")]
async fn it_passes_the_suite_for_stores() {
    let bank = Bank::open(5).await;
    check_store_async(bank.store.clone()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_with_and_without_a_transaction_share_their_keys() {
    let (bank, gate) = (Bank::open(5).await, [Notify::new(), Notify::new()]);
    pay(&bank.store, "a", 1, 0).await.unwrap();
    assert_eq!(pay_under_lease(bank.store.clone(), "a", None).await.unwrap(), 1);

    let (leased, ()) = tokio::join!(pay_under_lease(bank.store.clone(), "b", Some(&gate)), async {
        gate[0].notified().await;
        assert_eq!(pay(&bank.store, "b", 2, 0).await.unwrap_err().refusal(), RetryError::InProgress);
        gate[1].notify_one();
    });
    assert_eq!([leased.unwrap(), pay(&bank.store, "b", 2, 0).await.unwrap()], [7, 7]);
    bank.store.flush_async().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn its_clones_are_one_store_and_take_hundreds_of_calls_at_once() {
    let bank = Bank::open(5).await;
    let calls = (0..300).map(|key| (bank.store.clone(), key.to_string()));
    let calls = calls.map(|(store, key)| async move { pay_under_lease(store, &key, None).await.unwrap() });
    assert_eq!(calls.collect::<JoinSet<_>>().join_all().await, [7; 300]);
    assert_eq!(bank.numbers("select count(*) from retry_records").await, [300]);
}

#[tokio::test(flavor = "multi_thread")]
async fn it_serves_the_idempotency_layer() {
    let bank = Bank::open(2).await;
    let layer = IdempotencyLayer::new(bank.store.clone(), "orders", |_| Some("alice".into()));
    let app = Router::new().route("/", post("ordered")).layer(layer);
    for is_replayed in [false, true] {
        let request = Request::post("/").header("idempotency-key", "a").body(String::new()).unwrap();
        let response = app.clone().oneshot(request).await.unwrap();
        assert_eq!(
            (response.status().as_u16(), response.headers().contains_key("idempotent-replayed")),
            (200, is_replayed)
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn without_its_table_it_says_what_to_do() {
    let bank = Bank::open(2).await;
    bank.run("drop table retry_records").await;
    let RetryError::Store(error) = pay_under_lease(bank.store.clone(), "secret", None).await.unwrap_err().refusal()
    else {
        panic!("the error is not the store's")
    };
    assert_eq!(error.kind(), StoreErrorKind::Misconfigured);
    assert!(
        error.to_string().ends_with("call `migrate` first") && !format!("{error:?}").contains("secret"),
        "{error:?}"
    );
    let error = pay(&bank.store, "a", 1, 0).await.unwrap_err();
    assert!(error.to_string().contains("retry_records") && !retry_sqlx::is_transient(&error), "{error}");
    assert!(error.to_string().ends_with("call `migrate` first"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pool_with_no_connection_to_spare_loses_no_lease_and_no_result() {
    #[retryable(idempotent(key = key, store = store, name = "pay", lease = "2s", fingerprint = None), repeatable = true)]
    async fn pay(store: SqlStore<Db>, key: usize, gates: Option<Arc<[Barrier; 2]>>) -> Result<bool, BankError> {
        for gate in gates.iter().flat_map(|gates| gates.iter()) {
            gate.wait().await;
        }
        Ok(gates.is_some())
    }
    let (bank, gates) = (Bank::open(1).await, Arc::new([Barrier::new(101), Barrier::new(101)]));
    let calls: JoinSet<_> = (0..100).map(|key| pay(bank.store.clone(), key, Some(Arc::clone(&gates)))).collect();
    gates[0].wait().await;
    let (_taken, other) = (bank.pool.acquire().await.unwrap(), bank.other_store().await);
    tokio::time::sleep(crate::ms(3000)).await;
    for key in 0..100 {
        assert_eq!(pay(other.clone(), key, None).await.unwrap_err().refusal(), RetryError::InProgress);
    }
    gates[1].wait().await;
    calls.join_all().await;
    bank.store.flush_async().await.unwrap();
    for key in 0..100 {
        assert!(pay(other.clone(), key, None).await.unwrap());
    }
}

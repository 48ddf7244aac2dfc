//! Waiting for the calls that hold a key.

use std::{future::pending, sync::mpsc, thread, time::Duration};

use retry_runtime::{StoreErrorKind, idempotency::MemoryStore, retrying};
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use crate::{
    doubt::{pay, pay_now},
    support::{PayError, Store},
};

pub async fn it_waits_for_the_calls_that_hold_a_key_and_no_others(store: Store) {
    let started = Notify::new();
    let earlier =
        pay(&store, "earlier", async || (started.notify_one(), sleep(Duration::from_millis(300)).await, Ok(1)).2);
    let shutdown = async {
        started.notified().await;
        tokio::select! {
            biased;
            flushed = store.flush_async() => flushed.unwrap(),
            _ = pay(&store, "later", async || pending().await) => unreachable!(),
        }
        pay_now(&store, "earlier", 2).await
    };
    assert_eq!(tokio::join!(earlier, shutdown), (Ok(1), Ok(1)));
}

pub async fn it_counts_the_calls_that_outlast_its_limit(store: Store) {
    let ((started, has_started), store) = (mpsc::channel(), &store);
    thread::scope(|scope| {
        let go_signals = [1, 2].map(|key| {
            let ((go, may_go), started) = (mpsc::channel::<()>(), started.clone());
            scope.spawn(move || {
                retrying!(
                    idempotent(key = key, fingerprint = None, store = store, name = "pay"),
                    repeatable = true,
                    || {
                        started.send(()).unwrap();
                        Ok::<_, PayError>(may_go.recv().is_ok())
                    }
                )
            });
            has_started.recv().unwrap();
            go
        });
        let error = store.flush_within(Duration::from_millis(50)).unwrap_err();
        assert_eq!(error.kind(), StoreErrorKind::TimedOut);
        assert_eq!(error.to_string(), "2 of the calls that hold a key had not ended after 50ms");
        drop(go_signals);
        store.flush().unwrap();
    });
    store.flush_within_async(Duration::ZERO).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn its_limit_is_30_seconds() {
    let (store, began) = (Store::ours(MemoryStore::new()), Instant::now());
    tokio::select! {
        biased;
        _ = pay(&store, "order", async || pending().await) => unreachable!(),
        flushed = store.flush_async() => assert!(flushed.unwrap_err().to_string().starts_with("1 of the calls")),
    }
    assert_eq!(began.elapsed(), Duration::from_secs(30));
}

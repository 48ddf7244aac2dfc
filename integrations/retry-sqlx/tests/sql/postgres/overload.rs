//! More calls with leases than a distant database can serve.

use std::{collections::BTreeSet, sync::Mutex};

use retry_runtime::{RetryError, StoreErrorKind, retryable, retrying};
use retry_sqlx::SqlStore;
use tokio::{sync::Notify, task::JoinSet, time::sleep};

use super::{
    Db,
    common::{Bank, connect},
    proxy::{self, Fate},
};
use crate::ms;

static RUNNING: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// A body outlasts its lease. Gives `first`, if this is the call that has run.
#[retryable(idempotent(key = order, store = store, name = "pay", lease = "3s", fingerprint = None), in_doubt = [])]
async fn pay(store: SqlStore<Db>, order: u64, is_first: bool) -> Result<bool, RetryError> {
    if is_first {
        RUNNING.lock().unwrap().insert(order.to_string());
        sleep(ms(4000)).await;
    }
    Ok(is_first)
}

#[tokio::test(flavor = "multi_thread")]
async fn five_times_what_it_can_serve_loses_no_lease() {
    let bank = Bank::open(10).await;
    let url = proxy::start(bank.database.socket(), ms(70), || Fate::Pass).await;
    let store = SqlStore::new(connect(&url, 10).await);
    // A claim takes three round trips, so ten connections serve 48 a second. These are 250 a second.
    let calls = (0..2000).map(|order| (order, store.clone())).map(|(order, store)| async move {
        sleep(ms(order * 4)).await;
        (order, pay(store, order, true).await)
    });
    let (calls, mut sampled, mut lapsed) = (calls.collect::<JoinSet<_>>(), 0, 0);
    let ended = tokio::select! {
        ended = calls.join_all() => ended,
        () = async { loop {
            sleep(ms(250)).await;
            let running = RUNNING.lock().unwrap().clone();
            let listed = bank.store.keys_in_doubt_async("pay").await.unwrap();
            (sampled, lapsed) = (sampled + 1, lapsed + listed.iter().filter(|doubt| running.contains(doubt.key())).count());
        } } => unreachable!(),
    };
    store.flush_async().await.unwrap();

    let served = ended.iter().filter(|(_, paid)| paid.is_ok()).count();
    println!("{served} of 2,000 were served; {sampled} listings");
    assert!((100..1000).contains(&served) && sampled > 10 && lapsed == 0, "{served} served, {lapsed} lapsed");
    for (order, paid) in ended {
        let is_refusal = |error: &RetryError| matches!(error, RetryError::Store(error) if error.kind() == StoreErrorKind::Overloaded);
        assert!(paid.as_ref().map_or_else(is_refusal, |is_first| *is_first), "{paid:?}");
        assert_eq!(pay(bank.store.clone(), order, false).await, Ok(paid.is_ok()));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_save_that_finds_its_row_locked_needs_no_connection_of_the_pool() {
    let (bank, has_ended) = (Bank::open(1).await, Notify::new());
    let (other, others_pool) = (bank.other_store().await, connect(&bank.database.url(), 1).await);
    let (locker, mut taken) = (tokio::sync::Mutex::new(None), None);
    let paying = retrying!(
        idempotent(key = 1, fingerprint = None, store = bank.store, name = "pay", lease = "2s"),
        in_doubt = [],
        async || {
            let mut locking = others_pool.begin().await.unwrap();
            sqlx::query("select from retry_records for update").execute(&mut *locking).await.unwrap();
            (*locker.lock().await, taken) = (Some(locking), Some(bank.pool.acquire().await.unwrap()));
            has_ended.notify_one();
            Ok::<_, RetryError>(true)
        }
    );
    let after_the_lease = async {
        has_ended.notified().await;
        sleep(ms(200)).await;
        locker.lock().await.take().unwrap().rollback().await.unwrap();
        sleep(ms(2300)).await;
        pay(other, 1, false).await
    };
    assert_eq!(tokio::join!(paying, after_the_lease), (Ok(true), Ok(true)));
    assert!(taken.is_some());
}

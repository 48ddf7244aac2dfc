//! More calls with leases than a distant database can serve.

use std::{collections::BTreeSet, sync::Mutex};

use retry_runtime::{RetryError, StoreErrorKind, retryable};
use retry_sqlx::SqlStore;
use tokio::{task::JoinSet, time::sleep};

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

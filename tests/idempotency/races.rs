//! Many callers, one key.

use std::{
    sync::{Arc, Barrier},
    time::Duration,
};

use retry_runtime::retryable;
use tokio::task::JoinSet;

use crate::support::{Charges, PayError, Store};

const CALLERS: usize = 64;

#[allow(clippy::unused_async, reason = "the suite awaits each of its tests")]
pub async fn sixty_four_threads_run_the_body_once(store: Store) {
    #[retryable(idempotent(key = "order", store = store, name = "pay", wait = "1m", fingerprint = None), repeatable = true)]
    fn pay(store: &Store, charges: &Charges) -> Result<u32, PayError> {
        std::thread::sleep(Duration::from_millis(20));
        Ok(charges.make())
    }
    let (start, charges) = (Barrier::new(CALLERS), Charges::default());
    let results = std::thread::scope(|scope| {
        let callers = [(); CALLERS].map(|()| scope.spawn(|| (start.wait(), pay(&store, &charges)).1));
        callers.map(|caller| caller.join().unwrap())
    });
    assert_eq!((results.to_vec(), charges.count()), (vec![Ok(1); CALLERS], 1));
}

pub async fn sixty_four_tasks_run_the_body_once(store: Store) {
    #[retryable(idempotent(key = "order", store = store, name = "pay", wait = "1m", fingerprint = None), repeatable = true)]
    async fn pay(store: Store, charges: Arc<Charges>) -> Result<u32, PayError> {
        tokio::time::sleep(Duration::from_millis(20)).await;
        Ok(charges.make())
    }
    let workers = tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_time().build().unwrap();
    let (charges, mut callers) = (Arc::new(Charges::default()), JoinSet::new());
    for _ in 0..CALLERS {
        callers.spawn_on(pay(store.clone(), Arc::clone(&charges)), workers.handle());
    }
    let results = callers.join_all().await;
    workers.shutdown_background();
    assert_eq!((results, charges.count()), (vec![Ok(1); CALLERS], 1));
}

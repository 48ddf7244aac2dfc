//! One test for each situation that the manual lists.

use std::{future::pending, time::Duration};

use retry_runtime::{
    RetryError, RetryTemplate, StoreError,
    idempotency::{Idempotency, IdempotencyStore, Settlement, Swap, Swapped},
    matcher, recover, retryable, retrying,
};
use tokio::time::{sleep, timeout};

use crate::support::{Charges, IN_PROGRESS, LEASE, PayError, Plugged, Store, WithBackend, store_error};

const MOMENT: Duration = Duration::from_millis(100);

#[retryable(backoff(delay = 0), idempotent(key = key, store = store, name = "pay", lease = LEASE, fingerprint = None), in_doubt = PayError::Timeout)]
async fn pay(store: &Store, key: &str, body: impl AsyncFn() -> Result<u32, PayError>) -> Result<u32, PayError> {
    body().await
}

#[retryable(backoff(delay = 0), idempotent(key = key, store = store, name = "pay", lease = LEASE, fingerprint = None), repeatable = true)]
async fn pay_repeatably(
    store: &Store,
    key: &str,
    body: impl AsyncFn() -> Result<u32, PayError>,
) -> Result<u32, PayError> {
    body().await
}

async fn pay_now(store: &Store, key: &str, receipt: u32) -> Result<u32, PayError> {
    pay(store, key, async || Ok(receipt)).await
}

pub async fn a_completed_key_is_replayed_until_its_ttl_ends(store: Store) {
    #[retryable(backoff(delay = 0), context = ctx, idempotent(key = order, store = store, name = "charge", ttl = "1s", fingerprint = None), repeatable = true)]
    async fn charge(store: &Store, order: u32, charges: &Charges) -> Result<String, PayError> {
        if ctx.attempt() == 1 {
            Err(PayError::Declined)
        } else {
            Ok(format!("{} for {}", charges.make(), ctx.idempotency_key().unwrap()))
        }
    }
    let charges = Charges::default();
    for (order, receipt) in [(7, "1 for 7"), (7, "1 for 7"), (8, "2 for 8")] {
        assert_eq!(charge(&store, order, &charges).await.unwrap(), receipt);
    }
    assert_eq!(pay_now(&store, "7", 0).await, Ok(0), "another name is another key");
    sleep(Duration::from_secs(1) + MOMENT).await;
    assert_eq!(charge(&store, 7, &charges).await.unwrap(), "3 for 7");
}

pub async fn a_running_key_is_in_progress_or_waited_for(store: Store) {
    #[retryable(idempotent(key = key, store = store, name = "pay", wait = wait, fingerprint = None), repeatable = true)]
    async fn patient(store: &Store, key: &str, wait: Duration) -> Result<u32, PayError> {
        Ok(2)
    }
    for (key, ending, waited_for) in [("succeeds", Ok(1), Ok(1)), ("fails", Err(PayError::Declined), Ok(2))] {
        let (started, go) = (tokio::sync::Notify::new(), tokio::sync::Semaphore::new(0));
        let holder = pay(&store, key, async || {
            started.notify_one();
            let _closed = go.acquire().await;
            ending.clone()
        });
        let others = async {
            started.notified().await;
            assert_eq!(
                [pay_now(&store, key, 2).await, patient(&store, key, MOMENT).await],
                [Err(IN_PROGRESS), Err(IN_PROGRESS)]
            );
            tokio::join!(patient(&store, key, Duration::from_mins(1)), async { (sleep(MOMENT).await, go.close()) }).0
        };
        assert_eq!(tokio::join!(holder, others), (ending.clone(), waited_for));
    }
}

pub async fn another_fingerprint_is_key_reused(store: Store) {
    #[retryable(idempotent(key = "order", store = store, name = "charge", fingerprint = cents), repeatable = true)]
    async fn charge(store: &Store, cents: u32) -> Result<u32, PayError> {
        assert_eq!(Box::pin(charge(store, cents + 1)).await, Err(RetryError::KeyReused.into()), "while it runs");
        Ok(cents)
    }
    assert_eq!(
        [charge(&store, 5).await, charge(&store, 6).await, charge(&store, 5).await],
        [Ok(5), Err(RetryError::KeyReused.into()), Ok(5)]
    );
}

pub async fn an_error_releases_the_claim_and_a_recovered_value_is_not_stored(store: Store) {
    #[retryable(max_attempts = 1, recover = queue, idempotent(key = "order", store = store, name = "pay"), repeatable = true)]
    async fn recovering(store: &Store) -> Result<u32, PayError> {
        Err(PayError::Declined)
    }
    #[recover]
    fn queue() -> u32 {
        0
    }
    assert_eq!(pay(&store, "order", async || Err(PayError::Declined)).await, Err(PayError::Declined));
    assert_eq!(recovering(&store).await, Ok(0));
    let holder = pay(&store, "order", async || {
        assert_eq!(
            recovering(&store).await,
            Err(IN_PROGRESS),
            "a catch-all must not queue an order that is being paid"
        );
        Ok(1)
    });
    assert_eq!(holder.await, Ok(1));
}

pub async fn an_error_in_doubt_blocks_the_key_until_it_is_settled(store: Store) {
    #[retryable(idempotent(key = "brief", store = store, name = "pay", ttl = "1s"), in_doubt = PayError::Timeout)]
    async fn briefly(store: &Store) -> Result<u32, PayError> {
        Err(PayError::Timeout)
    }
    let charges = Charges::default();
    assert_eq!(briefly(&store).await, Err(PayError::Timeout));
    for key in ["happened", "did not"] {
        assert_eq!(pay(&store, key, async || Err((charges.make(), PayError::Timeout).1)).await, Err(PayError::Timeout));
    }
    assert_eq!(charges.count(), 2, "no retry");
    assert_eq!(pay_now(&store, "brief", 1).await, Err(RetryError::InDoubt.into()));
    sleep(LEASE + MOMENT).await;
    assert_eq!(
        [pay_now(&store, "happened", 1).await, pay_now(&store, "brief", 1).await],
        [Err(RetryError::InDoubt.into()), Err(RetryError::InDoubt.into())],
        "past `ttl` too"
    );

    assert_eq!(
        [store.settle_as_done("pay", "happened", &9), store.settle_as_failed("pay", "did not")],
        [Ok(Settlement::Made), Ok(Settlement::Made)]
    );
    assert_eq!([pay_now(&store, "happened", 1).await, pay_now(&store, "did not", 1).await], [Ok(9), Ok(1)]);
    assert_eq!(
        [store.settle_as_failed("pay", "did not"), store.settle_as_done("pay", "unknown", &9)],
        [Ok(Settlement::NotInDoubt), Ok(Settlement::NotInDoubt)]
    );
    assert_eq!([pay_now(&store, "happened", 1).await, pay_now(&store, "unknown", 1).await], [Ok(9), Ok(1)]);
}

pub async fn the_outer_in_doubt_covers_a_timeout_and_a_failed_hook_frees_the_key(store: Store) {
    let hung = retrying!(
        attempt_timeout = "50ms",
        in_doubt = PayError::Timeout,
        idempotent(key = "hung", store = store, fingerprint = None, name = "pay"),
        async || -> Result<u32, PayError> { pending().await }
    );
    assert_eq!(hung.await, Err(RetryError::AttemptTimedOut.into()));
    assert_eq!(pay_now(&store, "hung", 1).await, Err(RetryError::InDoubt.into()));

    let hooked = retrying!(
        before_retry = |_| Err(PayError::Timeout),
        idempotent(key = "hooked", store = store, fingerprint = None, name = "pay"),
        repeatable = true,
        async || Err::<u32, _>(PayError::Declined)
    );
    assert_eq!((hooked.await, pay_now(&store, "hooked", 1).await), (Err(PayError::Timeout), Ok(1)));
}

pub async fn a_holder_that_vanishes_keeps_its_claim_for_the_lease(store: Store) {
    #[retryable(max_attempts = 2, backoff(delay = 0), attempt_timeout = "50ms", context = ctx, idempotent(key = "cut off", store = store, name = "pay", lease = LEASE), repeatable = true)]
    async fn cut_off(store: &Store) -> Result<u32, PayError> {
        if ctx.attempt() == 1 { pending().await } else { Err(PayError::Declined) }
    }
    #[retryable(idempotent(key = "panicked", store = store, name = "pay", lease = LEASE), repeatable = true)]
    async fn explode(store: Store) -> Result<u32, PayError> {
        panic!("in the body")
    }
    let started = tokio::sync::Notify::new();
    let cancelled = async {
        tokio::select! {
            _ = pay_repeatably(&store, "cancelled", async || (started.notify_one(), pending().await).1) => unreachable!(),
            () = started.notified() => {}
        }
    };
    let (panicked, (), ended) = tokio::join!(tokio::spawn(explode(store.clone())), cancelled, cut_off(&store));
    assert!(panicked.is_err() && ended == Err(PayError::Declined));
    for expected in [Err(IN_PROGRESS), Ok(1)] {
        for key in ["cancelled", "panicked", "cut off"] {
            assert_eq!(pay_now(&store, key, 1).await, expected, "{key}");
        }
        sleep(if expected.is_err() { LEASE + MOMENT } else { Duration::ZERO }).await;
    }
}

pub async fn a_body_that_outlasts_its_lease_keeps_its_claim(store: Store) {
    let slow = pay(&store, "order", async || {
        sleep(LEASE * 2).await;
        assert_eq!(pay_now(&store, "order", 2).await, Err(IN_PROGRESS));
        Ok(1)
    });
    assert_eq!([slow.await, pay_now(&store, "order", 2).await], [Ok(1), Ok(1)]);
}

pub async fn a_body_that_blocks_its_thread_for_three_leases_keeps_its_claim(store: Store) {
    let blocking = pay(&store, "order", async || {
        std::thread::sleep(LEASE * 3);
        assert_eq!(pay_now(&store, "order", 2).await, Err(IN_PROGRESS));
        Ok(1)
    });
    assert_eq!([blocking.await, pay_now(&store, "order", 2).await], [Ok(1), Ok(1)]);
}

pub async fn a_claim_is_renewed_while_its_future_is_not_polled(store: Store) {
    let mut stalled = std::pin::pin!(pay(&store, "order", async || {
        tokio::task::yield_now().await;
        Ok(1)
    }));
    assert!(smol::future::poll_once(&mut stalled).await.is_none());
    sleep(LEASE * 2).await;
    assert_eq!(pay_now(&store, "order", 2).await, Err(IN_PROGRESS));
    assert_eq!(stalled.await, Ok(1));
}

pub async fn a_call_that_has_lost_its_lease_is_not_recovered(store: Store) {
    #[recover]
    fn queue() -> u32 {
        0
    }
    #[retryable(max_attempts = 1, idempotent(key = 1, store = store, name = "pay", lease = LEASE), repeatable = true, recover = queue)]
    async fn outlive(store: &WithBackend<Plugged>) -> Result<u32, PayError> {
        store.backend.set_down(true);
        sleep(LEASE + MOMENT).await;
        store.backend.set_down(false);
        Err(PayError::Declined)
    }
    assert_eq!(outlive(&Plugged::new(&store)).await, Err(PayError::Declined));
}

pub async fn after_a_lost_lease_no_attempt_starts_and_a_success_is_saved(store: Store) {
    let outlive = async |key: &str, successor: Option<u32>, ending: Result<u32, PayError>| {
        let (plugged, attempts) = (Plugged::new(&store), Charges::default());
        let result = pay_repeatably(&plugged.erased(), key, async || {
            attempts.make();
            plugged.backend.set_down(true);
            sleep(LEASE + MOMENT).await;
            if let Some(receipt) = successor {
                assert_eq!(pay_now(&store, key, receipt).await, Ok(receipt));
            }
            plugged.backend.set_down(false);
            ending.clone()
        })
        .await;
        assert_eq!((result, attempts.count()), (ending, 1), "{key}");
        pay_now(&store, key, 3).await.unwrap()
    };
    let later_calls = tokio::join!(
        outlive("fails", None, Err(PayError::Declined)),
        outlive("succeeds", None, Ok(1)),
        outlive("fails after another", Some(2), Err(PayError::Declined)),
        outlive("succeeds after another", Some(2), Ok(1)),
    );
    assert_eq!(later_calls, (3, 1, 2, 2));
}

pub async fn a_store_that_cannot_answer_keeps_the_body_from_running(store: Store) {
    /// Hands back each record after `damage`.
    struct Damaging(Store, fn(&mut Vec<u8>));
    impl IdempotencyStore for Damaging {
        fn swap(&self, swap: &Swap<'_>) -> Result<Swapped, StoreError> {
            let mut answer = self.0.backend.swap(swap)?;
            if let Swapped::Refused(Some(record)) = &mut answer {
                (self.1)(record);
            }
            Ok(answer)
        }
    }
    let refusal = async |store: Store, key| store_error(pay(&store, key, async || panic!("the body ran")).await);
    let plugged = Plugged::new(&store);
    plugged.backend.set_down(true);
    assert_eq!(refusal(plugged.erased(), "order").await, "unplugged");
    assert_eq!(refusal(store.clone(), "").await, "the key is missing or empty");

    assert_eq!(pay_now(&store, "order", 1).await, Ok(1));
    let damaged = |damage| Store::users(Damaging(store.clone(), damage));
    assert_eq!(refusal(damaged(|record| record[0] = 2), "order").await, "the key's record has the unknown version 2");
    assert_eq!(refusal(damaged(|record| record.truncate(20)), "order").await, "the key's record is unreadable");
    assert_eq!(
        refusal(damaged(|record| record[51] = 0xf6), "order").await,
        "the stored result cannot be read as `u32`"
    );
}

pub async fn a_store_that_fails_after_the_body_costs_the_caller_nothing(store: Store) {
    #[retryable(idempotent(key = "order", store = plugged, name = "pay"), repeatable = true)]
    async fn unplug(plugged: &WithBackend<Plugged>) -> Result<u32, PayError> {
        plugged.backend.set_down(true);
        Ok(1)
    }
    let (plugged, log) = (Plugged::new(&store), tempfile::NamedTempFile::new().unwrap());
    let _listening = crate::listening::listen(tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).finish());
    assert_eq!(timeout(Duration::from_secs(30), unplug(&plugged)).await.unwrap(), Ok(1));
    assert_eq!(plugged.backend.refused.count(), 3);
    let log = std::fs::read_to_string(log).unwrap();
    assert!(log.contains(r#"name="pay" operation="save" error="unplugged""#) && !log.contains("order"), "{log}");
}

pub async fn a_result_that_cannot_be_stored_is_returned_once(store: Store) {
    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    enum Receipt {
        #[serde(skip)]
        Secret,
    }
    #[retryable(idempotent(key = "order", store = store, name = "pay"), repeatable = true)]
    async fn issue(store: &Store) -> Result<Receipt, PayError> {
        Ok(Receipt::Secret)
    }
    assert_eq!(issue(&store).await, Ok(Receipt::Secret));
    assert!(
        store_error(issue(&store).await).starts_with("this key has succeeded, but the result cannot be serialized")
    );
}

pub async fn the_template_does_the_same(store: Store) {
    let payments = Idempotency::builder("pay").store(store.clone()).build().unwrap();
    let template = RetryTemplate::default();
    let call = |key, cents: u32| {
        template
            .call()
            .idempotent(payments.request(key).fingerprint(&cents), PayError::from)
            .in_doubt(matcher!(PayError => PayError::Timeout))
    };
    assert_eq!(
        call("a", 5)
            .execute_async(async |context| if context.attempt() < 3 { Err(PayError::Declined) } else { Ok(1) })
            .await,
        Ok(1)
    );
    assert_eq!(call("a", 5).execute_async(async |_| Ok(2)).await, Ok(1));
    assert_eq!(pay_now(&store, "a", 2).await, Ok(1), "the attribute shares its keys");
    assert_eq!(
        call("a", 6).execute_async_or_recover(async |_| Ok(2), async |_, _| Ok(0)).await,
        Err(RetryError::KeyReused.into())
    );
    assert_eq!([call("b", 5).execute(|_| Ok(1)), call("b", 5).execute(|_| Ok(2))], [Ok(1), Ok(1)]);
    assert_eq!(
        [call("c", 5).execute(|_| Err(PayError::Timeout)), call("c", 5).execute(|_| Ok(2))],
        [Err(PayError::Timeout), Err(RetryError::InDoubt.into())]
    );
    assert!(matches!(call("d", 5).until(|_| true).execute(|_| Ok(1)), Err(PayError::Retry(RetryError::Config(_)))));
}

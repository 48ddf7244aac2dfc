//! What the runtime makes of a `TransactionalStore`'s answers, with a store of the test's own and on virtual time.

use std::{
    future::pending,
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use retry_runtime::{
    CircuitBreaker, CircuitState, Hedge, RetryContext, RetryError, RetryListener, RetryTemplate, StopReason,
    StopSignal, StoreErrorKind,
    idempotency::{Begun, CommitError, Idempotency, TransactionGuard, TransactionalStore},
    recover, retryable,
};
use tokio::time::{Instant, sleep};

use crate::ms;

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Free,
    Held,
    Hanging,
    Down,
    /// Down, and from the second try on held.
    DownThenHeld,
    /// These two are about commits.
    Refusing,
    Silent,
}

/// It has one key.
#[derive(Default)]
struct Store {
    mode: Mode,
    record: Mutex<Option<Vec<u8>>>,
    reasons: Mutex<Vec<StopReason>>,
    has_been_down: AtomicBool,
}

impl TransactionalStore for Store {
    type Transaction = Box<u32>;
    type Error = io::Error;

    async fn begin_with_key(&self, _: &str, _: Duration) -> io::Result<Begun<Box<u32>>> {
        match self.mode {
            Mode::Free | Mode::Refusing | Mode::Silent => {
                Ok(self.record.lock().unwrap().clone().map_or(Begun::Holding(Box::new(7)), Begun::Recorded))
            }
            Mode::Held => Ok(Begun::HeldElsewhere),
            Mode::Hanging => pending().await,
            Mode::DownThenHeld if self.has_been_down.swap(true, SeqCst) => Ok(Begun::HeldElsewhere),
            Mode::Down | Mode::DownThenHeld => Err(io::ErrorKind::ConnectionRefused.into()),
        }
    }

    async fn commit_with_record(
        &self,
        _: Box<u32>,
        _: &str,
        record: &[u8],
        _: Duration,
    ) -> Result<(), CommitError<io::Error>> {
        match self.mode {
            Mode::Refusing => return Err(CommitError::Failed(io::ErrorKind::Deadlock.into())),
            Mode::Silent => return Err(CommitError::Unanswered(io::ErrorKind::BrokenPipe.into())),
            _ => {}
        }
        *self.record.lock().unwrap() = Some(record.to_vec());
        Ok(())
    }
}

impl RetryListener for Store {
    fn on_close(&self, _: &RetryContext, reason: StopReason) {
        self.reasons.lock().unwrap().push(reason);
    }
}

fn store(mode: Mode) -> Arc<Store> {
    Arc::new(Store { mode, ..Store::default() })
}

#[retryable(
    template = template,
    listeners = [store],
    recover = anything,
    idempotent(key = 1, store = store, name = "pay", wait = "10s", transaction = tx),
)]
async fn pay(template: &RetryTemplate<io::Error>, store: &Arc<Store>) -> io::Result<u32> {
    Ok(*tx)
}

#[recover]
fn anything(_: io::Error) -> u32 {
    0
}

fn refusal(result: io::Result<u32>) -> RetryError {
    result.unwrap_err().downcast().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_replay_has_its_own_reason() {
    let (template, store) = (RetryTemplate::for_errors().build().unwrap(), store(Mode::Free));
    assert_eq!([pay(&template, &store).await.unwrap(), pay(&template, &store).await.unwrap()], [7, 7]);
    assert_eq!(*store.reasons.lock().unwrap(), [StopReason::Succeeded, StopReason::Replayed]);
}

#[tokio::test(start_paused = true)]
async fn a_held_key_is_not_retried_recovered_or_counted_against_the_breaker_and_a_failure_is() {
    let breaker = CircuitBreaker::default();
    let template = RetryTemplate::for_errors().circuit_breaker(breaker.clone()).attempt_timeout(ms(200));
    let is_no_wait = |error: &io::Error| assert_eq!(error.kind(), io::ErrorKind::ConnectionRefused);
    let template = template.before_retry(is_no_wait).build().unwrap();
    for _ in 0..3 {
        let start = Instant::now();
        assert_eq!(
            (refusal(pay(&template, &store(Mode::Held)).await), start.elapsed()),
            (RetryError::InProgress, ms(10_000))
        );
    }
    assert_eq!(breaker.state(), CircuitState::Closed);
    assert_eq!((pay(&template, &store(Mode::Down)).await.unwrap(), breaker.state()), (0, CircuitState::Open));

    // Behind the open breaker, a call cannot learn that its key has a result.
    let done = store(Mode::Free);
    pay(&RetryTemplate::for_errors().build().unwrap(), &done).await.unwrap();
    assert_eq!(pay(&template, &done).await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_two_seconds_for_its_key_with_no_wait_set() {
    #[retryable(backoff(delay = 0), idempotent(key = 1, store = store, name = "pay", transaction = tx))]
    async fn pay(store: &Arc<Store>) -> io::Result<u32> {
        Ok(*tx)
    }
    let start = Instant::now();
    assert_eq!((refusal(pay(&store(Mode::DownThenHeld)).await), start.elapsed()), (RetryError::InProgress, ms(2000)));
}

#[tokio::test(start_paused = true)]
async fn a_doubt_inside_is_written_in_a_transaction_of_its_own_by_default() {
    #[retryable(idempotent(key = 1, store = store, name = "pay", transaction = _tx))]
    async fn pay(store: &Arc<Store>) -> io::Result<u32> {
        retry_runtime::retrying!(in_doubt = io::Error, || -> io::Result<u32> { Err(io::ErrorKind::TimedOut.into()) })
    }
    let store = store(Mode::Free);
    assert_eq!(pay(&store).await.unwrap_err().kind(), io::ErrorKind::TimedOut);
    assert_eq!(refusal(pay(&store).await), RetryError::InDoubt);
}

#[tokio::test(start_paused = true)]
async fn the_timeout_and_the_stop_signal_end_the_wait_for_the_key() {
    let stop = StopSignal::new();
    let template = RetryTemplate::for_errors().timeout(ms(300)).stop(stop.clone()).build().unwrap();
    let start = Instant::now();
    assert_eq!(refusal(pay(&template, &store(Mode::Held)).await), RetryError::InProgress);
    let hanging = refusal(pay(&template, &store(Mode::Hanging)).await);
    assert!(matches!(hanging, RetryError::Store(error) if error.kind() == StoreErrorKind::TimedOut));
    let held = store(Mode::Held);
    let (stopped, ()) = tokio::join!(pay(&template, &held), async {
        sleep(ms(50)).await;
        stop.stop();
    });
    assert_eq!((refusal(stopped), start.elapsed()), (RetryError::InProgress, ms(650)));
}

#[tokio::test(start_paused = true)]
async fn a_templates_call_is_not_hedged_and_refuses_until() {
    let template = RetryTemplate::builder().hedge(Hedge::new().after(ms(1))).build().unwrap();
    let (settings, store, runs) = (Idempotency::builder("pay").build().unwrap(), store(Mode::Free), Mutex::new(0));
    let slow = |tx: TransactionGuard<Box<u32>>, _| {
        *runs.lock().unwrap() += 1;
        async move {
            sleep(ms(100)).await;
            Ok(*tx)
        }
    };
    let polling =
        template.call().until(|_| true).execute_in_transaction(&store, settings.request(1), io::Error::from, &slow);
    assert!(matches!(refusal(polling.await), RetryError::Config(_)));
    let paid = template.call().execute_in_transaction(&store, settings.request(1), io::Error::from, &slow).await;
    assert_eq!((paid.unwrap(), *runs.lock().unwrap()), (7, 1));
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_may_have_happened_reaches_no_catch_all() {
    let template = RetryTemplate::for_errors().build().unwrap();
    assert_eq!(pay(&template, &store(Mode::Refusing)).await.unwrap(), 0);
    assert_eq!(pay(&template, &store(Mode::Silent)).await.unwrap_err().kind(), io::ErrorKind::BrokenPipe);
}

#[tokio::test(start_paused = true)]
async fn a_templates_fallback_gets_the_errors_that_a_catch_all_does_and_its_value_is_not_stored() {
    let (template, settings) = (RetryTemplate::default(), Idempotency::builder("pay").build().unwrap());
    let pay = async |store: &Arc<Store>, fails: bool| {
        let body = |tx: TransactionGuard<Box<u32>>, _| async move {
            if fails { Err(io::Error::other("no")) } else { Ok(*tx) }
        };
        let fallback = async |_, ctx: RetryContext| Ok(ctx.attempt());
        template
            .call()
            .execute_in_transaction_or_recover(store, settings.request(1), io::Error::from, body, fallback)
            .await
    };
    let free = store(Mode::Free);
    assert_eq!([pay(&free, true).await.unwrap(), pay(&free, false).await.unwrap()], [3, 7]);
    assert_eq!(pay(&store(Mode::Refusing), false).await.unwrap(), 3);
    assert_eq!(pay(&store(Mode::Silent), false).await.unwrap_err().kind(), io::ErrorKind::BrokenPipe);
    assert_eq!(refusal(pay(&store(Mode::Held), false).await), RetryError::InProgress);
}

#[tokio::test(start_paused = true)]
async fn a_templates_call_cannot_be_stateful_or_keep_its_transaction() {
    let (template, settings) = (RetryTemplate::default(), Idempotency::builder("pay").build().unwrap());
    let (store, kept) = (store(Mode::Free), Mutex::new(Vec::new()));
    let keep = |tx, _| {
        kept.lock().unwrap().push(tx);
        async { Ok(1) }
    };
    let stateful = template.call().stateful(1, io::Error::from);
    let stateful = stateful.execute_in_transaction(&store, settings.request(1), io::Error::from, &keep).await;
    assert!(matches!(refusal(stateful), RetryError::Config(_)));
    let keeping = template.call().execute_in_transaction(&store, settings.request(1), io::Error::from, &keep).await;
    assert!(refusal(keeping).to_string().contains("has kept its transaction"));
    assert_eq!((kept.lock().unwrap().len(), store.record.lock().unwrap().take()), (1, None));
}

#[test]
fn a_future_has_room_only_once_for_the_beginning_of_its_transaction() {
    const LARGE: usize = 8000;
    struct Large(Store);
    impl TransactionalStore for Large {
        type Transaction = Box<u32>;
        type Error = io::Error;

        async fn begin_with_key(&self, key: &str, ttl: Duration) -> io::Result<Begun<Box<u32>>> {
            let buffer = [0_u8; LARGE];
            let begun = self.0.begin_with_key(key, ttl).await;
            std::hint::black_box(&buffer);
            begun
        }

        async fn commit_with_record(
            &self,
            transaction: Box<u32>,
            key: &str,
            record: &[u8],
            ttl: Duration,
        ) -> Result<(), CommitError<io::Error>> {
            self.0.commit_with_record(transaction, key, record, ttl).await
        }
    }
    #[retryable(idempotent(key = 1, store = store, name = "pay", transaction = tx))]
    async fn pay(store: &Arc<Large>) -> io::Result<u32> {
        Ok(*tx)
    }
    let size = size_of_val(&pay(&Arc::new(Large(Store::default()))));
    assert!((LARGE..2 * LARGE).contains(&size), "{size}");
}

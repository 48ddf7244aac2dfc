//! One attempt under `transaction = tx`: begin, run the body, and commit its result with its writes.
//!
//! All of that happens inside the attempt, so `attempt_timeout` and the breaker cover it, and a failure is retried. Only
//! the wait for a key that is held does not: the attempt ends, and its call makes it again later without counting it.

use std::{
    future::poll_fn,
    ops::Deref,
    pin::{Pin, pin},
    sync::{Arc, Mutex},
    task::Poll,
    time::Duration,
};

use super::{
    claim::{FIRST_POLL, SLOWEST_POLL, result_in, timeout_ended},
    codec::{Codec, Encoded},
    record::{self, Owner, State, StoredResult},
    request::{Idempotent, KeyedRequest},
    swap::LONGEST_TIME,
    transaction_guard::TransactionGuard,
    transactional_store::{Begun, CommitError, TransactionalStore},
};
use crate::{
    error::{RetryError, StoreError},
    observe::{RetryContext, telemetry},
    sync::lock,
    time::Clock,
};

/// How long a retry waits for its key whatever `wait` says, since the holder may be this call's last attempt, still ending.
const WAIT_OF_A_RETRY: Duration = Duration::from_secs(2);

/// What the attempts of a transactional call leave for their `Call` to read.
pub struct TransactionLog {
    key: Arc<str>,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    verdict: Option<KeyVerdict>,
    /// It is set from when the key is found held until it is next asked for.
    polling: Option<Polling>,
    has_unanswered_commit: bool,
    /// Set if a call inside the body has ended in doubt, which no rollback undoes.
    has_doubt: bool,
}

#[derive(Clone, Copy)]
struct Polling {
    /// By the time since the call was entered.
    until: Duration,
    pause: Duration,
}

/// How the key has decided an attempt, in place of the body.
pub(crate) enum KeyVerdict {
    Replayed,
    Refused(RetryError),
    /// It is held, and is to be asked for again after this long.
    Held(Duration),
}

impl TransactionLog {
    pub(crate) fn key(&self) -> Arc<str> {
        Arc::clone(&self.key)
    }

    /// The verdict on the attempt that has just ended, if it has one.
    pub(crate) fn take_verdict(&self) -> Option<KeyVerdict> {
        lock(&self.entries).verdict.take()
    }

    pub(crate) fn note_doubt(&self) {
        lock(&self.entries).has_doubt = true;
    }

    pub(crate) fn has_unanswered_commit(&self) -> bool {
        lock(&self.entries).has_unanswered_commit
    }
}

/// The `transaction` option of one call.
pub struct Transactional<'a, S, T> {
    store: S,
    request: &'a KeyedRequest,
    codec: Codec<T>,
    log: TransactionLog,
}

/// A transaction that holds the key.
pub struct Open<S: TransactionalStore, E> {
    transaction: S::Transaction,
    key: String,
    owner: Owner,
    /// It is kept here so that only `begin` needs the bound, and a missing `From` is one compile error.
    convert: fn(S::Error) -> E,
}

#[diagnostic::on_unimplemented(
    message = "a transaction can fail with `{Source}`, which `{Self}` cannot hold",
    label = "needs a way to turn the store's error into `{Self}`",
    note = "implement `From<{Source}>` for `{Self}` (with thiserror: a variant `Database(#[from] {Source})`)"
)]
pub trait FromDatabaseError<Source> {
    fn convert(error: Source) -> Self;
}

#[diagnostic::do_not_recommend]
impl<Source, E: From<Source>> FromDatabaseError<Source> for E {
    fn convert(error: Source) -> E {
        error.into()
    }
}

impl<S: TransactionalStore, E> Open<S, E> {
    pub fn connection(&mut self) -> &mut <S::Transaction as Deref>::Target {
        &mut self.transaction
    }
}

/// What an attempt gives: the outer error is the runtime's, and the inner one the function's own.
pub type Outcome<T, E> = Result<Result<T, E>, RetryError>;

impl<'a, S: TransactionalStore, T> Transactional<'a, S, T> {
    pub fn new(store: S, Idempotent { request, codec }: Idempotent<'a, T>) -> Self {
        Self { store, request, codec, log: TransactionLog { key: request.key(), entries: Mutex::default() } }
    }

    pub fn log(&self) -> &TransactionLog {
        &self.log
    }

    /// Gives a transaction for the body, or else the attempt's outcome.
    pub async fn begin<E: FromDatabaseError<S::Error>>(
        &self,
        context: RetryContext,
    ) -> Result<Open<S, E>, Outcome<T, E>> {
        let polling = lock(&self.log.entries).polling.take();
        let refuse = |error| Err(self.refuse("claim", error));
        self.request.settings.check().map_err(refuse)?;
        let (key, owner) = self.request.key_and_owner().map_err(|error| refuse(RetryError::Store(error)))?;
        let begun = within_timeout(&context, pin!(self.store.begin_with_key(&key, self.ttl()))).await;
        let record = match begun {
            Some(Ok(Begun::Holding(transaction))) => {
                lock(&self.log.entries).has_unanswered_commit = false;
                return Ok(Open { transaction, key, owner, convert: E::convert });
            }
            Some(Ok(Begun::Recorded(record))) => record,
            Some(Ok(Begun::HeldElsewhere)) => return Err(Err(self.wait_or_refuse(&context, polling))),
            Some(Err(error)) => return Err(Ok(Err(E::convert(error)))),
            None if polling.is_some() => return Err(refuse(RetryError::InProgress)),
            None => return Err(refuse(RetryError::Store(timeout_ended()))),
        };
        let decode = |result: StoredResult<Vec<u8>>| (self.codec.decode)(result.as_slice());
        Err(
            match result_in(&record, &owner, self.request, &context.clock)
                .and_then(|result| decode(result).map_err(RetryError::Store))
            {
                Ok(value) => {
                    lock(&self.log.entries).verdict = Some(KeyVerdict::Replayed);
                    Ok(Ok(value))
                }
                Err(RetryError::InProgress) => Err(self.wait_or_refuse(&context, polling)),
                Err(error) => refuse(error),
            },
        )
    }

    /// Commits a success together with its record, and rolls anything else back.
    pub async fn end<E>(&self, open: Open<S, E>, outcome: Result<T, E>) -> Outcome<T, E> {
        let Open { transaction, key, owner, convert } = open;
        let value = match outcome {
            Ok(value) => value,
            Err(error) => {
                self.store.roll_back(transaction).await;
                return Ok(Err(error));
            }
        };
        let record = match (self.codec.encode)(&value).and_then(Encoded::into_replayable) {
            Ok(result) => owner.record(State::Done(result.as_slice())),
            Err(error) => {
                self.store.roll_back(transaction).await;
                return Err(self.refuse("encode", RetryError::Store(error)));
            }
        };
        // It is set first, since `attempt_timeout` can cut the commit off.
        lock(&self.log.entries).has_unanswered_commit = true;
        let committed = self.store.commit_with_record(transaction, &key, &record, self.ttl()).await;
        lock(&self.log.entries).has_unanswered_commit = matches!(committed, Err(CommitError::Unanswered(_)));
        match committed {
            Ok(()) => Ok(Ok(value)),
            Err(CommitError::Failed(error) | CommitError::Unanswered(error)) => Ok(Err(convert(error))),
            Err(CommitError::EndedEarly) => {
                Err(self.refuse_to_save("the body has ended its transaction, or has ignored an error that did"))
            }
        }
    }

    /// Leaves the key in doubt if a call inside the body has ended so. That takes a transaction of its own, since the
    /// body's writes must not commit.
    pub async fn save_doubt(&self) {
        if !lock(&self.log.entries).has_doubt {
            return;
        }
        let name = self.request.settings.name();
        telemetry::key_in_doubt(name, "a call inside its transaction has ended in doubt");
        if let Err(error) = self.write_doubt().await {
            telemetry::save_lost(name, &error, false);
        }
    }

    async fn write_doubt(&self) -> Result<(), StoreError> {
        let (key, owner) = self.request.key_and_owner()?;
        let since = record::moment_on(&Clock::new(None, false));
        let record = owner.record(State::InDoubt { ttl: self.ttl(), since, is_under_transaction: true });
        let begun = self.store.begin_with_key(&key, LONGEST_TIME).await.map_err(StoreError::new)?;
        let Begun::Holding(transaction) = begun else { return Err(StoreError::new("another call has taken the key")) };
        let committed = self.store.commit_with_record(transaction, &key, &record, LONGEST_TIME).await;
        committed.map_err(|_| StoreError::new("the commit has failed"))
    }

    /// A whole attempt, for a body that takes its transaction by value.
    pub(crate) async fn run<E: From<S::Error>, Body: Future<Output = Result<T, E>>>(
        &self,
        context: RetryContext,
        body: impl FnOnce(TransactionGuard<S::Transaction>, RetryContext) -> Body,
    ) -> Outcome<T, E> {
        let Open { transaction, key, owner, convert } = match self.begin(context.clone()).await {
            Ok(open) => open,
            Err(outcome) => return outcome,
        };
        let (guard, take_back) = TransactionGuard::lend(transaction);
        let outcome = body(guard, context).await;
        match take_back() {
            Some(transaction) => self.end(Open { transaction, key, owner, convert }, outcome).await,
            None if outcome.is_err() => Ok(outcome),
            None => Err(self.refuse_to_save("the operation has kept its transaction, so that cannot be committed")),
        }
    }

    fn ttl(&self) -> Duration {
        self.request.settings.ttl().clamp(Duration::from_millis(1), LONGEST_TIME)
    }

    /// `polling` is `None` if this attempt has found the key held for the first time.
    fn wait_or_refuse(&self, context: &RetryContext, polling: Option<Polling>) -> RetryError {
        let Polling { until, pause } = polling.unwrap_or_else(|| {
            let least_wait = if context.attempt() > 1 { WAIT_OF_A_RETRY } else { Duration::ZERO };
            let until = self.request.wait().max(context.elapsed().saturating_add(least_wait));
            Polling { until, pause: FIRST_POLL }
        });
        let left = until.saturating_sub(context.elapsed()).min(context.remaining().unwrap_or(Duration::MAX));
        if left.is_zero() {
            return self.refuse("claim", RetryError::InProgress);
        }
        let mut entries = lock(&self.log.entries);
        entries.polling = Some(Polling { until, pause: (pause * 2).min(SLOWEST_POLL) });
        entries.verdict = Some(KeyVerdict::Held(pause.min(left)));
        RetryError::InProgress
    }

    fn refuse_to_save(&self, why: &str) -> RetryError {
        self.refuse("save", RetryError::Store(StoreError::new(why)))
    }

    fn refuse(&self, operation: &'static str, error: RetryError) -> RetryError {
        if let RetryError::Store(error) = &error {
            telemetry::store_failed(self.request.settings.name(), operation, error);
        }
        lock(&self.log.entries).verdict = Some(KeyVerdict::Refused(error.clone()));
        error
    }
}

/// Gives `None` if the call's `timeout` ends first.
///
/// The caller pins the operation, or this future would have room for it twice. With sqlx that is 9 KB.
async fn within_timeout<R>(context: &RetryContext, mut operation: Pin<&mut impl Future<Output = R>>) -> Option<R> {
    let mut timer = context.remaining().map(|left| context.clock.timer(left));
    poll_fn(|cx| match operation.as_mut().poll(cx) {
        Poll::Ready(answer) => Poll::Ready(Some(answer)),
        // The attempt's own deadline reads the clock too, and must not be the first to notice.
        Poll::Pending if context.remaining() == Some(Duration::ZERO) => Poll::Ready(None),
        Poll::Pending => timer.as_mut().map_or(Poll::Pending, |timer| timer.as_mut().poll(cx).map(|()| None)),
    })
    .await
}
